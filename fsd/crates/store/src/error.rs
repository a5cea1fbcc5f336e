//! Why the store could not read or write.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct StoreError {
    action: &'static str,
    path: PathBuf,
    cause: Arc<io::Error>,
}

pub(crate) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |cause| StoreError {
        action,
        path: path.to_owned(),
        cause: cause.into(),
    }
}

pub(crate) fn timed_out(path: &Path) -> StoreError {
    failed("write", path)(io::Error::new(
        io::ErrorKind::TimedOut,
        "the disk does not answer",
    ))
}
