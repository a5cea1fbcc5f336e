//! Waits for a process to end, with `pidfd_open` or without it.
//!
//! RHEL 8 lacks that call, and has no other event for the end of a process that is not our child.
//! There `/proc` is polled instead.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, WaitIdStatus, pidfd_open, pidfd_send_signal, waitid,
};

use crate::Process;

const FIRST_PAUSE: Duration = Duration::from_millis(1);

/// One process, whatever becomes of its pid.
pub struct ProcessHandle(Kind);

enum Kind {
    Pidfd(OwnedFd),
    Polled(Process),
}

fn open(pid: Pid) -> io::Result<OwnedFd> {
    match pidfd_open(pid, PidfdFlags::empty()) {
        // The call checks no permission. Old seccomp profiles answer so for every call that they do not know.
        Err(Errno::PERM) => Err(Errno::NOSYS.into()),
        opened => Ok(opened?),
    }
}

fn is_missing(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::Unsupported
}

impl Process {
    /// A pidfd, which becomes readable when the process ends, or `None` if the process has gone.
    ///
    /// Any other failure, such as a lack of descriptors, is an error. RHEL 8 gives [`io::ErrorKind::Unsupported`].
    pub fn open(&self) -> io::Result<Option<OwnedFd>> {
        let Some(pid) = self.raw_pid() else {
            return Ok(None);
        };
        let pidfd = open(pid);
        // Asked after opening: if it is there now, the descriptor is of the same process.
        if self.is_there()? {
            pidfd.map(Some)
        } else {
            Ok(None)
        }
    }

    /// `None` if the process has gone.
    pub fn handle(&self) -> io::Result<Option<ProcessHandle>> {
        let kind = match self.open() {
            Err(error) if is_missing(&error) => Some(Kind::Polled(*self)),
            pidfd => pidfd?.map(Kind::Pidfd),
        };
        Ok(kind.map(ProcessHandle))
    }

    /// Waits for its end, for at most `timeout`.
    pub fn ends_within(&self, timeout: Duration) -> io::Result<bool> {
        self.handle()?
            .map_or(Ok(true), |handle| handle.ends_within(timeout))
    }
}

impl ProcessHandle {
    /// A child keeps its pid until it is collected, so this needs no second look, and only one descriptor.
    pub fn of_child(pid: u32) -> io::Result<Self> {
        let id = Pid::from_raw(pid as i32).ok_or(Errno::SRCH)?;
        Ok(Self(match open(id) {
            Err(error) if is_missing(&error) => Kind::Polled(Process::look_up(pid)?.ok_or(Errno::SRCH)?),
            pidfd => Kind::Pidfd(pidfd?),
        }))
    }

    /// Readable once the process has ended, on a kernel that has such a descriptor.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match &self.0 {
            Kind::Pidfd(pidfd) => Some(pidfd.as_fd()),
            Kind::Polled(_) => None,
        }
    }

    /// Waits for its end, for at most `timeout`.
    pub fn ends_within(&self, timeout: Duration) -> io::Result<bool> {
        match &self.0 {
            Kind::Pidfd(pidfd) => {
                let timeout = Timespec::try_from(timeout).map_err(io::Error::other)?;
                let wait = || poll(&mut [PollFd::new(pidfd, PollFlags::IN)], Some(&timeout));
                Ok(retry_on_intr(wait)? > 0)
            }
            Kind::Polled(process) => {
                let began = Instant::now();
                while !process.has_ended()? {
                    let waited = began.elapsed();
                    if waited >= timeout {
                        return Ok(false);
                    }
                    // The pauses double, so that a quick end is seen quickly and a long wait costs little.
                    std::thread::sleep(waited.max(FIRST_PAUSE).min(timeout - waited));
                }
                Ok(true)
            }
        }
    }

    pub fn kill(&self) -> io::Result<()> {
        match &self.0 {
            Kind::Pidfd(pidfd) => Ok(pidfd_send_signal(pidfd, Signal::KILL)?),
            Kind::Polled(process) => process.signal(Signal::KILL),
        }
    }

    /// Reaps a child. `None` while it runs, and if it has been reaped already.
    pub fn collect(&self) -> Option<WaitIdStatus> {
        let id = match &self.0 {
            Kind::Pidfd(pidfd) => WaitId::PidFd(pidfd.as_fd()),
            Kind::Polled(process) => WaitId::Pid(process.raw_pid()?),
        };
        waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOHANG).ok()?
    }
}
