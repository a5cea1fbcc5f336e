//! The keys in force: the token file, read again whenever it changes.
//!
//! A file that turns missing or damaged changes nothing, except that `status` reports it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use yarn_sysfs_base::lock;

use crate::keys::{KeyFileError, Keys};

/// A read can fail for a passing reason, so a file that did not load is tried again even if unchanged.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Keyring {
    path: PathBuf,
    loaded: Mutex<Loaded>,
}

struct Loaded {
    keys: Arc<Keys>,
    fingerprint: Fingerprint,
    error: Option<String>,
    tried_at: Instant,
}

/// Inode, size and ctime, which a chmod moves too.
type Fingerprint = Option<(u64, u64, i64, i64)>;

fn fingerprint(path: &Path) -> Fingerprint {
    path.metadata()
        .ok()
        .map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

impl Keyring {
    pub fn open(path: &Path) -> Result<Self, KeyFileError> {
        let fingerprint = fingerprint(path);
        let loaded = Loaded {
            keys: Arc::new(Keys::load(path)?),
            fingerprint,
            error: None,
            tried_at: Instant::now(),
        };
        Ok(Self {
            path: path.into(),
            loaded: Mutex::new(loaded),
        })
    }

    pub fn keys(&self) -> Arc<Keys> {
        self.current().0
    }

    /// The keys, and why they are not those of the file, if they are not.
    pub fn current(&self) -> (Arc<Keys>, Option<String>) {
        let mut loaded = lock(&self.loaded);
        let fingerprint = fingerprint(&self.path);
        let must_retry = loaded.error.is_some() && loaded.tried_at.elapsed() >= RETRY_INTERVAL;
        if fingerprint != loaded.fingerprint || must_retry {
            loaded.fingerprint = fingerprint;
            loaded.tried_at = Instant::now();
            match Keys::load(&self.path) {
                Ok(keys) => {
                    loaded.keys = Arc::new(keys);
                    loaded.error = None;
                }
                Err(error) => {
                    if loaded.error.replace(error.to_string()).is_none() {
                        tracing::warn!(%error, "keeping the previous keys");
                    }
                }
            }
        }
        (loaded.keys.clone(), loaded.error.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_that_failed_once_does_not_hide_a_rotation() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("token");
        Keys::create(&path).unwrap();
        let keyring = Keyring::open(&path).unwrap();
        Keys::update(&path, Keys::add_key).unwrap();
        {
            let mut loaded = lock(&keyring.loaded);
            loaded.fingerprint = fingerprint(&path);
            loaded.error = Some("too many open files".into());
            loaded.tried_at -= RETRY_INTERVAL;
        }
        let (keys, error) = keyring.current();
        assert_eq!((keys.ids(), error), (vec![1, 2], None));
    }
}
