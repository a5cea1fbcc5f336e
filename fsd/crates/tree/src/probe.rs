//! Tries what the tree needs of the kernel. Distributions backport so much that a version number tells nothing.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use fuser::{
    FileAttr, FileHandle, FileType, Filesystem, Generation, INodeNo, InitFlags, KernelConfig, ReplyAttr,
    ReplyEntry, Request, Session, SessionACL,
};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::ForkResult;
use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, openat, openat2, statat};
use rustix::io::Errno;
use rustix::mount::{FsOpenFlags, MoveMountFlags, OpenTreeFlags, fsopen, move_mount, open_tree};
use rustix::process::{Signal, pidfd_send_signal};
use yarn_sysfs_base::lock;
use yarn_sysfs_executor::Op;
use yarn_sysfs_executor::privileged::Privileged;

use crate::connection::Kernel;

const FILE: &CStr = c"exclusive-create";
const CACHED_FOR: Duration = Duration::from_secs(3600);
const NEEDED: InitFlags = InitFlags::FUSE_NO_OPEN_SUPPORT
    .union(InitFlags::FUSE_NO_OPENDIR_SUPPORT)
    .union(InitFlags::FUSE_PARALLEL_DIROPS);

/// Something that the tree cannot do without.
#[derive(Debug, thiserror::Error)]
pub enum Lack {
    #[error("the system call {0} is missing or blocked")]
    SystemCall(&'static str),
    #[error("this kernel's FUSE lacks {0}")]
    Capability(String),
    #[error("this kernel does not look a name up again on an exclusive create, so no file could be updated")]
    SecondLookup,
}

impl Lack {
    pub fn fix(&self) -> String {
        let boot = "boot the current kernel of RHEL 8.10 or Debian 11, or a later one";
        match self {
            Self::SystemCall(name) => format!("allow {name} in the seccomp profile, or {boot}"),
            Self::Capability(_) | Self::SecondLookup => boot.into(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("{0}; {fix}", fix = .0.fix())]
    Lacks(Lack),
    #[error("cannot try this kernel's FUSE: {0}")]
    Untried(io::Error),
}

/// What the tree can do without.
pub struct Extras {
    /// Whether a request that a crashed server had read is sent again.
    pub can_resend: bool,
}

/// Needs no privilege: only `openat2` is given arguments with which it could work.
pub fn system_calls() -> Result<(), ProbeError> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let opened = openat2(CWD, "/", flags, Mode::empty(), ResolveFlags::empty());
    // Nothing but a seccomp filter forbids that.
    let opened = opened.map_err(|errno| if errno == Errno::PERM { Errno::NOSYS } else { errno });
    let outcomes = [
        ("openat2", opened.err()),
        ("fsopen", fsopen("", FsOpenFlags::FSOPEN_CLOEXEC).err()),
        (
            "open_tree",
            open_tree(CWD, "", OpenTreeFlags::OPEN_TREE_CLOEXEC).err(),
        ),
        (
            "move_mount",
            move_mount(CWD, "", CWD, "", MoveMountFlags::empty()).err(),
        ),
        ("pidfd_send_signal", pidfd_send_signal(CWD, Signal::CONT).err()),
    ];
    match outcomes
        .into_iter()
        .find(|(_, errno)| *errno == Some(Errno::NOSYS))
    {
        Some((name, _)) => Err(ProbeError::Lacks(Lack::SystemCall(name))),
        None => Ok(()),
    }
}

/// Serves one file for a moment, on a mount that is attached nowhere.
pub fn fuse(privileged: &Privileged) -> Result<Extras, ProbeError> {
    let seen = observe(privileged).map_err(ProbeError::Untried)?;
    if let Some((name, _)) = NEEDED.difference(seen.capabilities).iter_names().next() {
        return Err(ProbeError::Lacks(Lack::Capability(name.into())));
    }
    if seen.lookups < 2 {
        return Err(ProbeError::Lacks(Lack::SecondLookup));
    }
    Ok(Extras {
        can_resend: seen.can_resend,
    })
}

#[derive(Clone, Copy)]
struct Seen {
    capabilities: InitFlags,
    can_resend: bool,
    lookups: u32,
}

fn observe(privileged: &Privileged) -> io::Result<Seen> {
    let made = privileged
        .run_blocking(&[Op::MakeFuse])
        .map_err(io::Error::other)?;
    let [device, mount] = <[OwnedFd; 2]>::try_from(made)
        .map_err(|_| io::Error::other("the executor did not hand over the mount"))?;

    // The caller is a process of its own. One that waits for its own mount could never be killed.
    #[allow(unsafe_code)]
    // SAFETY: the child makes only system calls, and allocates nothing.
    let caller = match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => child,
        ForkResult::Child => {
            drop(device);
            let create = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY;
            let outcome = statat(&mount, FILE, AtFlags::empty())
                .and_then(|_| openat(&mount, FILE, create, Mode::empty()));
            // SAFETY: it runs none of the parent's exit handlers.
            unsafe { libc::_exit(outcome.err().map_or(0, Errno::raw_os_error)) }
        }
    };
    // The session ends when the child, which now has the last use of the mount, exits.
    drop(mount);
    let seen = serve(device);
    let status = waitpid(caller, None);
    let seen = seen?;
    // A call that was cut short, as by a lack of memory, says nothing about the kernel.
    match status {
        _ if seen.lookups > 1 => Ok(seen),
        Ok(WaitStatus::Exited(_, libc::EEXIST)) => Ok(seen),
        Ok(WaitStatus::Exited(_, errno)) => Err(io::Error::from_raw_os_error(errno)),
        status => Err(io::Error::other(format!("its caller ended with {status:?}"))),
    }
}

fn serve(device: OwnedFd) -> io::Result<Seen> {
    let seen = Arc::new(Mutex::new(Seen {
        capabilities: InitFlags::empty(),
        can_resend: false,
        lookups: 0,
    }));
    let kernel = Kernel::new(device.try_clone()?);
    let session = Session::from_fd(
        OneFile(seen.clone()),
        device,
        SessionACL::All,
        fuser::Config::default(),
    )?;
    lock(&seen).can_resend = kernel.resend()?;
    session.run()?;
    Ok(*lock(&seen))
}

struct OneFile(Arc<Mutex<Seen>>);

fn attributes(ino: INodeNo) -> FileAttr {
    let is_root = ino == INodeNo::ROOT;
    FileAttr {
        ino,
        size: 0,
        blocks: 0,
        atime: UNIX_EPOCH,
        mtime: UNIX_EPOCH,
        ctime: UNIX_EPOCH,
        crtime: UNIX_EPOCH,
        kind: if is_root {
            FileType::Directory
        } else {
            FileType::RegularFile
        },
        perm: 0o700,
        nlink: 1,
        uid: rustix::process::geteuid().as_raw(),
        gid: rustix::process::getegid().as_raw(),
        rdev: 0,
        blksize: 4096,
        flags: 0,
    }
}

impl Filesystem for OneFile {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        lock(&self.0).capabilities = config.capabilities();
        Ok(())
    }

    fn lookup(&self, _: &Request, _: INodeNo, _: &OsStr, reply: ReplyEntry) {
        lock(&self.0).lookups += 1;
        reply.entry(&CACHED_FOR, &attributes(INodeNo(2)), Generation(0));
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        reply.attr(&CACHED_FOR, &attributes(ino));
    }
}
