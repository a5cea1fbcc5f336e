//! The user that an application belongs to.

use nix::unistd::Uid;
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::accounts;

use crate::error::NodeError;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// Under YARN this is the submitter, who may have no account here.
    pub user: String,
    /// May enter the application's directory, and change the application through the API.
    pub uid: u32,
}

impl Owner {
    pub async fn of_uid(uid: u32) -> Self {
        Self {
            user: accounts::label(uid).await,
            uid,
        }
    }

    /// Whether a view of this owner's may show what is meant for `intended`.
    pub(crate) fn may_hold_for(&self, intended: &Self) -> bool {
        self.user == intended.user || self.is_trusted_by(intended.uid)
    }

    /// Whether this is that user, root or the daemon's user.
    pub fn is_trusted_by(&self, uid: u32) -> bool {
        [uid, 0, Uid::effective().as_raw()].contains(&self.uid)
    }

    /// An account of this machine, or a numeric uid. `asker` is the uid that wants to know.
    pub async fn named(user: &str, asker: u32) -> Result<Self, NodeError> {
        let user = user.trim();
        match (accounts::by_name(user, asker).await, user.parse()) {
            (Ok(Some(account)), _) => Ok(Self {
                user: account.name,
                uid: account.uid.as_raw(),
            }),
            (_, Ok(uid)) if uid != u32::MAX => Ok(Self::of_uid(uid).await),
            (Ok(None), _) => Err(NodeError::UnknownUser(user.chars().take(100).collect())),
            (Err(error), _) => Err(error.into()),
        }
    }
}
