//! Gives a running process a live view in place of one whose daemon was stopped.

use std::path::Path;
use std::{io, thread};

use nix::sched::{CloneFlags, setns, unshare};
use rustix::fs::{CWD, Mode, OFlags, Statx, StatxAttributes, open};
use rustix::mount::{MountPropagationFlags, mount_change};
use yarn_sysfs_client::VIEW_PATH;

use crate::error::During;
use crate::mount_table::{self, Mount, cached_status};
use crate::view::{attach, clone_view};
use yarn_sysfs_process::Process;

/// Whether the process has `view` mounted only from an earlier daemon's filesystem. It needs no privilege.
pub fn is_view_dead(process: &Process, view: &Path) -> io::Result<bool> {
    Ok(!dead_mounts(process, view, &cached_status(CWD, view)?)?.is_empty())
}

/// The new mount covers the old one in one step, so a reader never finds an empty directory.
pub(crate) fn renew(process: &Process, view: &Path) -> io::Result<()> {
    let Some(pidfd) = process.open()? else {
        return Ok(());
    };
    let (live, _) = clone_view(view)?;
    let dead = dead_mounts(process, view, &cached_status(&live, "".as_ref())?)?;
    let enter_and_cover = || {
        unshare(CloneFlags::CLONE_FS)?;
        setns(&pidfd, CloneFlags::CLONE_NEWNS).during("entering its mount namespace")?;
        let old = open(VIEW_PATH, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let found = cached_status(&old, "".as_ref())?;
        if !found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) || !dead.contains(&found.stx_mnt_id) {
            return Err(io::Error::other(format!(
                "its {VIEW_PATH} is not a dead mount of that view"
            )));
        }
        attach(&live, &old, "".as_ref())?;
        Ok(mount_change(VIEW_PATH, MountPropagationFlags::DOWNSTREAM)?)
    };
    // The thread stays in that namespace, so it is one that ends afterwards.
    let outcome = thread::scope(|scope| scope.spawn(enter_and_cover).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// The ids of the process's mounts of `view`, or none if one of them is on the `live` filesystem.
fn dead_mounts(process: &Process, view: &Path, live: &Statx) -> io::Result<Vec<u64>> {
    let shows_view = |mount: &Mount| {
        let inside = mount.root.strip_prefix("/");
        mount.is_tree() && inside.is_ok_and(|inside| inside.starts_with("apps") && view.ends_with(inside))
    };
    let mut mounts = mount_table::read_of(process.pid)?;
    mounts.retain(shows_view);
    if mounts
        .iter()
        .any(|mount| mount.device == (live.stx_dev_major, live.stx_dev_minor))
    {
        return Ok(Vec::new());
    }
    Ok(mounts.iter().map(|mount| mount.id).collect())
}
