//! The lock that keeps a second daemon out of a directory.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

const LOCK_FILE: &str = "lock";
/// The agent of a daemon that was just killed may still be exiting.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// Locks `dir`, which is made if need be.
pub fn acquire(dir: &Path) -> Result<File> {
    let open = || {
        if !dir.is_dir() {
            fs::create_dir_all(dir)?;
            fs::set_permissions(dir, Permissions::from_mode(0o755))?;
        }
        File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(dir.join(LOCK_FILE))
    };
    let file = open().with_context(|| {
        format!(
            "cannot use {}; run as its owner, or choose a directory with --dir",
            dir.display()
        )
    })?;
    wait_for_lock(file, dir)
}

/// Locks `dir` if a daemon has ever run there. It makes nothing.
pub fn acquire_existing(dir: &Path) -> Result<Option<File>> {
    // Opened for reading only: root may be calling, in a directory that is another user's.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    match File::options()
        .read(true)
        .custom_flags(flags)
        .open(dir.join(LOCK_FILE))
    {
        Ok(file) => wait_for_lock(file, dir).map(Some),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot use {}; run as its owner", dir.display())),
    }
}

fn wait_for_lock(file: File, dir: &Path) -> Result<File> {
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(10))
            }
            Err(TryLockError::WouldBlock) => bail!(
                "another daemon is running in {}; stop it, replace it with `yarn-sysfs upgrade`, or choose another --dir",
                dir.display()
            ),
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {}", dir.display()));
            }
        }
    }
}
