//! Where a daemon keeps its mount, sockets and state.

use std::path::{Path, PathBuf};

use yarn_sysfs_client::{AppId, Client, DEFAULT_DIR, SOCKET_NAME};

const DEFAULT_STATE_DIR: &str = "/var/lib/yarn-sysfs";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dirs {
    /// Absolute, and open to every user: the mount and the API socket are here.
    pub runtime: PathBuf,
    /// Absolute, and open to the daemon's user only.
    pub state: PathBuf,
}

impl Dirs {
    /// `dir` is the value of `--dir`.
    pub fn new(dir: Option<&Path>) -> Self {
        let runtime = absolute(
            dir.filter(|dir| !dir.as_os_str().is_empty())
                .unwrap_or(Path::new(DEFAULT_DIR)),
        );
        // Naming the default directory must not move the state onto /run, which a reboot empties.
        let state = if runtime == Path::new(DEFAULT_DIR) {
            DEFAULT_STATE_DIR.into()
        } else {
            runtime.join("state")
        };
        Self { runtime, state }
    }

    /// Whether commands find this daemon with no `--dir`. Where it keeps its state makes no difference.
    pub fn is_default(&self) -> bool {
        self.runtime == Path::new(DEFAULT_DIR)
    }

    pub fn mount(&self) -> PathBuf {
        self.runtime.join("fs")
    }

    pub fn view(&self, app: &AppId) -> PathBuf {
        self.mount().join("apps").join(app.as_str()).join("sysfs")
    }

    pub fn api_socket(&self) -> PathBuf {
        self.runtime.join(SOCKET_NAME)
    }

    /// The supervisor takes upgrade requests here.
    pub fn control_socket(&self) -> PathBuf {
        self.runtime.join("ctl.sock")
    }

    /// The server takes changes to the tree here.
    pub fn tree_socket(&self) -> PathBuf {
        self.runtime.join("fs.sock")
    }

    /// Holds the socket that Docker's containers get.
    pub fn inside(&self) -> PathBuf {
        self.runtime.join("in")
    }

    /// Holds what the state disk has not taken yet.
    pub fn unsaved(&self) -> PathBuf {
        self.runtime.join("unsaved")
    }

    pub fn client(&self) -> Client {
        Client::new(&self.runtime)
    }
}

pub fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).map_or_else(|_| path.to_owned(), |path| path.components().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_runtime_directory_decides_what_is_default() {
        assert!(
            Dirs {
                state: "/data/state".into(),
                ..Dirs::new(None)
            }
            .is_default()
        );
        assert!(
            !Dirs {
                runtime: "/data/run".into(),
                ..Dirs::new(None)
            }
            .is_default()
        );
    }
}
