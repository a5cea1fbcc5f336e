//! Makes and changes mounts. Each call acts on an open descriptor, so no link or rename can redirect it.
//!
//! No call sends a request to a filesystem, and RHEL 8 has every one of them.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen, mount_change,
    mount_remount, move_mount, open_tree, unmount,
};

use crate::host::explain_mount;
use crate::paths::of_descriptor;

/// A bind of `source` that is attached nowhere. It is read-only, nosuid and so on if the original is.
pub fn bind(source: impl AsFd) -> io::Result<OwnedFd> {
    open_clone(source, OpenTreeFlags::empty())
}

/// Like [`bind`], with the mounts beneath `source`.
pub(crate) fn bind_recursively(source: impl AsFd) -> io::Result<OwnedFd> {
    open_clone(source, OpenTreeFlags::AT_RECURSIVE)
}

fn open_clone(source: impl AsFd, more: OpenTreeFlags) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_NO_AUTOMOUNT;
    explained(open_tree(source, "", flags | more))
}

/// An empty tmpfs that is attached nowhere.
pub(crate) fn tmpfs(mode: u32, attributes: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = explained(fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC))?;
    fsconfig_set_string(&context, "mode", format!("{mode:o}"))?;
    explained(fsconfig_create(&context))?;
    let attributes = attributes | MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    explained(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes))
}

pub fn attach(mount: impl AsFd, target: impl AsFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    explained(move_mount(mount, "", target, "", flags))
}

pub(crate) fn detach(mount: impl AsFd) -> io::Result<()> {
    Ok(unmount(of_descriptor(&mount), UnmountFlags::DETACH)?)
}

/// From here on, what is mounted on `mount` reaches no other namespace.
pub fn make_private(mount: impl AsFd) -> io::Result<()> {
    Ok(mount_change(
        of_descriptor(&mount),
        MountPropagationFlags::PRIVATE,
    )?)
}

/// The mount gets `more`, and loses any other flag.
pub(crate) fn make_read_only(mount: impl AsFd, more: MountFlags) -> io::Result<()> {
    let flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    explained(mount_remount(of_descriptor(&mount), flags | more, ""))
}

pub(crate) fn explained<T>(result: rustix::io::Result<T>) -> io::Result<T> {
    result.map_err(|errno| explain_mount(errno.into()))
}
