//! Why a view could not be read or watched.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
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
