//! Mounts and unmounts the tree for a daemon that may not open `/dev/fuse` itself.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use rustix::mount::{FsPickFlags, UnmountFlags, fsconfig_reconfigure, fspick};

use crate::authority::Authority;
use crate::error::During;
use crate::mount_table::{self, cached_status};
use crate::{fuse_mount, host, paths};

/// Returns the device, and a detached writable clone of the mount.
pub fn mount(target: &Path, authority: &Authority) -> io::Result<[OwnedFd; 2]> {
    let target = paths::open_dir(target)?;
    // The caller writes this filesystem, so it must not cover a directory that others trust.
    if authority.is_borrowed() && cached_status(&target, "".as_ref())?.stx_uid != authority.uid.as_raw() {
        return Err(io::Error::other("that directory does not belong to the caller"));
    }
    let device = OwnedFd::from(
        File::options()
            .read(true)
            .write(true)
            .open("/dev/fuse")
            .during("/dev/fuse")?,
    );
    let writable = fuse_mount::mount(
        device.as_fd(),
        target.as_fd(),
        authority.uid.as_raw(),
        authority.gid.as_raw(),
    )
    .map_err(host::explain_mount)?;
    Ok([device, writable])
}

/// Detaches every tree that is stacked on `target`, and no other filesystem.
pub fn unmount(target: &Path) -> io::Result<()> {
    loop {
        let top = match paths::open_dir(target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            other => other?,
        };
        if !mount_table::holding_fd(&top)?.is_some_and(|mount| mount.is_tree()) {
            return Ok(());
        }
        // Without this, the bind mounts fail a few seconds later, when their directories' attributes expire.
        let _ = drop_cached_names(&top);
        // Through the descriptor, so that it is the mount just checked.
        rustix::mount::unmount(format!("/proc/self/fd/{}", top.as_raw_fd()), UnmountFlags::DETACH)?;
    }
}

/// Bind mounts of a killed daemon's tree outlive this mount, and the kernel answers reads there from its cache.
/// A reconfiguration that changes nothing empties that cache, so those reads fail from now on.
fn drop_cached_names(mount: &OwnedFd) -> io::Result<()> {
    let context = fspick(
        mount,
        "",
        FsPickFlags::FSPICK_CLOEXEC | FsPickFlags::FSPICK_EMPTY_PATH,
    )?;
    Ok(fsconfig_reconfigure(&context)?)
}
