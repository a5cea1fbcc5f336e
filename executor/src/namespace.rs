//! Enters user and mount namespaces.

use std::{env, fs, io};

use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};
use rustix::fs::CWD;
use rustix::io::Errno;
use rustix::mount::{
    MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount_change, move_mount, open_tree,
};
use rustix::process::{chroot, fchdir};

use crate::error::During;
use crate::host;

/// Enters a user namespace in which the present user and group have the ids `uid` and `gid`.
pub fn enter_user_namespace(uid: u32, gid: u32) -> io::Result<()> {
    let (outer_uid, outer_gid) = (geteuid(), getegid());
    let enter = || {
        unshare(CloneFlags::CLONE_NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{uid} {outer_uid} 1"))?;
        fs::write("/proc/self/gid_map", format!("{gid} {outer_gid} 1"))
    };
    enter()
        .during("user namespaces are closed to this user")
        .map_err(host::explain_user_namespace)
}

/// Enters a mount namespace that receives the host's later mounts and sends none back.
pub fn enter_mount_namespace() -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)
        .during("making a mount namespace")
        .map_err(host::explain_mount)?;
    match mount_change(
        "/",
        MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
    ) {
        Err(Errno::INVAL) => make_root_a_mount().map_err(|error| {
            io::Error::other(format!(
                "/ is not a mount point, as in a chroot, and cannot be made one: {error}; \
                 mount /proc in it, or run `mount --rbind DIR DIR` on its directory before entering it"
            ))
        }),
        changed => changed
            .during("detaching from the host's mounts")
            .map_err(host::explain_mount),
    }
}

/// Moves the root of a chroot to a bind mount of itself.
///
/// The mount that holds the chroot is out of reach, and may pass new mounts on to the host. So the bind goes on
/// `/proc`, which is a mount of its own and can be told not to.
fn make_root_a_mount() -> io::Result<()> {
    let working_dir = env::current_dir()?;
    let flags =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let root = open_tree(CWD, "/", flags)?;
    mount_change("/proc", MountPropagationFlags::PRIVATE)?;
    move_mount(&root, "", CWD, "/proc", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    fchdir(&root)?;
    chroot(".")?;
    mount_change(
        "/",
        MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
    )?;
    env::set_current_dir(working_dir)
}
