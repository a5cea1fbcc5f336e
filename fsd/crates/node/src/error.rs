//! Why the node refused a change.

use yarn_sysfs_base::accounts::LookupError;
use yarn_sysfs_client::AppId;
use yarn_sysfs_store::{DiskTrouble, StoreError};
use yarn_sysfs_tree::AnnounceError;

use crate::table::{Refusal, RefusalKind};

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("there is no application {0} on this node")]
    NoSuchApp(AppId),
    #[error("application {0} belongs to another user")]
    NotOwner(AppId),
    #[error("application {0} already belongs to {1:?}")]
    OtherOwner(AppId, String),
    #[error("there is no user {0:?} on this node")]
    UnknownUser(String),
    #[error("only root and the daemon's user may {0}")]
    AdminOnly(&'static str),
    #[error(transparent)]
    Lookup(#[from] LookupError),
    #[error("{0}")]
    InvalidDocument(String),
    #[error("{subject} is past the limit of {limit} (limits.{key})")]
    Limit {
        subject: String,
        limit: String,
        key: &'static str,
    },
    #[error(
        "{subject} is past {whose} of {percent}% of limits.{key}, which is {limit} (limits.{percent_key})"
    )]
    Share {
        subject: &'static str,
        whose: &'static str,
        percent: u8,
        percent_key: &'static str,
        key: &'static str,
        limit: String,
    },
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the document of {0} is not the version that this write expects")]
    VersionMismatch(AppId),
    #[error(
        "the change to {0} has not finished: its view may be blocked by a stopped reader. It may still take effect"
    )]
    Blocked(AppId),
    #[error("the change to {0} has not finished, and may still take effect: {1}")]
    Stalled(AppId, DiskTrouble),
    #[error("the change is in effect, but a power cut would lose it until the disk takes it: {0}")]
    NotDurable(StoreError),
    #[error("earlier changes have not finished, so this one to {0} was not made; try again")]
    Busy(AppId),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the change is made, but not yet visible: {0}")]
    Announce(#[from] AnnounceError),
}

impl NodeError {
    pub fn limit(subject: impl ToString, limit: impl ToString, key: &'static str) -> Self {
        Self::Limit {
            subject: subject.to_string(),
            limit: limit.to_string(),
            key,
        }
    }

    /// The same error, for a caller on another node.
    pub fn into_refusal(self) -> Refusal {
        let kind = match self {
            Self::Refused(refusal) => return refusal,
            Self::InvalidDocument(_) => RefusalKind::InvalidDocument,
            Self::Limit { .. } | Self::Share { .. } => RefusalKind::Limit,
            Self::VersionMismatch(_) => RefusalKind::Precondition,
            Self::Store(_) | Self::NotDurable(_) => RefusalKind::Storage,
            _ => RefusalKind::Unavailable,
        };
        kind.because(self)
    }

    /// Whether the fault is the node's, and the same change may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Store(_)
                | Self::NotDurable(_)
                | Self::Announce(_)
                | Self::Blocked(_)
                | Self::Stalled(..)
                | Self::Busy(_)
                | Self::Lookup(_)
        )
    }
}
