//! The FUSE connection, which outlives every server that reads from it.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use fuser::{Filesystem, KernelConfig, Request, Session, SessionACL};
use rustix::io::Errno;
use yarn_sysfs_executor::Op;
use yarn_sysfs_executor::privileged::Privileged;

use crate::inode::Ino;

const NOTIFY_INVAL_INODE: i32 = 2;
const NOTIFY_RESEND: i32 = 7;
const ATTRIBUTES_ONLY: i64 = -1;
const OPCODE_INIT: u32 = 26;
const LONGEST_REQUEST_TIMEOUT: Duration = Duration::from_secs(u16::MAX as u64);

/// Answers the kernel's one `FUSE_INIT`. The supervisor does it, so that every server resumes alike.
pub fn initialize(device: &OwnedFd) -> io::Result<()> {
    struct Handshake;

    impl Filesystem for Handshake {
        fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
            // Without it, one reader stopped in a lookup would block all others in that directory.
            config
                .add_capabilities(fuser::InitFlags::FUSE_PARALLEL_DIROPS)
                .ok();
            // Otherwise `fs.fuse.default_request_timeout` would end the mount during a long restart.
            // A kernel that refuses it has no timeouts.
            config.set_request_timeout(LONGEST_REQUEST_TIMEOUT).ok();
            Ok(())
        }
    }

    Session::from_fd(
        Handshake,
        device.try_clone()?,
        SessionACL::All,
        fuser::Config::default(),
    )
    .map(drop)
}

/// Opens `/dev/fuse`, through the executor if this user may not.
pub fn open_device(privileged: &Privileged) -> io::Result<File> {
    match File::options().read(true).write(true).open("/dev/fuse") {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && privileged.executor.is_some() => {
            let mut opened = privileged
                .run_blocking(&[Op::OpenFuse])
                .map_err(io::Error::other)?;
            opened.pop().map(File::from).ok_or(error)
        }
        opened => opened,
    }
}

/// Starts a session on `requests`, a descriptor of a connection that has had its handshake.
pub fn resume<F: Filesystem>(filesystem: F, requests: &File) -> io::Result<Session<F>> {
    // fuser insists on a handshake. It gets one from a socket, which is then swapped for the device.
    let (kernel_end, session_end) = UnixDatagram::pair()?;
    let mut init = [0u32; 26];
    let (length, request_id, major, minor) = (size_of_val(&init) as u32, 1, 7, 33);
    init[..3].copy_from_slice(&[length, OPCODE_INIT, request_id]);
    init[10..12].copy_from_slice(&[major, minor]);
    kernel_end.send(init.map(u32::to_ne_bytes).as_flattened())?;
    let session = Session::from_fd(
        filesystem,
        session_end.into(),
        SessionACL::All,
        fuser::Config::default(),
    )?;
    sys::replace(session.as_fd(), requests.as_fd())?;
    Ok(session)
}

/// The kernel's cache of the mount's inodes.
pub trait KernelCache: Send + Sync {
    /// Whether the kernel still has this inode, for an open file, a watch, a mount or its cache.
    /// It is true if that cannot be found out.
    fn holds(&self, ino: Ino) -> bool;

    fn forget_content(&self, ino: Ino) -> io::Result<()>;

    fn forget_attributes(&self, ino: Ino) -> io::Result<()>;
}

/// Sends the kernel notices. Never call it from the thread that answers requests: the kernel can wait for an
/// answer while it handles a notice.
///
/// It never invalidates a name, because that waits for the directory's lock. The lock's holder may itself be
/// waiting for this server. A killed server would then hang, and never close its clone of the device.
pub struct Kernel(File);

impl Kernel {
    pub fn new(device: OwnedFd) -> Self {
        Self(device.into())
    }

    /// Takes over from the server before, and returns the descriptor to read requests from.
    ///
    /// With `resend` (Linux 6.9), requests that it left unanswered come again. Without, each server
    /// reads from its own clone of the device, whose closing aborts them.
    pub fn take_over(&self, resend: bool, privileged: &Privileged) -> io::Result<File> {
        if resend && self.resend()? {
            return self.0.try_clone();
        }
        let clone = open_device(privileged)?;
        sys::attach(clone.as_fd(), self.0.as_raw_fd() as u32)?;
        Ok(clone)
    }

    /// Asks for the unanswered requests again, and returns whether the kernel can do that.
    pub fn resend(&self) -> io::Result<bool> {
        match self.notify(NOTIFY_RESEND, &[]) {
            Ok(()) => Ok(true),
            Err(Errno::INVAL) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Returns whether the kernel had the inode.
    fn invalidate(&self, ino: Ino, from_offset: i64) -> io::Result<bool> {
        let body = [ino.to_ne_bytes(), from_offset.to_ne_bytes(), [0; 8]];
        match self.notify(NOTIFY_INVAL_INODE, body.as_flattened()) {
            Ok(()) => Ok(true),
            Err(Errno::NOENT) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }

    /// fuser's notifier lacks resend, and hides the `ENOENT` that tells of an inode that the kernel has dropped.
    fn notify(&self, code: i32, body: &[u8]) -> Result<(), Errno> {
        let length = 16 + body.len() as u32;
        let message = [&length.to_ne_bytes()[..], &code.to_ne_bytes(), &[0; 8], body].concat();
        rustix::io::write(&self.0, &message).map(drop)
    }
}

impl KernelCache for Kernel {
    fn holds(&self, ino: Ino) -> bool {
        self.invalidate(ino, ATTRIBUTES_ONLY).unwrap_or(true)
    }

    fn forget_content(&self, ino: Ino) -> io::Result<()> {
        self.invalidate(ino, 0).map(drop)
    }

    fn forget_attributes(&self, ino: Ino) -> io::Result<()> {
        self.invalidate(ino, ATTRIBUTES_ONLY).map(drop)
    }
}

#[allow(unsafe_code)]
mod sys {
    use std::io;
    use std::os::fd::{AsRawFd, BorrowedFd};

    nix::ioctl_read!(fuse_dev_ioc_clone, 229, 0, u32);

    pub fn attach(clone: BorrowedFd<'_>, mut original: u32) -> io::Result<()> {
        // SAFETY: the kernel reads one u32 through the pointer, which is live for the call.
        unsafe { fuse_dev_ioc_clone(clone.as_raw_fd(), &raw mut original) }?;
        Ok(())
    }

    pub fn replace(target: BorrowedFd<'_>, source: BorrowedFd<'_>) -> io::Result<()> {
        // SAFETY: `target` is open before and after, so its owner still closes it exactly once.
        nix::errno::Errno::result(unsafe {
            libc::dup3(source.as_raw_fd(), target.as_raw_fd(), libc::O_CLOEXEC)
        })?;
        Ok(())
    }
}
