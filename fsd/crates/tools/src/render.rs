//! `render`: keeps a file rendered from the view, and tells a program when it has changed.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use yarn_sysfs_base::atomic_file;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::output::{print, warn};
use yarn_sysfs_base::span::Span;
use yarn_sysfs_client::{View, ViewError};

use crate::child::{self, Child, Received};
use crate::reader::Source;
use crate::template::Template;

/// Changes that never pause are still rendered after this many quiet periods.
const LONGEST_BURST: u32 = 10;
/// For a program to end at a restart, before it is killed.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// A Jinja template; it gets members, me, addresses, service and node
    template: PathBuf,
    /// Replace this file, atomically [default: print]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Send CMD this signal after each change, or `none` [default: restart CMD]
    #[arg(long, value_name = "SIG", requires = "command")]
    signal: Option<Reaction>,
    /// Go on rendering after each change, with no CMD
    #[arg(long, conflicts_with = "command")]
    watch: bool,
    /// Render once the view has not changed for this long
    #[arg(long, value_name = "TIME", default_value = "100ms")]
    quiet_period: Span,
    #[command(flatten)]
    source: Source,
    /// The program to start after the first rendering; its exit code is this command's
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy)]
struct Reaction(Option<Signal>);

impl FromStr for Reaction {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_ascii_uppercase();
        let signal = match name.parse::<i32>() {
            _ if name == "NONE" => return Ok(Self(None)),
            Ok(number) => Signal::try_from(number),
            Err(_) => format!("SIG{}", name.trim_start_matches("SIG")).parse(),
        };
        signal
            .map(|signal| Self(Some(signal)))
            .map_err(|_| "write a signal such as HUP, or none".into())
    }
}

enum Event {
    Changed,
    ViewGone,
    Signal(Received),
}

impl From<Received> for Event {
    fn from(received: Received) -> Self {
        Self::Signal(received)
    }
}

struct Renderer {
    template: Template,
    view: View,
    out: Option<PathBuf>,
    last: Option<String>,
    last_error: Option<String>,
}

pub fn run(args: Args, dirs: &Dirs) -> Result<ExitCode> {
    let (template, view) = (
        Template::read(&args.template)?,
        args.source.view(dirs, Some(Instant::now()))?,
    );
    let last = args
        .out
        .as_ref()
        .and_then(|path| std::fs::read_to_string(path).ok());
    let mut renderer = Renderer {
        template,
        view,
        out: args.out.clone(),
        last,
        last_error: None,
    };
    if args.command.is_empty() && !args.watch {
        return renderer.update().map(|_| ExitCode::SUCCESS);
    }
    let (sender, events) = mpsc::channel();
    follow(&renderer.view, sender.clone())?;
    renderer.update()?;
    let mut program = None;
    if !args.command.is_empty() {
        child::catch_signals(sender.clone())?;
        match Child::spawn(&args.command, []) {
            Ok(started) => program = Some(started),
            Err(error) => return Ok(child::not_started(&args.command, &error)),
        }
    }

    // When the present burst began and when it is rendered; and when a program that is being restarted is killed.
    let mut burst: Option<(Instant, Instant)> = None;
    let mut restart: Option<Instant> = None;
    let mut is_stopping = false;
    loop {
        if let Some(code) = program.as_mut().map(Child::exit_code).transpose()?.flatten() {
            if restart.take().is_none() {
                return Ok(code);
            }
            match Child::spawn(&args.command, []) {
                Ok(started) => program = Some(started),
                Err(error) => return Ok(child::not_started(&args.command, &error)),
            }
        }
        let now = Instant::now();
        if let Some(program) = program.as_ref().filter(|_| restart.is_some_and(|due| due <= now)) {
            program.signal(Signal::SIGKILL)?;
            restart = Some(now + STOP_TIMEOUT);
        }
        if burst.take_if(|(_, due)| *due <= now).is_some() {
            match (renderer.update_or_warn(), &program, args.signal) {
                (None, ..) => burst = Some((now, now + RETRY)),
                (Some(true), Some(program), Some(Reaction(Some(signal)))) => program.signal(signal)?,
                (Some(true), Some(program), None) if restart.is_none() && !is_stopping => {
                    program.signal(Signal::SIGTERM)?;
                    restart = Some(now + STOP_TIMEOUT);
                }
                _ => {}
            }
        }
        let next = burst.map(|(_, due)| due).into_iter().chain(restart).min();
        match events.recv_timeout(next.map_or(Duration::MAX, |next| next.saturating_duration_since(now))) {
            Ok(Event::Changed) => {
                let (now, quiet) = (Instant::now(), args.quiet_period.0);
                let began = burst.map_or(now, |(began, _)| began);
                burst = Some((began, (now + quiet).min(began + quiet * LONGEST_BURST)));
            }
            Ok(Event::ViewGone) if program.is_none() => return Ok(ExitCode::SUCCESS),
            Ok(Event::ViewGone) => {
                warn("the application was removed; the last rendering stays");
                burst = None;
            }
            Ok(Event::Signal(received)) => {
                if [Signal::SIGTERM, Signal::SIGINT].contains(&received.signal) {
                    // A program that is asked to stop must not come back.
                    restart = None;
                    is_stopping = true;
                }
                program
                    .iter()
                    .try_for_each(|program| program.pass_on(&received))?;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => unreachable!("this holds a sender"),
        }
    }
}

/// Sends an event for each change, and goes on through a stop of the daemon.
fn follow(view: &View, events: Sender<Event>) -> Result<()> {
    let mut watcher = view.watch()?;
    std::thread::Builder::new().spawn(move || {
        loop {
            let event = match watcher.wait(None) {
                Ok(_) => Event::Changed,
                Err(ViewError::Gone { .. }) => return drop(events.send(Event::ViewGone)),
                Err(_) => {
                    std::thread::sleep(RETRY);
                    Event::Changed
                }
            };
            if events.send(event).is_err() {
                return;
            }
        }
    })?;
    Ok(())
}

impl Renderer {
    /// Returns whether the result differs from the last.
    fn update(&mut self) -> Result<bool> {
        let rendered = self.template.render(&self.view)?;
        // The files of a view that is being removed read as empty, which is no reason to empty the result.
        self.view.node()?;
        if self.last.as_ref() == Some(&rendered) {
            return Ok(false);
        }
        match &self.out {
            Some(path) => {
                replace(path, &rendered).with_context(|| format!("cannot write {}", path.display()))?
            }
            None => print(&rendered)?,
        }
        self.last = Some(rendered);
        Ok(true)
    }

    /// `None` if it failed. Each error is printed once.
    fn update_or_warn(&mut self) -> Option<bool> {
        let outcome = self
            .update()
            .map_err(|error| format!("{error:#}; the last rendering stays"));
        let error = outcome.as_ref().err().cloned();
        error.iter().filter(|_| error != self.last_error).for_each(warn);
        self.last_error = error;
        outcome.ok()
    }
}

/// Keeps the mode of the file that is there.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let mode = path.metadata().map_or(0o644, |file| file.mode() & 0o777);
    atomic_file::replace(&std::path::absolute(path)?, mode, text.as_bytes())
}
