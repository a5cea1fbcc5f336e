//! Watches, kills and collects one child, also on a kernel that has no `pidfd_open`, such as RHEL 8's.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, WaitIdStatus, pidfd_open, pidfd_send_signal, waitid,
};
use yarn_sysfs_executor::Process;

use crate::poll::is_readable;

pub enum ChildHandle {
    Pidfd(OwnedFd),
    /// Only the end of the child's channel wakes the supervisor.
    Polled(Pid, Process),
}

impl ChildHandle {
    pub fn open(pid: u32) -> Result<Self> {
        let id = Pid::from_raw(pid as i32).context("bad process id")?;
        Ok(match pidfd_open(id, PidfdFlags::empty()) {
            Err(Errno::NOSYS) => Self::Polled(id, Process::look_up(pid)?.context("it has ended")?),
            pidfd => Self::Pidfd(pidfd?),
        })
    }

    /// Readable once the child has ended.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Pidfd(pidfd) => Some(pidfd.as_fd()),
            Self::Polled(..) => None,
        }
    }

    pub fn ends_within(&self, timeout: Duration) -> bool {
        let process = match self {
            Self::Pidfd(pidfd) => return is_readable(&[pidfd.as_fd()], timeout),
            Self::Polled(_, process) => process,
        };
        let began = Instant::now();
        while !matches!(process.has_ended(), Ok(true)) {
            if began.elapsed() >= timeout {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }

    pub fn kill(&self) {
        match self {
            Self::Pidfd(pidfd) => drop(pidfd_send_signal(pidfd, Signal::KILL)),
            Self::Polled(_, process) => drop(process.signal(Signal::KILL)),
        }
    }

    /// `None` while it runs.
    pub fn collect(&self) -> Option<WaitIdStatus> {
        let id = match self {
            Self::Pidfd(pidfd) => WaitId::PidFd(pidfd.as_fd()),
            Self::Polled(id, _) => WaitId::Pid(*id),
        };
        waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOHANG).ok()?
    }
}
