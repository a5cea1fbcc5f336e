//! Gives a running process a live view, `self/` and `/etc/hosts` in place of those that a stopped daemon left.
//!
//! The process's own mounts say what it had, so it gets nothing that it did not have before.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use yarn_sysfs_client::VIEW_PATH;
use yarn_sysfs_process::Process;

use crate::error::StepError;
use crate::mount_table::{self, Mount, cached_status};
use crate::namespace::within_mounts_of;
use crate::view::{HOSTS, mount_self, open_part, open_view};
use crate::{mounts, paths};

/// One of a process's mounts of a view, or of a part of it.
struct Shown {
    mount_id: u64,
    /// The path within the view.
    part: PathBuf,
    is_live: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    View,
    Own,
    Hosts,
}

impl Shown {
    fn kind(&self) -> Option<Kind> {
        let names: Option<Vec<_>> = self.part.iter().map(|name| name.to_str()).collect();
        match names?[..] {
            [] => Some(Kind::View),
            ["containers", _] => Some(Kind::Own),
            ["etc-hosts"] | ["containers", _, "etc-hosts"] => Some(Kind::Hosts),
            _ => None,
        }
    }
}

/// All of a process's mounts of one view, oldest first.
struct Mounted(Vec<Shown>);

impl Mounted {
    fn by(process: &Process, view: &Path, live_device: (u32, u32)) -> io::Result<Self> {
        let shown = |mount: Mount| {
            let root = mount.root.to_str()?;
            // The kernel's mark of a file that has been removed.
            let removed = root.strip_suffix("//deleted");
            let root = Path::new(removed.unwrap_or(root)).strip_prefix("/").ok()?;
            let its_view: PathBuf = root.iter().take(3).collect();
            let is_ours = mount.is_tree() && root.starts_with("apps") && view.ends_with(&its_view);
            is_ours.then(|| Shown {
                mount_id: mount.id,
                part: root.iter().skip(3).collect(),
                is_live: mount.device == live_device && removed.is_none(),
            })
        };
        let table = mount_table::read_of(process.pid)?;
        Ok(Self(table.into_iter().filter_map(shown).collect()))
    }

    /// The part that the process had as its `kind`, if that is dead.
    fn dead(&self, kind: Kind) -> Option<&Path> {
        let newest = self.0.iter().rfind(|shown| shown.kind() == Some(kind))?;
        (!newest.is_live).then_some(&newest.part)
    }

    /// Opens `path` in the container, if one of these mounts of that `kind` is there.
    fn open(&self, root: &OwnedFd, path: &str, kind: Kind) -> io::Result<Option<OwnedFd>> {
        // The container's links are followed within its root. Only the mount that they lead to is trusted.
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let file = openat2(root, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve)?;
        let id = mount_table::id_of(&file)?;
        let is_it = |shown: &Shown| shown.mount_id == id && shown.kind() == Some(kind);
        Ok(self.0.iter().any(is_it).then_some(file))
    }
}

/// Whether the process has `view`, or a part of it, only from an earlier daemon. It needs no privilege.
pub fn is_view_dead(process: &Process, view: &Path) -> io::Result<bool> {
    let live = cached_status(CWD, view)?;
    let mounted = Mounted::by(process, view, (live.stx_dev_major, live.stx_dev_minor))?;
    let kinds = [Kind::View, Kind::Own, Kind::Hosts];
    Ok(kinds.into_iter().any(|kind| mounted.dead(kind).is_some()))
}

pub(crate) fn renew(process: &Process, path: &Path) -> Result<(), StepError> {
    if process.has_ended()? {
        return Ok(());
    }
    let (source, tree) = open_view(path)?;
    let mounted = Mounted::by(process, path, tree.device)?;
    // A mount can be bound only from within its own namespace.
    let bind = |kind| {
        let part = Path::new(".").join(mounted.dead(kind)?);
        Some(open_part(&source, &part).and_then(mounts::bind))
    };
    let (view, own, hosts) = (bind(Kind::View), bind(Kind::Own), bind(Kind::Hosts));
    within_mounts_of(process, |root| {
        let mut top = mounted
            .open(root, VIEW_PATH, Kind::View)?
            .ok_or(StepError::NotADeadView)?;
        if let Some(view) = view {
            // The new mount covers the old one in one step, so a reader never finds an empty directory.
            let view = view.map_err(StepError::CloneView)?;
            attach_privately(&view, &top).map_err(StepError::MountView)?;
            top = view;
        }
        // Each of the two is of use without the other.
        let own = own.map(|own| mount_self(own?, &top)).transpose();
        let hosts = hosts
            .map(|hosts| replace_hosts(&mounted, root, &hosts?))
            .transpose();
        own.map_err(StepError::MountSelf)?;
        hosts.map(drop).map_err(StepError::MountHosts)
    })
}

fn replace_hosts(mounted: &Mounted, root: &OwnedFd, hosts: &OwnedFd) -> io::Result<()> {
    let dead = mounted.open(root, HOSTS, Kind::Hosts)?;
    let dead = dead.ok_or_else(|| io::Error::other("the dead one has been covered or moved"))?;
    match attach_privately(hosts, &dead) {
        // Nothing can be mounted on a file that has been removed. The original is the next best place.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            mounts::detach(dead)?;
            attach_privately(hosts, &paths::open_at(root, "etc/hosts", OFlags::PATH)?)
        }
        attached => attached,
    }
}

/// Otherwise a later mount on it would reach the host, and every other container.
fn attach_privately(mount: &OwnedFd, target: &OwnedFd) -> io::Result<()> {
    mounts::attach(mount, target)?;
    mounts::make_private(mount)
}
