//! Mounts and unmounts the tree: read-only for everybody, with one writable clone for the announcer.
//!
//! No step sends a FUSE request, so none waits for the server.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::mount::{
    FsMountFlags, FsOpenFlags, FsPickFlags, MountAttrFlags, MountFlags, fsconfig_create,
    fsconfig_reconfigure, fsconfig_set_flag, fsconfig_set_string, fsmount, fsopen, fspick,
};

use crate::authority::Authority;
use crate::error::StepError;
use crate::mount_table::{self, SUBTYPE, cached_status};
use crate::namespace::{enter_mount_namespace, on_own_thread};
use crate::{mounts, paths};

/// Returns the device, and a detached writable clone of the mount.
pub fn mount(target: &Path, authority: &Authority) -> Result<[OwnedFd; 2], StepError> {
    let target = paths::open_dir(target)?;
    // The caller writes this filesystem, so it must not cover a directory that others trust.
    if authority.is_borrowed() && cached_status(&target, "".as_ref())?.stx_uid != authority.uid.as_raw() {
        return Err(StepError::ForeignDirectory);
    }
    let [device, filesystem] = make(authority)?;
    // Only an attached mount can be cloned or changed, and nobody may see this one while it is writable.
    let (writable, read_only) = on_own_thread(|| {
        enter_mount_namespace()?;
        mounts::attach(&filesystem, paths::open_dir("/".as_ref())?)?;
        let writable = mounts::bind(&filesystem)?;
        mounts::make_read_only(&filesystem, MountFlags::NOEXEC | MountFlags::NOATIME)?;
        Ok::<_, StepError>((writable, mounts::bind(&filesystem)?))
    })?;
    mounts::attach(read_only, target)?;
    Ok([device, writable])
}

/// Returns the device, and a writable mount that is attached nowhere.
pub fn make(authority: &Authority) -> Result<[OwnedFd; 2], StepError> {
    let device = open_device()?;
    let filesystem = mounts::explained(create(&device, authority))?;
    Ok([device, filesystem])
}

pub fn open_device() -> Result<OwnedFd, StepError> {
    let device = File::options().read(true).write(true).open("/dev/fuse");
    Ok(device.map_err(StepError::OpenFuseDevice)?.into())
}

fn create(device: &OwnedFd, authority: &Authority) -> rustix::io::Result<OwnedFd> {
    let context = fsopen("fuse", FsOpenFlags::FSOPEN_CLOEXEC)?;
    let options = [
        ("source", SUBTYPE.to_owned()),
        ("subtype", SUBTYPE.to_owned()),
        ("fd", device.as_raw_fd().to_string()),
        ("rootmode", "40000".to_owned()),
        ("user_id", authority.uid.to_string()),
        ("group_id", authority.gid.to_string()),
    ];
    for (key, value) in options {
        fsconfig_set_string(&context, key, value)?;
    }
    fsconfig_set_flag(&context, "allow_other")?;
    fsconfig_set_flag(&context, "default_permissions")?;
    fsconfig_create(&context)?;
    let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID
        | MountAttrFlags::MOUNT_ATTR_NODEV
        | MountAttrFlags::MOUNT_ATTR_NOEXEC
        | MountAttrFlags::MOUNT_ATTR_NOATIME;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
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
        mounts::detach(&top)?;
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
