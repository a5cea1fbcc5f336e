//! Why a member or an address was not registered.

use yarn_sysfs_node::NodeError;

#[derive(Debug, thiserror::Error)]
pub enum MemberError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error(
        "another member is past the limit of {0} on this node, which follows from the daemon's limit on open files"
    )]
    TooMany(usize),
    #[error("cannot find a free port: {0}")]
    NoPort(std::io::Error),
    #[error("cannot inspect process {0}: {1}")]
    Inspect(u32, std::io::Error),
    #[error("the leader's reply is to another kind of request")]
    OddReply,
    #[error(transparent)]
    Node(#[from] NodeError),
}
