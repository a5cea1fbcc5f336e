//! One child process, from the supervisor's side.

use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use yarn_sysfs_client::wire::ProcessInfo;
use yarn_sysfs_executor::ProcessHandle;

use crate::channel::{Command, ControlChannel, Report};
use crate::persistent_fds::PersistentFds;
use crate::poll::{RETRY_DELAY, is_readable};
use crate::role::Role;
use crate::settings::Sources;
use crate::systemd;

/// Set for a supervisor that takes over from the one before it, in the same process.
pub const HANDOVER_VARIABLE: &str = "YARN_SYSFS_HANDOVER";
/// Pings are counted, and not seconds, so that a paused machine kills nothing when it wakes.
const PINGS_BEFORE_KILL: u32 = 3;
/// The limit for a start that stays busy and never gets ready. Loading the largest state takes far less.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(600);
/// A killed process can be stuck in the kernel, waiting for the very server that will replace it.
const REAP_TIMEOUT: Duration = Duration::from_secs(1);

/// A binary and its settings. The binary is held open, so replacing its file changes nothing.
pub struct Program<S> {
    pub binary: OwnedFd,
    pub sources: S,
}

impl<S> Program<S> {
    pub fn command(&self) -> process::Command {
        let mut command = process::Command::new(format!("/proc/self/fd/{}", self.binary.as_raw_fd()));
        command.arg0("yarn-sysfs");
        command
    }
}

pub struct Child {
    pub role: Role,
    pub pid: u32,
    pub channel: ControlChannel,
    handle: ProcessHandle,
    started_at: Instant,
    /// When it last said that its start is making progress.
    pub progressed_at: Instant,
    pub ready_at: Option<Instant>,
    pub is_retiring: bool,
    unanswered_pings: u32,
    failure: Option<String>,
}

/// How a child ended.
pub struct Exit {
    pub is_success: bool,
    pub was_killed: bool,
    pub cause: String,
}

impl Child {
    pub fn spawn(role: Role, program: &Program<impl Sources>, fds: &PersistentFds) -> Result<Self> {
        Self::try_spawn(role, program, fds).with_context(|| format!("cannot start the {}", role.name()))
    }

    fn try_spawn(role: Role, program: &Program<impl Sources>, fds: &PersistentFds) -> Result<Self> {
        let (channel, childs_end) = ControlChannel::pair()?;
        channel.send_with_fds(&program.sources, &fds.named(role.needs()))?;
        let mut command = program.command();
        // In a group of its own, a Ctrl-C reaches it only as the supervisor's command.
        command
            .args(["internal", role.name()])
            .stdin(childs_end)
            .process_group(0)
            .env_remove(HANDOVER_VARIABLE);
        for variable in systemd::VARIABLES {
            command.env_remove(variable);
        }
        let mut process = command.spawn()?;
        // This frees a descriptor for the pidfd.
        drop(command);
        let child = Self::adopt(role, process.id(), channel);
        if child.is_err() {
            process.kill()?;
        }
        child
    }

    pub fn adopt(role: Role, pid: u32, channel: ControlChannel) -> Result<Self> {
        Ok(Self {
            role,
            pid,
            channel,
            handle: ProcessHandle::of_child(pid)?,
            started_at: Instant::now(),
            progressed_at: Instant::now(),
            ready_at: None,
            is_retiring: false,
            unanswered_pings: 0,
            failure: None,
        })
    }

    /// Readable when [`Child::read_reports`] has news.
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        let channel = self.channel.as_fd();
        [channel, self.handle.descriptor().unwrap_or(channel)]
    }

    /// Takes in its reports without blocking. Returns false if it has ended, or is ending.
    pub fn read_reports(&mut self) -> bool {
        loop {
            match self.channel.try_receive() {
                Ok(Some(Report::Ready { .. })) => self.ready_at = Some(Instant::now()),
                Ok(Some(Report::Alive)) => self.unanswered_pings = 0,
                Ok(Some(Report::Recovering)) => self.progressed_at = Instant::now(),
                Ok(Some(Report::Retiring)) => self.is_retiring = true,
                Ok(Some(Report::Failed { error })) => self.failure = Some(error),
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return false,
                // The supervisor's own shortage says nothing about the child.
                Err(error) => {
                    tracing::warn!(process = self.role.name(), %error, "cannot hear a process; trying again");
                    self.unanswered_pings = 0;
                    std::thread::sleep(RETRY_DELAY);
                    break;
                }
            }
        }
        !self.ends_within(Duration::ZERO)
    }

    /// The supervisor's own shortage says nothing about the child.
    fn ends_within(&self, timeout: Duration) -> bool {
        match self.handle.descriptor() {
            Some(descriptor) => is_readable(&[descriptor], timeout),
            None => self.handle.ends_within(timeout).unwrap_or(false),
        }
    }

    pub fn ping(&mut self, processes: Vec<ProcessInfo>) {
        match self.channel.send(&Command::Ping { processes }) {
            // A ping that the supervisor had no memory to send says nothing about the child.
            Err(error) if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::BrokenPipe) => {
                tracing::warn!(process = self.role.name(), %error, "cannot ping a process");
                self.unanswered_pings = 0;
            }
            _ => {}
        }
    }

    /// Call it once in each ping interval. An answer sets the count back.
    pub fn count_ping_interval(&mut self) {
        self.read_reports();
        self.unanswered_pings += 1;
    }

    pub fn is_hung(&self) -> bool {
        self.unanswered_pings > PINGS_BEFORE_KILL
            || (self.ready_at.is_none() && self.started_at.elapsed() > RECOVERY_TIMEOUT)
    }

    /// Waits while it lives and `is_done` is false, and returns whether it lives.
    pub fn wait(&mut self, timeout: Duration, is_done: impl Fn(&Self) -> bool) -> bool {
        let deadline = Instant::now() + timeout;
        while self.read_reports() {
            let left = deadline.saturating_duration_since(Instant::now());
            if is_done(self) || left.is_zero() || !is_readable(&self.descriptors(), left) {
                return true;
            }
        }
        false
    }

    /// Kills it if need be, and collects its status.
    pub fn finish(mut self) -> Exit {
        // A child that has closed its channel is exiting. Wait a moment for its own exit status before killing it.
        if self.read_reports() || !self.ends_within(Duration::from_millis(100)) {
            self.handle.kill().ok();
            self.ends_within(REAP_TIMEOUT);
        }
        // There is no status while it is stuck in the kernel. It then counts as killed.
        let status = self.handle.collect();
        let code = status.and_then(|status| status.exit_status());
        let signal = status
            .and_then(|status| status.terminating_signal())
            .unwrap_or(libc::SIGKILL);
        let cause = code.map_or_else(|| format!("signal {signal}"), |code| format!("exit code {code}"));
        Exit {
            is_success: code == Some(0),
            was_killed: code.is_none() && [libc::SIGKILL, libc::SIGTERM].contains(&signal),
            cause: self.failure.unwrap_or(cause),
        }
    }
}
