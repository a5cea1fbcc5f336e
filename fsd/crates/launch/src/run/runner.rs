//! Decides who runs the daemon's operations for a container, and with whose privileges.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use yarn_sysfs_executor::privileged::Privileged;
use yarn_sysfs_executor::{Credentials, POLICY_FILE};

/// How the child gets the privileges for its batch.
#[derive(Serialize, Deserialize)]
pub enum Runner {
    Itself,
    /// Root does for this unprivileged daemon only what the executor would have done for it.
    OnBehalfOf(Credentials),
    Executor(PathBuf),
}

pub enum Plan {
    /// The daemon runs its operations, and the child only the launch.
    LaunchOnly(Runner),
    /// The child runs both, as one batch.
    Everything(Runner),
    /// The child runs both in the daemon's way, which the daemon's reply tells.
    LikeTheDaemon,
}

impl Plan {
    /// `daemon` must come from the socket's peer credentials. Root cannot trust what the daemon says of itself.
    pub fn choose(daemon: Credentials, is_nested: bool) -> Self {
        let uid = rustix::process::geteuid().as_raw();
        match (uid, daemon.uid) {
            (0, 0) => Self::Everything(Runner::Itself),
            (0, _) if Path::new(POLICY_FILE).exists() => Self::Everything(Runner::OnBehalfOf(daemon)),
            // The executor's policy does not cover this daemon, so it manages its delegated cgroups itself.
            (0, _) => Self::LaunchOnly(Runner::Itself),
            // In a container, the executor's setuid bit has no effect.
            _ if is_nested => Self::LaunchOnly(Runner::Itself),
            _ if uid == daemon.uid => Self::LikeTheDaemon,
            _ => Self::LaunchOnly(through(Privileged::find(None).executor)),
        }
    }

    pub fn takes_operations(&self) -> bool {
        !matches!(self, Self::LaunchOnly(_))
    }

    pub fn into_runner(self, daemons_executor: Option<PathBuf>) -> Runner {
        match self {
            Self::LaunchOnly(runner) | Self::Everything(runner) => runner,
            Self::LikeTheDaemon => through(daemons_executor),
        }
    }
}

fn through(executor: Option<PathBuf>) -> Runner {
    executor.map_or(Runner::Itself, Runner::Executor)
}
