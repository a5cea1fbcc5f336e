//! Waits for the command, passing it the signals that `run` gets.

use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{WaitOptions, getpgid, getpgrp};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::Method;

use super::args::Job;
use super::child::Child;
use super::logger::Logger;

/// The longest that a hung daemon delays a signal.
const ANNOUNCE_TIMEOUT: Duration = Duration::from_secs(2);

/// From here on signals queue up for [`wait`]. Those of job control still stop `run` itself, as a shell expects.
pub fn hold_signals() -> Result<SignalFd> {
    let mut held = SigSet::all();
    [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU, Signal::SIGPIPE]
        .into_iter()
        .for_each(|signal| held.remove(signal));
    held.thread_block()?;
    Ok(SignalFd::with_flags(
        &held,
        SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK,
    )?)
}

/// Returns the command's exit code.
pub fn wait(
    child: &mut Child,
    signals: &SignalFd,
    mut logger: Option<&mut Logger>,
    dirs: &Dirs,
    job: &Job,
) -> Result<u8> {
    loop {
        if let Some(code) = child.reap(WaitOptions::NOHANG)? {
            logger.into_iter().for_each(Logger::flush);
            return Ok(code);
        }
        logger.iter_mut().for_each(|logger| logger.stand_in());
        let sources = [signals.as_fd()]
            .into_iter()
            .chain(logger.as_ref().and_then(|logger| logger.source()));
        let mut sources: Vec<_> = sources
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
        while let Some(received) = signals.read_signal()? {
            if is_for_the_child(&received, child) {
                forward(received.ssi_signo as i32, child, dirs, job);
            }
        }
    }
}

fn is_for_the_child(received: &siginfo, child: &Child) -> bool {
    let signal = received.ssi_signo as i32;
    // The terminal signals the whole process group, so the child has that one already.
    let typed = received.ssi_code == libc::SI_KERNEL
        && [libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH].contains(&signal);
    let has_it =
        received.ssi_pid == child.process.pid || (typed && getpgid(Some(child.pid())) == Ok(getpgrp()));
    signal != libc::SIGCHLD && !has_it
}

/// The child is not yet reaped, so its pid is still its own.
fn forward(signal: i32, child: &Child, dirs: &Dirs, job: &Job) {
    if job.request.app.is_some() && [libc::SIGTERM, libc::SIGINT].contains(&signal) {
        let client = dirs.client().with_timeout(ANNOUNCE_TIMEOUT);
        // The signal matters more than the members' state.
        let _ = client.call_raw(Method::Put, &format!("/v1/containers/{}/stopping", job.id), b"");
    }
    let pid = Pid::from_raw(child.pid().as_raw_nonzero().get());
    if super::sys::kill(pid, signal) == Err(nix::Error::EPERM) {
        // It runs as another user, whom only the executor can signal.
        dirs.client().signal_container(&job.id, signal).ok();
    }
}
