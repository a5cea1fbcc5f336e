//! Why a container was not started or changed.

use yarn_sysfs_node::NodeError;
use yarn_sysfs_store::StoreError;

pub const DRAINING_MESSAGE: &str =
    "the node is draining and takes no new containers; `yarn-sysfs undrain` ends that";

#[derive(Debug, thiserror::Error)]
pub enum ContainerError {
    #[error("there is no container {0:.140?} on this node")]
    NoSuchContainer(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{DRAINING_MESSAGE}")]
    Draining,
    #[error(
        "another container is past the limit of {most} for {whose}, which follows from the daemon's limit on open files"
    )]
    TooMany { most: usize, whose: &'static str },
    #[error("{0:#}")]
    Unenforceable(anyhow::Error),
    #[error(transparent)]
    Node(#[from] NodeError),
    #[error("{0:#}")]
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for ContainerError {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<StoreError> for ContainerError {
    fn from(error: StoreError) -> Self {
        Self::Node(error.into())
    }
}

pub(crate) fn unenforceable(error: impl Into<anyhow::Error>) -> ContainerError {
    ContainerError::Unenforceable(error.into())
}
