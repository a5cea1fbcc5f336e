//! Who asks for a batch, and the rules that bind them.

use std::path::Path;

use nix::unistd::{Gid, Uid, getgid, getuid};

use crate::credentials::Credentials;
use crate::error::{Error, SetupError};
use crate::log;
use crate::policy::Policy;

/// Who asks, and the rules that bind them.
pub struct Authority {
    pub(crate) uid: Uid,
    pub(crate) gid: Gid,
    /// Whose rights the operations before a launch are checked against.
    pub(crate) planner: Uid,
    pub(crate) policy: Option<Policy>,
}

impl Authority {
    /// The caller acts with its own privileges, so only the kernel limits it.
    pub fn own() -> Self {
        Self {
            uid: getuid(),
            gid: getgid(),
            planner: getuid(),
            policy: None,
        }
    }

    /// The caller acts with root's privileges, within the installed policy.
    pub fn delegated() -> Result<Self, Error> {
        let policy = Policy::load()?;
        policy.admit(getuid())?;
        Ok(Self::within(policy, getuid()))
    }

    /// Root runs operations that an unprivileged daemon has planned, and then a launch of its own.
    ///
    /// The operations get no further than the setuid executor would have let that daemon go.
    pub fn on_behalf_of(daemon: &Credentials) -> Result<Self, Error> {
        if !getuid().is_root() {
            return Err(SetupError::NotRoot.into());
        }
        let policy = Policy::load()?;
        policy.admit_credentials(daemon)?;
        Ok(Self {
            planner: Uid::from_raw(daemon.uid),
            ..Self::within(policy, getuid())
        })
    }

    /// It does not check that `caller` is in the policy's group.
    pub(crate) fn within(policy: Policy, caller: Uid) -> Self {
        Self {
            uid: caller,
            gid: getgid(),
            planner: caller,
            policy: Some(policy),
        }
    }

    /// The setuid program that the policy lets keep its privileges in a view.
    pub(crate) fn launcher(&self) -> Option<&Path> {
        self.policy.as_ref()?.launcher.as_deref()
    }

    /// Whether a caller who is not root acts with root's privileges.
    pub(crate) fn is_borrowed(&self) -> bool {
        self.policy.is_some() && !self.uid.is_root()
    }

    pub(crate) fn log(&self, entries: impl IntoIterator<Item = String>) -> Result<(), Error> {
        let Some(Policy { log_file, .. }) = &self.policy else {
            return Ok(());
        };
        log::append(log_file, self.uid, entries)
            .map_err(|error| SetupError::WriteLog(log_file.clone(), error).into())
    }
}
