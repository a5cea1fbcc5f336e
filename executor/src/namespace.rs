//! Enters user and mount namespaces.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::{env, fs, io, thread};

use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{getegid, geteuid};
use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{chroot, fchdir};
use yarn_sysfs_process::Process;

use crate::error::StepError;
use crate::{host, mounts, paths};

const RECEIVE_ONLY: MountPropagationFlags =
    MountPropagationFlags::DOWNSTREAM.union(MountPropagationFlags::REC);

/// Enters a user namespace in which the present user and group have the ids `uid` and `gid`.
pub fn enter_user_namespace(uid: u32, gid: u32) -> Result<(), StepError> {
    let (outer_uid, outer_gid) = (geteuid(), getegid());
    let enter = || {
        unshare(CloneFlags::CLONE_NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{uid} {outer_uid} 1"))?;
        fs::write("/proc/self/gid_map", format!("{gid} {outer_gid} 1"))
    };
    enter().map_err(|error| StepError::MakeUserNamespace(host::explain_user_namespace(error)))
}

/// Enters a mount namespace that receives the host's later mounts and sends none back.
pub fn enter_mount_namespace() -> Result<(), StepError> {
    unshare(CloneFlags::CLONE_NEWNS)
        .map_err(|errno| StepError::MakeMountNamespace(host::explain_mount(errno.into())))?;
    match mount_change("/", RECEIVE_ONLY) {
        Err(Errno::INVAL) => make_root_a_mount().map_err(StepError::BindRoot),
        changed => mounts::explained(changed).map_err(StepError::DetachFromHost),
    }
}

/// Moves the root of a chroot to a bind mount of itself.
///
/// The mount that holds the chroot is out of reach, and may pass new mounts on to the host. So the bind goes on
/// `/proc`, which is a mount of its own and can be told not to.
fn make_root_a_mount() -> io::Result<()> {
    let working_dir = env::current_dir()?;
    let root = mounts::bind_recursively(paths::open_dir("/".as_ref())?)?;
    let proc = paths::open_dir("/proc".as_ref())?;
    mounts::make_private(&proc)?;
    mounts::attach(&root, &proc)?;
    fchdir(&root)?;
    chroot(".")?;
    mount_change("/", RECEIVE_ONLY)?;
    env::set_current_dir(working_dir)
}

/// Runs `change` where it can mount things in the namespace of `process`, and gives it that namespace's root.
///
/// Absolute paths still lead to our own files, so the container cannot steer `change` by what it has at `/proc`.
pub fn within_mounts_of<T, E>(
    process: &Process,
    change: impl FnOnce(&OwnedFd) -> Result<T, E> + Send,
) -> Result<T, E>
where
    T: Send,
    E: From<StepError> + Send,
{
    let namespace = open_mount_namespace(process)?;
    let enter = || {
        let our_root = paths::open_dir("/".as_ref())?;
        unshare(CloneFlags::CLONE_FS)?;
        setns(&namespace, CloneFlags::CLONE_NEWNS)?;
        let their_root = paths::open_dir("/".as_ref())?;
        fchdir(our_root)?;
        chroot(".")?;
        Ok(their_root)
    };
    on_own_thread(|| change(&enter().map_err(StepError::EnterMounts)?))
}

fn open_mount_namespace(process: &Process) -> Result<File, StepError> {
    let namespace = File::open(format!("/proc/{}/ns/mnt", process.pid)).map_err(StepError::EnterMounts)?;
    // Asked after opening: if it still runs, the namespace is its own, and not that of a later holder of the pid.
    if process.has_ended()? {
        return Err(StepError::EnterMounts(Errno::SRCH.into()));
    }
    if namespace.metadata()?.ino() == fs::metadata("/proc/self/ns/mnt")?.ino() {
        return Err(StepError::SharesMounts);
    }
    Ok(namespace)
}

/// For work that leaves its thread in another namespace.
pub(crate) fn on_own_thread<T, E>(work: impl FnOnce() -> Result<T, E> + Send) -> Result<T, E>
where
    T: Send,
    E: From<StepError> + Send,
{
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, work);
        let outcome = thread.map_err(StepError::Call)?.join();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
