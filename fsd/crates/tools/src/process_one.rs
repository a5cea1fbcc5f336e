//! What a container's first process must do: end on a signal, which the kernel does not do for it, and reap orphans.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use rustix::process::{WaitId, WaitIdOptions, WaitOptions, wait, waitid};
use signal_hook::consts::SIGCHLD;
use signal_hook::iterator::Signals;

use crate::program::{self, ENDING_SIGNALS, Program};

fn is_process_one() -> bool {
    std::process::id() == 1
}

/// For a command that starts no child. All of this ends when it executes a program.
pub(crate) fn stand_in() -> Result<()> {
    if !is_process_one() {
        return Ok(());
    }
    for signal in ENDING_SIGNALS.map(|signal| signal as i32) {
        let always = Arc::new(AtomicBool::new(true));
        signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, always)?;
    }
    let mut deaths = Signals::new([SIGCHLD])?;
    std::thread::Builder::new().spawn(move || {
        for _ in &mut deaths {
            while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        }
    })?;
    Ok(())
}

/// A command that supervises a program assumes that all its descendants belong to that program.
///
/// That is false for process 1, and for a process that inherited children from a shell. In those cases this
/// runs the command again as a child, and only passes signals on and reaps. Otherwise it returns `None`.
pub(crate) fn run_beneath() -> Result<Option<ExitCode>> {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let has_children = waitid(WaitId::All, peek).is_ok();
    if !is_process_one() && !has_children {
        return Ok(None);
    }
    let (sender, signals) = std::sync::mpsc::channel();
    program::catch_signals(sender)?;
    let mut command = own_program();
    command.args(std::env::args_os().skip(1));
    let mut inner = Program::start(&mut command).context("cannot run /proc/self/exe")?;
    loop {
        inner.reap()?;
        if let Some(code) = inner.exit_code() {
            return Ok(Some(code));
        }
        inner.pass_on(&signals.recv()?);
    }
}

/// This very program, even after an upgrade has replaced its file.
pub(crate) fn own_program() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("yarn-sysfs");
    command
}
