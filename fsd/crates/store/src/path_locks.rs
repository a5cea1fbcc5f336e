//! Keeps two threads from writing one file at once.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use yarn_sysfs_base::lock;

#[derive(Default)]
pub(crate) struct PathLocks {
    locked: Mutex<HashSet<PathBuf>>,
    released: Condvar,
}

pub(crate) struct PathGuard {
    locks: Arc<PathLocks>,
    pub path: PathBuf,
}

impl PathLocks {
    /// `None` if another write of the file outlasts `timeout`.
    pub fn lock(self: &Arc<Self>, path: &Path, timeout: Duration) -> Option<PathGuard> {
        let waited = self
            .released
            .wait_timeout_while(lock(&self.locked), timeout, |locked| locked.contains(path));
        let (mut locked, _) = waited.unwrap_or_else(PoisonError::into_inner);
        locked.insert(path.into()).then(|| PathGuard {
            locks: self.clone(),
            path: path.into(),
        })
    }
}

impl Drop for PathGuard {
    fn drop(&mut self) {
        lock(&self.locks.locked).remove(&self.path);
        self.locks.released.notify_all();
    }
}
