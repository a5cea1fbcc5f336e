//! Sends `--signal` to the processes that are listening for it.
//!
//! HUP or USR1 kills a process that has no handler: a shell in front of the server, or a server that is still starting.

use std::io;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use yarn_sysfs_base::output::warn;
use yarn_sysfs_base::term_targets::{Process, is_shell, unless_gone};

use super::stop::find;
use crate::program::{log, send};

/// After this long with no listener, the user is told.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Reload {
    signal: Signal,
    warning_due: Option<Instant>,
    /// A process blocks every signal for a moment when it forks, so a listener must be seen twice.
    seen: Vec<Process>,
}

impl Reload {
    pub fn new(signal: Signal) -> Self {
        Self {
            signal,
            warning_due: Some(Instant::now() + PATIENCE),
            seen: Vec::new(),
        }
    }

    /// Returns whether it has been sent. `pid` is the program, which the log calls `name`.
    pub fn try_to_send(&mut self, pid: u32, name: &str) -> bool {
        let signal = self.signal;
        let mut targets = Vec::new();
        let cause = match self.find_listeners(pid) {
            // Whoever asks for one of these means the program to end, or to stop.
            _ if matches!(signal, Signal::SIGTERM | Signal::SIGKILL | Signal::SIGSTOP) => {
                targets.push(pid);
                String::new()
            }
            Ok(listeners) => {
                targets.extend(listeners.iter().map(|listener| listener.pid));
                format!("{name} has no handler for {signal}")
            }
            Err(error) => format!("cannot tell whether {name} handles {signal}: {error}"),
        };
        if targets.is_empty() {
            if self.warning_due.take_if(|due| *due <= Instant::now()).is_some() {
                warn(format!(
                    "{cause}; the signal waits until it does. Without --signal, it is restarted"
                ));
            }
            return false;
        }
        log(format!("sending {signal} to {name}"));
        targets.into_iter().for_each(|pid| send(pid, signal));
        true
    }

    fn find_listeners(&mut self, pid: u32) -> io::Result<Vec<Process>> {
        let earlier = std::mem::replace(&mut self.seen, listeners(find(pid)?, self.signal as i32)?);
        Ok(self
            .seen
            .iter()
            .copied()
            .filter(|it| earlier.contains(it))
            .collect())
    }
}

/// `process` if it listens, or else, if it is a shell, the listeners that it runs.
fn listeners(process: Process, signal: i32) -> io::Result<Vec<Process>> {
    if !is_shell(process)? {
        let listens = process.catches(signal)? || process.blocks(signal)? || is_in_sigwait(process);
        return Ok(Vec::from_iter(listens.then_some(process)));
    }
    let catches = process.catches(signal)?;
    // For the sake of an EXIT trap, bash catches every deadly signal, and then dies of it.
    let may_die = process.catches(Signal::SIGVTALRM as i32)?;
    let mut below = Vec::new();
    if !catches || may_die {
        for child in process.children()? {
            below.extend(unless_gone(listeners(child, signal))?.unwrap_or_default());
        }
    }
    Ok(if catches && below.is_empty() {
        vec![process]
    } else {
        below
    })
}

/// A process in `sigwait`, such as tini, handles signals although `/proc` shows them as neither caught nor blocked.
fn is_in_sigwait(process: Process) -> bool {
    std::fs::read_to_string(format!("/proc/{}/wchan", process.pid))
        .is_ok_and(|call| call.contains("sigtimedwait"))
}
