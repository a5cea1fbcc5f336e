//! Mounts a view in a container whose runtime has made its mounts, and has not yet changed its root.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags, ResolveFlags, mkdirat, open, openat2};
use rustix::io::Errno;
use yarn_sysfs_client::VIEW_PATH;
use yarn_sysfs_executor::{self as executor, Process, mount_table, mounts};

use crate::original_hosts::HOSTS;

const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// `root` is the container's root directory, as process `pid` still sees it. On failure nothing is covered.
/// Nothing is made in the volumes at `read_only`, which crun has left writable at this point.
pub(super) fn mount_view(view: &Path, pid: u32, root: &Path, read_only: &[String]) -> Result<()> {
    let view = bind(view, ".".as_ref())?;
    within_root(pid, root, |root| {
        let target = make_mount_point(root, read_only)?;
        mounts::attach(&view, target).with_context(|| format!("cannot mount on {VIEW_PATH}"))?;
        // Otherwise a later mount on the view would reach the host. A failure here leaves the view in place.
        let _ = mounts::make_private(&view);
        Ok(())
    })
}

/// Mounts the directory of container `id` on `self` in the view that it has.
pub(super) fn mount_self(view: &Path, id: &str, pid: u32, root: &Path) -> Result<()> {
    let own = bind(view, &Path::new("containers").join(id))?;
    within_root(pid, root, |root| {
        let view = open_in(root, VIEW_PATH, DIRECTORY)?;
        // Otherwise the mount could reach the host, and every other container.
        mounts::make_private(&view)?;
        Ok(executor::mount_self(own, view)?)
    })
}

/// Mounts the `etc-hosts` of container `id` on its `/etc/hosts`, which the runtime has made.
pub(super) fn mount_hosts(view: &Path, id: &str, pid: u32, root: &Path) -> Result<()> {
    let hosts = bind(view, &Path::new("containers").join(id).join("etc-hosts"))?;
    within_root(pid, root, |root| {
        let target = open_in(root, HOSTS, OFlags::PATH | OFlags::CLOEXEC)?;
        // Otherwise the mount could reach the file that the runtime has bound there.
        mounts::make_private(&target)?;
        mounts::attach(&hosts, target)?;
        Ok(mounts::make_private(&hosts)?)
    })
}

/// The copy is read-only, nosuid, nodev and noexec, like the daemon's mount.
fn bind(view: &Path, part: &Path) -> Result<OwnedFd> {
    let bind = || {
        let view = open(view, DIRECTORY, Mode::empty())?;
        mounts::bind(executor::open_part(view, part)?)
    };
    bind().with_context(|| format!("cannot bind {}", view.join(part).display()))
}

/// Runs `change` in the mount namespace of `pid`, with the directory `root` open.
fn within_root<T: Send>(
    pid: u32,
    root: &Path,
    change: impl FnOnce(&OwnedFd) -> Result<T> + Send,
) -> Result<T> {
    let process = Process::look_up(pid)?.context("its process has ended")?;
    executor::within_mounts_of(&process, |top| {
        change(&open_in(top, root, DIRECTORY).with_context(|| format!("cannot open {}", root.display()))?)
    })
}

/// Follows links only within `root`.
fn open_in(root: &OwnedFd, path: impl AsRef<Path>, flags: OFlags) -> Result<OwnedFd, Errno> {
    openat2(root, path.as_ref(), flags, Mode::empty(), ResolveFlags::IN_ROOT)
}

fn make_mount_point(root: &OwnedFd, read_only: &[String]) -> Result<OwnedFd> {
    rustix::process::umask(Mode::empty());
    let volumes = read_only
        .iter()
        .filter_map(|path| open_in(root, path, DIRECTORY).ok());
    let read_only = volumes.map(mount_table::id_of).collect::<Result<Vec<_>, _>>()?;
    let mut path = PathBuf::from("/");
    let mut dir = root.try_clone()?;
    for name in Path::new(VIEW_PATH).iter().skip(1) {
        path.push(name);
        // Through a link in the last place, the view could cover something that the container needs.
        let flags = if path == Path::new(VIEW_PATH) {
            DIRECTORY | OFlags::NOFOLLOW
        } else {
            DIRECTORY
        };
        let enter = || open_in(root, &path, flags);
        let entered = match enter() {
            Err(Errno::NOENT) if read_only.contains(&mount_table::id_of(&dir)?) => Err(Errno::ROFS),
            Err(Errno::NOENT) => mkdirat(&dir, name, Mode::from_raw_mode(0o755)).and_then(|()| enter()),
            entered => entered,
        };
        dir = entered.with_context(|| {
            format!(
                "give its image or volume the directory {VIEW_PATH}: cannot make {}",
                path.display()
            )
        })?;
    }
    Ok(dir)
}
