//! Why a view could not be read or watched, and which failure is worth a repeat.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum ViewError {
    #[error("there is no view at {}: run inside a container that has one, or name the application with --app", path.display())]
    NotFound { path: PathBuf },
    #[error("the view at {} is gone: its application was removed", path.display())]
    Gone { path: PathBuf },
    #[error("cannot read {}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("cannot parse {}", path.display())]
    Parse {
        path: PathBuf,
        source: serde_json::Error,
    },
    #[error("the deadline passed")]
    TimedOut,
}

/// Every call that touches a view goes through this.
/// Before Linux 6.9, a crash of the daemon's server aborts the request that it held.
pub(crate) fn repeat_if_aborted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    const REPEATS: u32 = 2;
    for _ in 0..REPEATS {
        match call() {
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            outcome => return outcome,
        }
    }
    call()
}
