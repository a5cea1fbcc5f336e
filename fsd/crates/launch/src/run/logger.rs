//! The process that writes the log. It runs under the container's CPU and disk limits, which `run` does not.

use std::io::PipeWriter;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::SigSet;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};

use super::log::Log;
use super::{child, sys};

/// How long a throttled logger may take over the command's last output. The daemon waits a little longer.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(1500);
/// For the write that follows the last read.
const LAST_WRITE: Duration = Duration::from_millis(100);

pub struct Logger {
    /// `None` once it has ended, and `run` copies what is left.
    pid: Option<Pid>,
    log: Option<Log>,
}

impl Logger {
    /// Also returns the end of the pipe that the command writes to.
    pub fn fork((mut log, output): (Log, PipeWriter)) -> Result<(Self, PipeWriter)> {
        if let Some(pid) = sys::fork().context("cannot fork the log's writer")? {
            return Ok((
                Self {
                    pid: Some(pid),
                    log: Some(log),
                },
                output,
            ));
        }
        drop(output);
        // It ends when the pipe does, so that output during a grace period is kept.
        if SigSet::all().thread_block().is_ok() && child::silence().is_ok() {
            while retry_on_intr(|| poll(&mut [PollFd::new(&log.source, PollFlags::IN)], None)).is_ok()
                && log.copy()
            {}
        }
        std::process::exit(0)
    }

    pub fn pid(&self) -> Option<u32> {
        self.pid.map(|pid| pid.as_raw() as u32)
    }

    /// Copies output if the logger has ended: a full pipe would block the command.
    pub fn stand_in(&mut self) {
        if self.has_ended() {
            self.log.take_if(|log| !log.copy());
        }
    }

    /// What to poll before the next [`Self::stand_in`].
    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.log
            .as_ref()
            .filter(|_| self.pid.is_none())
            .map(|log| log.source.as_fd())
    }

    /// Gives the logger time for what the command wrote last, before the clean-up kills it.
    pub fn flush(&mut self) {
        let began = Instant::now();
        let mut last_had_input = began;
        while !self.has_ended() && began.elapsed() < FLUSH_TIMEOUT && last_had_input.elapsed() < LAST_WRITE {
            if self
                .log
                .as_ref()
                .is_some_and(|log| ioctl_fionread(&log.source) != Ok(0))
            {
                last_had_input = Instant::now();
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn has_ended(&mut self) -> bool {
        let Some(pid) = self.pid else { return true };
        if waitpid(pid, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive) {
            return false;
        }
        self.pid = None;
        self.log.iter_mut().for_each(Log::reopen);
        true
    }
}
