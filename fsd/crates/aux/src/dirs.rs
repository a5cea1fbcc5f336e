//! The layout of a service's directory. Whatever touches the disk here blocks.
//!
//! Only `recovery`, `metrics` and each run's `work` belong to the service's user. The daemon writes
//! nothing inside those, so a link planted there cannot mislead it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::{AccessFlags, access};
use yarn_sysfs_base::unless_missing;

use crate::manifest::{ServiceName, Spec, fingerprint};
use crate::user::ServiceUser;

const FILES_PREFIX: &str = "files-";
const RUN_PREFIX: &str = "run-";

#[derive(Clone)]
pub(crate) struct ServiceDir(PathBuf);

impl ServiceDir {
    pub fn new(root: &Path, name: &ServiceName) -> Self {
        Self(root.join(name.as_str()))
    }

    pub fn files(&self, spec: &Spec) -> PathBuf {
        self.0.join(format!(
            "{FILES_PREFIX}{}",
            fingerprint(&(&spec.version, &spec.files))
        ))
    }

    pub fn run(&self, run: u64) -> PathBuf {
        self.0.join(format!("{RUN_PREFIX}{run}"))
    }

    pub fn recovery(&self) -> PathBuf {
        self.0.join("recovery")
    }

    /// A directory of its own, which the service may watch.
    pub fn events_dir(&self) -> PathBuf {
        self.0.join("events")
    }

    pub fn events(&self) -> PathBuf {
        self.events_dir().join("events.jsonl")
    }

    pub fn metrics_dir(&self) -> PathBuf {
        self.0.join("metrics")
    }

    /// A Java service writes it, and its relay reads it.
    pub fn metrics(&self) -> PathBuf {
        self.metrics_dir().join("metrics.json")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("service.log")
    }

    /// A separate file, so that a noisy check cannot rotate the service's own log away.
    pub fn check_log(&self) -> PathBuf {
        self.0.join("check.log")
    }

    /// `user` is `None` for a service that runs in the daemon.
    pub fn create(&self, user: Option<&ServiceUser>) -> Result<()> {
        if let Some(root) = self.0.parent() {
            make_dir_if_missing(root, 0o755)?;
        }
        make_dir(&self.0, 0o710, None)?;
        if let Some(gid) = user.and_then(|user| user.other_gid) {
            lchown(&self.0, None, Some(gid)).with_context(|| format!("cannot chown {}", self.0.display()))?;
        }
        let recovery = self.recovery();
        make_dir_if_missing(&recovery, 0o700)?;
        hand_over(&recovery, user)
            .with_context(|| format!("the recovery directory {} is not writable", recovery.display()))
    }

    /// Removes the versions and runs that are not in `keep`. What cannot be listed now is left for the next time.
    pub fn tidy(&self, keep: &[PathBuf]) {
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_disposable = name.starts_with(FILES_PREFIX) || name.starts_with(RUN_PREFIX);
            if is_disposable && !keep.contains(&entry.path()) {
                remove_tree_or_warn(&entry.path());
            }
        }
    }

    pub fn remove(&self) {
        remove_tree_or_warn(&self.0);
    }
}

fn hand_over(dir: &Path, user: Option<&ServiceUser>) -> Result<()> {
    access(dir, AccessFlags::W_OK).map_err(io::Error::from)?;
    let metadata = dir.metadata()?;
    let mode = metadata.mode() & 0o777;
    ensure!(metadata.is_dir() && mode & 0o700 == 0o700, "its mode is {mode:o}");
    if let Some(user) = user {
        user.give(&File::open(dir)?)?;
    }
    Ok(())
}

/// The mode is set outright, whatever the umask.
pub(crate) fn make_dir(path: &Path, mode: u32, owner: Option<&ServiceUser>) -> Result<()> {
    let make = || {
        fs::create_dir_all(path)?;
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        owner.map_or(Ok(()), |owner| owner.give(&File::open(path)?))
    };
    make().with_context(|| format!("cannot create {}", path.display()))
}

/// Leaves the mode of an existing directory as its operator set it.
pub(crate) fn make_dir_if_missing(path: &Path, mode: u32) -> Result<()> {
    let exists = path
        .try_exists()
        .with_context(|| format!("cannot read {}", path.display()))?;
    if exists {
        Ok(())
    } else {
        make_dir(path, mode, None)
    }
}

pub(crate) fn remove_tree(path: &Path) -> Result<()> {
    let removed = unless_missing(fs::remove_dir_all(path)).map(drop);
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

fn remove_tree_or_warn(path: &Path) {
    if let Err(error) = remove_tree(path) {
        tracing::warn!(
            error = format!("{error:#}"),
            "a service's directory is left behind"
        );
    }
}
