//! Stops a program by the steps of [`term_targets`], as `container stop` does.

use std::io;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use yarn_sysfs_base::output::warn;
use yarn_sysfs_base::term_targets::{self, Process, Targets};

use crate::program::{Program, send};

pub(super) struct Stop {
    began: Instant,
    grace: Duration,
    /// Each process gets TERM once.
    terminated: Vec<Process>,
    blocking_traps: Vec<Process>,
    has_warned: bool,
}

impl Stop {
    pub fn begin(program: &Program, grace: Duration) -> Self {
        let mut stop = Self {
            began: Instant::now(),
            grace,
            terminated: Vec::new(),
            blocking_traps: Vec::new(),
            has_warned: false,
        };
        let Some(pid) = program.pid() else { return stop };
        match find(pid).and_then(term_targets::through_shells) {
            Ok(Targets { now, if_they_stay }) => {
                stop.terminate(now);
                stop.blocking_traps = if_they_stay;
            }
            Err(error) => {
                stop.warn_once(&error);
                send(pid, Signal::SIGTERM);
            }
        }
        stop
    }

    pub fn advance(&mut self, program: &Program) {
        if let Err(error) = self.try_to_advance(program) {
            self.warn_once(&error);
        }
    }

    fn try_to_advance(&mut self, program: &Program) -> io::Result<()> {
        if self.began.elapsed() >= self.grace {
            if let Some(pid) = program.pid() {
                warn(format!(
                    "process {pid} has not ended {} s after TERM; killing it",
                    self.grace.as_secs()
                ));
                send(pid, Signal::SIGKILL);
            }
            // Their children come to us in turn.
            for child in own_children()? {
                send(child.pid, Signal::SIGKILL);
            }
            return Ok(());
        }
        if self.began.elapsed() >= term_targets::trap_delay(self.grace) {
            let jobs = std::mem::take(&mut self.blocking_traps);
            self.terminate(term_targets::through_all_shells(jobs)?);
        }
        if program.pid().is_none() {
            let mut orphans = own_children()?;
            orphans.retain(|orphan| !self.terminated.contains(orphan));
            self.terminate(term_targets::through_all_shells(orphans)?);
        }
        Ok(())
    }

    fn terminate(&mut self, targets: Vec<Process>) {
        for process in targets {
            if !self.terminated.contains(&process) {
                self.terminated.push(process);
                send(process.pid, Signal::SIGTERM);
            }
        }
    }

    fn warn_once(&mut self, error: &io::Error) {
        if !std::mem::replace(&mut self.has_warned, true) {
            warn(format!("cannot find the program's processes: {error}"));
        }
    }
}

pub(super) fn find(pid: u32) -> io::Result<Process> {
    Process::look_up(pid)?.ok_or_else(|| io::Error::other(format!("/proc does not show process {pid}")))
}

fn own_children() -> io::Result<Vec<Process>> {
    find(std::process::id())?.children()
}
