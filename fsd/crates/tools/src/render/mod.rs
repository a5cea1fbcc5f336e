//! `render`: keeps a file rendered from the view, and tells a program when it has changed.
//!
//! One thread renders. The main thread supervises the program, so that no template or check delays a signal.

mod jinja;
mod out_file;
mod template;
mod variables;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::Result;
use jinja::MayPass;
use out_file::{Draft, OutFile};
use template::Template;
pub use template::{ExpandArgs, expand};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::lock;
use yarn_sysfs_base::output::{OutputClosed, warn};
use yarn_sysfs_base::span::Span;
use yarn_sysfs_client::{View, ViewError, Watcher};

use crate::program::{self, log};
use crate::reader::Source;
use crate::supervisor::{Event, Reaction, Supervisor};

/// Changes that never pause are still rendered after this many quiet periods.
const LONGEST_BURST: u32 = 10;
/// A failed rendering is tried again at the next change, or after a pause that doubles between these two.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// A Jinja template; it gets members, me, addresses, service, node and env
    template: PathBuf,
    /// Replace this file, atomically [default: print]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Use a rendering only if this shell line succeeds; $1 names the new file
    #[arg(long, value_name = "LINE")]
    check: Option<String>,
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

pub fn run(args: Args, dirs: &Dirs) -> Result<ExitCode> {
    let draft = Draft::default();
    let mut renderer = Renderer {
        template: Template::read(&args.template)?,
        view: args.source.view(dirs, Some(Instant::now()))?,
        out: OutFile {
            path: args.out,
            check: args.check,
            draft: draft.clone(),
        },
        last: None,
    };
    let supervisor = Supervisor::new()?;
    let events = supervisor.events();
    let is_once = args.command.is_empty() && !args.watch;
    std::thread::Builder::new().spawn(move || {
        let outcome = if is_once {
            renderer.update().map(drop)
        } else {
            renderer.follow(args.quiet_period.0, &events)
        };
        let _ = events.send(Event::Finished(outcome));
    })?;

    let has_program = !args.command.is_empty();
    let outcome = supervisor.idle(has_program).and_then(|ended| match ended {
        Some(code) => Ok(code),
        None => supervisor.run(
            &mut program::command(&args.command),
            args.signal.unwrap_or(Reaction::Restart),
        ),
    });
    // The lock stays taken, so the other thread begins no write that the exit would cut off.
    let mut draft = lock(&draft);
    *draft = None;
    std::mem::forget(draft);
    outcome
}

struct Renderer {
    template: Template,
    view: View,
    out: OutFile,
    last: Option<String>,
}

impl Renderer {
    /// Returns whether the result differs from the last.
    fn update(&mut self) -> Result<bool> {
        let rendered = self.template.render(&self.view);
        // Some files of a view that is being removed read as empty, which is no reason to empty the result.
        self.view.node()?;
        let rendered = rendered?;
        if self.last.as_ref() == Some(&rendered) {
            return Ok(false);
        }
        if !self.out.holds(&rendered) {
            self.out.write(&rendered)?;
        }
        self.last = Some(rendered);
        Ok(true)
    }

    /// Renders now and after each change. It ends when the application is removed.
    fn follow(&mut self, quiet: Duration, events: &Sender<Event>) -> Result<()> {
        let mut watcher = self.view.watch()?;
        let mut pause = FIRST_RETRY;
        let mut last_warning = String::new();
        loop {
            let is_first = self.last.is_none();
            let retry = match self.update() {
                Ok(has_changed) => {
                    if let (true, false, Some(path)) = (has_changed, is_first, &self.out.path) {
                        log(format!("{} has changed", path.display()));
                    }
                    if has_changed {
                        let _ = events.send(Event::Rendered);
                    }
                    pause = FIRST_RETRY;
                    last_warning.clear();
                    None
                }
                Err(error) if error.is::<OutputClosed>() => return Err(error),
                Err(error) if is_first && !error.is::<MayPass>() => return Err(error),
                Err(error) if matches!(error.downcast_ref(), Some(ViewError::Gone { .. })) => return Ok(()),
                Err(error) => {
                    let effect = if is_first {
                        "waiting for a change"
                    } else {
                        "the last rendering stays"
                    };
                    let warning = format!("{error:#}; {effect}");
                    if warning != last_warning {
                        warn(&warning);
                        last_warning = warning;
                    }
                    let retry = Instant::now() + pause;
                    pause = LONGEST_RETRY.min(pause * 2);
                    Some(retry)
                }
            };
            wait_for_changes(&mut watcher, retry, quiet);
        }
    }
}

/// Returns at `retry`, or when a burst of changes has ended. The next rendering reports any fault of the view.
fn wait_for_changes(watcher: &mut Watcher, retry: Option<Instant>, quiet: Duration) {
    match watcher.wait(retry) {
        Ok(_) => {
            let latest = Instant::now() + quiet * LONGEST_BURST;
            while Instant::now() < latest && watcher.wait(latest.min(Instant::now() + quiet)).is_ok() {}
        }
        Err(ViewError::TimedOut) => {}
        Err(_) => std::thread::sleep(FIRST_RETRY),
    }
}
