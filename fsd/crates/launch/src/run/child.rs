//! The process that becomes the command. Until it is sent a batch, it does nothing.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::process::{Pid, Signal, WaitOptions, waitpid};
use yarn_sysfs_executor::{self as executor, Authority, Error, Op, Process};

use super::exit_code::NOT_STARTED;
use super::runner::Runner;
use super::sys;

pub struct Child {
    pub process: Process,
    /// The pipe that names the runner, and the socket for the batch.
    waiting: Option<(PipeWriter, UnixStream)>,
    reaped: bool,
}

impl Child {
    /// `outer_ids` are the user and group that the child had before `run` entered a user namespace.
    pub fn fork(output: Option<PipeWriter>, detached: bool, outer_ids: Option<(u32, u32)>) -> Result<Self> {
        let ((orders, order), (ours, theirs)) = (io::pipe()?, UnixStream::pair()?);
        let Some(pid) = sys::fork().context("cannot fork")? else {
            drop((order, ours));
            let prepared = redirect(output, detached).and_then(|()| {
                outer_ids.map_or(Ok(()), |(uid, gid)| {
                    executor::enter_user_namespace(uid, gid).map_err(io::Error::other)
                })
            });
            await_batch(orders, theirs, prepared);
            std::process::exit(NOT_STARTED.into());
        };
        Ok(Self {
            process: Process::look_up(pid.as_raw().try_into()?)?
                .context("/proc does not show the container's process")?,
            waiting: Some((order, ours)),
            reaped: false,
        })
    }

    /// Returns once the command has been executed.
    pub fn launch(&mut self, runner: &Runner, ops: &[Op], timeout: Duration) -> Result<()> {
        let (order, socket) = self.waiting.take().context("the child was already launched")?;
        // Mounting the view asks the daemon's filesystem for names.
        socket.set_read_timeout(Some(timeout))?;
        serde_json::to_writer(order, runner).context("the container's process ended before it started")?;
        Ok(executor::request(&socket, ops).map(drop)?)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.pid as i32).expect("fork gives a pid above 0")
    }

    /// The exit code as a shell gives it, if the child has ended.
    pub fn reap(&mut self, options: WaitOptions) -> io::Result<Option<u8>> {
        let Some((_, status)) = rustix::io::retry_on_intr(|| waitpid(Some(self.pid()), options))? else {
            return Ok(None);
        };
        self.reaped = true;
        Ok(status
            .exit_status()
            .or(status.terminating_signal().map(|signal| 128 + signal))
            .map(|code| code as u8))
    }

    /// Kills a child that waits for a hung daemon. If it has become root's, the daemon kills it after `run` exits.
    pub fn kill(&mut self) {
        self.waiting = None;
        let _ = self.process.signal(Signal::KILL);
    }

    /// Ends a child that was never launched or failed to launch: it leaves when its channels close.
    pub fn abandon(&mut self) {
        self.waiting = None;
        if !self.reaped {
            self.reap(WaitOptions::empty()).ok();
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.waiting.is_some() {
            self.abandon();
        }
    }
}

/// Returns only if the command was not executed.
fn await_batch(orders: PipeReader, socket: UnixStream, prepared: io::Result<()>) {
    let Ok(runner) = serde_json::from_reader(orders) else {
        return;
    };
    let authority = match (prepared, runner) {
        (Err(error), _) => Err(Error::Setup(format!(
            "cannot prepare the container's process: {error}"
        ))),
        (Ok(()), Runner::Itself) => Ok(Authority::own()),
        (Ok(()), Runner::OnBehalfOf(daemon)) => Authority::on_behalf_of(&daemon),
        (Ok(()), Runner::Executor(program)) => {
            let error = socket
                .try_clone()
                .map_or_else(|error| error, |copy| executor::command(&program, copy).exec());
            Err(Error::Setup(format!("cannot run {}: {error}", program.display())))
        }
    };
    executor::serve(&socket, authority);
}

fn redirect(output: Option<PipeWriter>, detached: bool) -> io::Result<()> {
    if detached {
        silence()?;
    }
    if let Some(output) = output {
        dup2_stdout(output.as_fd())?;
        dup2_stderr(output.as_fd())?;
    }
    Ok(())
}

/// Lets go of the caller's terminal or pipes.
pub fn silence() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null)?;
    dup2_stdout(&null)?;
    Ok(dup2_stderr(&null)?)
}
