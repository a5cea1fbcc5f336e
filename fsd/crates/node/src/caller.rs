//! Who is calling, and what they may do.

use yarn_sysfs_base::quota::Party;

use crate::error::NodeError;
use crate::owner::Owner;

/// Who makes a change, and so which owner the change expects to find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    /// Root or the daemon's user. Any owner will do.
    Admin,
    /// The daemon, with a copy from YARN or a peer. It expects an owner whom YARN or an admin has named.
    Yarn,
    /// An ordinary user, who expects to be the owner.
    User(u32),
}

impl Writer {
    pub(crate) fn party(self) -> Party {
        match self {
            Self::Admin | Self::Yarn => Party::daemon(),
            Self::User(uid) => Party::User(uid),
        }
    }
}

/// The peer of the Unix socket, or the holder of a cluster token.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub uid: u32,
    /// Unknown over TCP, and for a peer outside the daemon's pid namespace.
    pub pid: Option<u32>,
    /// Root and the daemon's user, who may do everything.
    pub is_admin: bool,
}

impl Caller {
    pub fn peer(uid: u32, pid: Option<u32>) -> Self {
        Self {
            uid,
            pid,
            is_admin: matches!(Party::of(uid), Party::Admin(_)),
        }
    }

    /// A caller that has proved itself in another way, and acts as the daemon's user.
    pub fn trusted() -> Self {
        Self::peer(rustix::process::geteuid().as_raw(), None)
    }

    pub fn may_act_as(&self, uid: u32) -> bool {
        self.is_admin || self.uid == uid
    }

    /// `action` completes "only root and the daemon's user may ...".
    pub fn require_admin(&self, action: &'static str) -> Result<(), NodeError> {
        if self.is_admin {
            Ok(())
        } else {
            Err(NodeError::AdminOnly(action))
        }
    }

    pub fn party(&self) -> Party {
        if self.is_admin {
            Party::Admin(self.uid)
        } else {
            Party::User(self.uid)
        }
    }

    pub fn writer(&self) -> Writer {
        if self.is_admin {
            Writer::Admin
        } else {
            Writer::User(self.uid)
        }
    }

    /// The owner for something new: `user` if the caller may act as them, or else the caller.
    pub async fn owner(&self, user: Option<&str>) -> Result<Owner, NodeError> {
        let Some(user) = user else {
            return Ok(Owner::of_uid(self.uid).await);
        };
        let owner = Owner::named(user, self.uid).await?;
        if owner.uid != self.uid {
            self.require_admin("act as another user")?;
        }
        Ok(owner)
    }
}
