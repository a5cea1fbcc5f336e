//! Runs the user's program: in place of this process, or beneath it.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::WaitPidFlag;
use nix::unistd::Pid;
use rustix::process::{WaitOptions, wait};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Cause;
use yarn_sysfs_base::output::warn;

/// Those that end a command of ours while it has no program.
pub(crate) const ENDING_SIGNALS: [Signal; 4] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];
const OTHER_SIGNALS: [Signal; 4] = [
    Signal::SIGCHLD,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGWINCH,
];

/// A signal that this process has got.
pub(crate) struct Received {
    pub signal: Signal,
    /// The terminal signals the whole process group, so the program has that one already.
    is_typed: bool,
}

/// From here on, signals go to `events`. Call it before a child is started.
pub(crate) fn catch_signals<E: From<Received> + Send + 'static>(events: Sender<E>) -> Result<()> {
    let caught = ENDING_SIGNALS.into_iter().chain(OTHER_SIGNALS);
    let mut signals = SignalsInfo::<WithOrigin>::new(caught.map(|signal| signal as i32))?;
    std::thread::Builder::new().spawn(move || {
        for origin in &mut signals {
            let signal = Signal::try_from(origin.signal).expect("it is one of those above");
            let is_typed = origin.cause == Cause::Kernel && signal != Signal::SIGHUP;
            if events.send(Received { signal, is_typed }.into()).is_err() {
                return;
            }
        }
    })?;
    Ok(())
}

pub(crate) fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Returns only on failure.
pub(crate) fn exec(command: &mut Command) -> ExitCode {
    let error = command.exec();
    not_started(command, &error)
}

/// Says what happens to the program. Standard error may be closed, and that stops no command.
pub(crate) fn log(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "yarn-sysfs: {message}");
}

/// Says why, and gives a shell's exit code.
pub(crate) fn not_started(command: &Command, error: &io::Error) -> ExitCode {
    log(format!("cannot execute {:?}: {error}", command.get_program()));
    ExitCode::from(if error.kind() == ErrorKind::NotFound {
        127
    } else {
        126
    })
}

/// A process that has ended is no error, and a refusal is no reason to abandon the program.
pub(crate) fn send(pid: u32, signal: Signal) {
    match kill(Pid::from_raw(pid as i32), signal) {
        Ok(()) | Err(Errno::ESRCH) => {}
        Err(error) => warn(format!("cannot send {signal} to process {pid}: {error}")),
    }
}

/// Runs a check in a process group of its own. Past `timeout` the group is killed, and the result is `None`.
pub(crate) fn run_check(command: &mut Command, timeout: Duration) -> io::Result<Option<ExitStatus>> {
    let mut check = command.process_group(0).spawn()?;
    let began = Instant::now();
    while began.elapsed() < timeout {
        if let Some(status) = check.try_wait()? {
            return Ok(Some(status));
        }
        let pause = Duration::from_millis(2) + began.elapsed() / 4;
        std::thread::sleep(pause.min(Duration::from_millis(250)));
    }
    killpg(Pid::from_raw(check.id() as i32), Signal::SIGKILL)?;
    check.wait().map(|_| None)
}

/// A child of the main thread, which is the thread that the kernel gives orphans to.
pub(crate) struct Program {
    pid: u32,
    exit_code: Option<u8>,
}

impl Program {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        Ok(Self {
            pid: command.spawn()?.id(),
            exit_code: None,
        })
    }

    /// `None` once it has been reaped, since the pid may then be another's.
    pub fn pid(&self) -> Option<u32> {
        self.exit_code.is_none().then_some(self.pid)
    }

    /// As a shell gives it.
    pub fn exit_code(&self) -> Option<ExitCode> {
        self.exit_code.map(ExitCode::from)
    }

    pub fn pass_on(&self, received: &Received) {
        if let Some(pid) = self.pid()
            && !received.is_typed
            && received.signal != Signal::SIGCHLD
        {
            send(pid, received.signal);
        }
    }

    /// Collects the program and any orphans that have ended. Returns whether some still run.
    pub fn reap(&mut self) -> io::Result<bool> {
        reap(|pid, code| {
            if self.pid() == Some(pid) {
                self.exit_code = Some(code);
            }
        })
    }
}

/// Gives `ended` the pid and exit code of each child of this thread that has ended. Returns whether some still run.
pub(crate) fn reap(mut ended: impl FnMut(u32, u8)) -> io::Result<bool> {
    // Other threads run checks, and wait for those themselves.
    let own_thread = WaitOptions::from_bits_retain(WaitPidFlag::__WNOTHREAD.bits() as u32);
    loop {
        match wait(WaitOptions::NOHANG | own_thread) {
            Ok(Some((pid, status))) => {
                let killed = 128 + status.terminating_signal().unwrap_or(0);
                ended(
                    pid.as_raw_pid() as u32,
                    status.exit_status().unwrap_or(killed) as u8,
                );
            }
            Ok(None) => return Ok(true),
            Err(rustix::io::Errno::CHILD) => return Ok(false),
            Err(error) => return Err(error.into()),
        }
    }
}
