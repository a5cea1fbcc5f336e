//! Stays as a program's parent: passes signals on, and stops, restarts or signals it.

mod reload;
mod stop;

use std::process::{Command, ExitCode};
use std::str::FromStr;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use reload::Reload;
use stop::Stop;
use yarn_sysfs_base::output::warn;

use crate::program::{self, ENDING_SIGNALS, Program, Received, log};

/// For a program to end at a restart, before it is killed.
const RESTART_GRACE: Duration = Duration::from_secs(30);
/// How often a stop or a reload that is under way looks at the processes.
const POLL: Duration = Duration::from_millis(20);

pub(crate) enum Event {
    Signal(Received),
    /// The program's file is there, or has changed.
    Rendered,
    /// No rendering will follow.
    Finished(Result<()>),
}

impl From<Received> for Event {
    fn from(received: Received) -> Self {
        Self::Signal(received)
    }
}

/// What a changed file means for the program.
#[derive(Clone, Copy)]
pub(crate) enum Reaction {
    Restart,
    Signal(Signal),
    Nothing,
}

impl FromStr for Reaction {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim().to_ascii_uppercase();
        let signal = match name.parse::<i32>() {
            _ if name == "NONE" => return Ok(Self::Nothing),
            Ok(number) => Signal::try_from(number),
            Err(_) => format!("SIG{}", name.trim_start_matches("SIG")).parse(),
        };
        signal
            .map(Self::Signal)
            .map_err(|_| "write a signal such as HUP, or none")
    }
}

/// It runs on the main thread, and takes each child of that thread for a part of the program.
pub(crate) struct Supervisor {
    sender: Sender<Event>,
    events: Receiver<Event>,
    /// The signals that end the command while it has no program. Under `nohup`, HUP is not among them.
    ending_signals: Vec<Signal>,
}

impl Supervisor {
    pub fn new() -> Result<Self> {
        // What the program leaves behind comes to us, and so can be stopped with it.
        nix::sys::prctl::set_child_subreaper(true).context("cannot adopt the program's orphans")?;
        let is_ignored = |signal| stop::find(std::process::id()).and_then(|own| own.ignores(signal as i32));
        let mut ending_signals = Vec::from(ENDING_SIGNALS);
        ending_signals.retain(|signal| !is_ignored(*signal).unwrap_or(false) || *signal == Signal::SIGTERM);
        let (sender, events) = mpsc::channel();
        program::catch_signals(sender.clone())?;
        Ok(Self {
            sender,
            events,
            ending_signals,
        })
    }

    pub fn events(&self) -> Sender<Event> {
        self.sender.clone()
    }

    /// Waits with no program. Gives the command's exit code, or `None` when it is time to start the program.
    pub fn idle(&self, has_program: bool) -> Result<Option<ExitCode>> {
        loop {
            match self.events.recv()? {
                Event::Signal(Received { signal, .. }) if self.ending_signals.contains(&signal) => {
                    return Ok(Some(ExitCode::from(128 + signal as u8)));
                }
                Event::Rendered if has_program => return Ok(None),
                Event::Finished(outcome) => return outcome.map(|()| Some(ExitCode::SUCCESS)),
                Event::Signal(_) | Event::Rendered => program::reap(|_, _| {}).map(drop)?,
            }
        }
    }

    /// Runs the program until it ends other than for a restart, and gives its exit code.
    pub fn run(&self, command: &mut Command, reaction: Reaction) -> Result<ExitCode> {
        loop {
            let mut run = match Program::start(command) {
                Ok(program) => Run::new(program, command),
                Err(error) => return Ok(program::not_started(command, &error)),
            };
            let code = loop {
                if let Some(code) = run.advance()? {
                    break code;
                }
                match self.events.recv_timeout(run.pause()) {
                    Ok(Event::Signal(received)) => run.on_signal(&received),
                    Ok(Event::Rendered) => run.on_change(reaction),
                    Ok(Event::Finished(Ok(()))) => {
                        warn("the application was removed; the last rendering stays")
                    }
                    Ok(Event::Finished(Err(error))) => warn(format!("{error:#}; no rendering will follow")),
                    Err(_timed_out) => {}
                }
            };
            if run.stop.is_none() || run.is_last {
                return Ok(code);
            }
        }
    }
}

/// One life of the program.
struct Run {
    program: Program,
    name: String,
    stop: Option<Stop>,
    reload: Option<Reload>,
    /// A program that was asked to end must not come back.
    is_last: bool,
}

impl Run {
    fn new(program: Program, command: &Command) -> Self {
        Self {
            program,
            name: command.get_program().to_string_lossy().into_owned(),
            stop: None,
            reload: None,
            is_last: false,
        }
    }

    /// Gives the exit code once the run is over. After a stop, that is when all of its processes have ended.
    fn advance(&mut self) -> Result<Option<ExitCode>> {
        let has_processes = self.program.reap()?;
        if let Some(stop) = self.stop.as_mut().filter(|_| has_processes) {
            stop.advance(&self.program);
            return Ok(None);
        }
        if let Some(pid) = self.program.pid() {
            self.reload.take_if(|reload| reload.try_to_send(pid, &self.name));
        }
        Ok(self.program.exit_code())
    }

    fn pause(&self) -> Duration {
        if self.stop.is_some() || self.reload.is_some() {
            POLL
        } else {
            Duration::MAX
        }
    }

    fn on_signal(&mut self, received: &Received) {
        self.is_last |= matches!(received.signal, Signal::SIGTERM | Signal::SIGINT);
        if received.signal == Signal::SIGTERM && self.stop.is_none() {
            // Whoever sent it decides how long the program may take.
            self.stop = Some(Stop::begin(&self.program, Duration::MAX));
        } else {
            self.program.pass_on(received);
        }
    }

    fn on_change(&mut self, reaction: Reaction) {
        match reaction {
            // The next program will read the new file anyway.
            _ if self.stop.is_some() => {}
            Reaction::Restart if !self.is_last => {
                log(format!("restarting {}", self.name));
                self.stop = Some(Stop::begin(&self.program, RESTART_GRACE));
            }
            Reaction::Signal(signal) if self.reload.is_none() => self.reload = Some(Reload::new(signal)),
            _ => {}
        }
    }
}
