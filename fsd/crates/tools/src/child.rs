//! Runs the user's program: in place of this process, or beneath it with signals passed on.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command, ExitCode};
use std::sync::mpsc::Sender;

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Cause;

pub(crate) struct Child(process::Child);

/// A signal that this process has got.
pub(crate) struct Received {
    pub signal: Signal,
    /// The terminal signals the whole process group, so the program has that one already.
    pub is_typed: bool,
}

fn command<'a>(words: &[OsString], variables: impl IntoIterator<Item = (&'a str, String)>) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(variables);
    command
}

/// Returns only on failure.
pub(crate) fn exec<'a>(
    words: &[OsString],
    variables: impl IntoIterator<Item = (&'a str, String)>,
) -> ExitCode {
    not_started(words, &command(words, variables).exec())
}

/// Says why, and gives a shell's exit code.
pub(crate) fn not_started(words: &[OsString], error: &io::Error) -> ExitCode {
    let _ = writeln!(io::stderr(), "yarn-sysfs: cannot execute {:?}: {error}", words[0]);
    ExitCode::from(if error.kind() == ErrorKind::NotFound {
        127
    } else {
        126
    })
}

/// From here on, signals go to `events`. Call it before a child is started.
pub(crate) fn catch_signals<E: From<Received> + Send + 'static>(events: Sender<E>) -> Result<()> {
    let caught = [
        SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH,
    ];
    let mut signals = SignalsInfo::<WithOrigin>::new(caught)?;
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

impl Child {
    pub fn spawn<'a>(
        words: &[OsString],
        variables: impl IntoIterator<Item = (&'a str, String)>,
    ) -> io::Result<Self> {
        command(words, variables).spawn().map(Self)
    }

    /// Until [`Self::exit_code`] has given one, the pid is still the child's.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.0.id() as i32), signal)?)
    }

    pub fn pass_on(&self, received: &Received) -> Result<()> {
        if received.is_typed || received.signal == Signal::SIGCHLD {
            Ok(())
        } else {
            self.signal(received.signal)
        }
    }

    /// As a shell gives it, if the child has ended.
    pub fn exit_code(&mut self) -> Result<Option<ExitCode>> {
        let code = self
            .0
            .try_wait()?
            .map(|status| status.code().unwrap_or(128 + status.signal().unwrap_or(0)));
        Ok(code.map(|code| ExitCode::from(code as u8)))
    }
}
