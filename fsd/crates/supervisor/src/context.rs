//! A child's side of supervision: what it is given, and how it answers.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use nix::sys::signal::SigSet;
use yarn_sysfs_base::{logging, thread, tuning};

use crate::channel::{Command, ControlChannel, Report};
use crate::progress::Progress;
use crate::role::{Resource, Role};
use crate::settings::Sources;

pub struct ChildContext<S> {
    pub sources: S,
    descriptors: BTreeMap<String, OwnedFd>,
    reporter: Reporter,
}

/// Tells the supervisor how this process is doing. Cheap to clone.
#[derive(Clone)]
pub struct Reporter {
    channel: ControlChannel,
    is_ready: Arc<AtomicBool>,
}

/// Runs `work` as a child of the supervisor, and tells the supervisor if it fails.
pub fn serve_as<S: Sources>(
    role: Role,
    work: impl FnOnce(ChildContext<S>) -> Result<()>,
) -> Result<ExitCode> {
    let channel = ControlChannel::from_stdin()?;
    let (sources, descriptors) = channel
        .receive_with_fds::<S>()
        .context("cannot take the supervisor's descriptors; only the daemon runs this command")?;
    tuning::keep_the_heap_small();
    SigSet::empty().thread_set_mask()?;
    rustix::thread::set_name(&CString::new(format!("sysfs-{}", role.name()))?)?;
    let reporter = Reporter {
        channel,
        is_ready: Arc::default(),
    };
    let outcome = sources.settings().and_then(|config| {
        logging::init(config.log);
        work(ChildContext {
            sources,
            descriptors,
            reporter: reporter.clone(),
        })
    });
    let Err(error) = outcome else {
        return Ok(ExitCode::SUCCESS);
    };
    reporter.send(&Report::Failed {
        error: format!("{error:#}").chars().take(2000).collect(),
    });
    Ok(ExitCode::FAILURE)
}

impl<S: Sources> ChildContext<S> {
    pub fn take(&mut self, resource: Resource) -> Result<OwnedFd> {
        self.take_if_given(resource)
            .with_context(|| format!("the supervisor gave no {}", resource.name()))
    }

    pub fn take_if_given(&mut self, resource: Resource) -> Option<OwnedFd> {
        self.descriptors.remove(resource.name())
    }

    pub fn take_journal(&mut self) -> Result<[File; 2]> {
        Ok([
            self.take(Resource::JournalA)?.into(),
            self.take(Resource::JournalB)?.into(),
        ])
    }

    pub fn reporter(&self) -> Reporter {
        self.reporter.clone()
    }

    /// Passes each command to `handle` on a new thread, and ends the process when the supervisor is gone.
    ///
    /// `handle` answers a ping with [`Reporter::alive`]. Until the process is ready, pings are also
    /// answered for it while it computes or reads, so that a long recovery is not taken for a hang.
    pub fn on_command(self, mut handle: impl FnMut(Command) + Send + 'static) -> Result<()> {
        let serve = move || {
            // The descriptors that were not taken, such as the lock, stay open until the exit.
            let Self {
                reporter,
                descriptors: _held,
                ..
            } = self;
            let mut heap = tuning::HeapTrimmer::default();
            let mut progress = Progress::new();
            let error = loop {
                match reporter.channel.receive() {
                    Ok(Some(Command::Retire)) => {
                        handle(Command::Retire);
                        reporter.send(&Report::Retiring);
                    }
                    Ok(Some(command)) => {
                        if !reporter.is_ready.load(Ordering::Relaxed) && progress.has_advanced() {
                            reporter.send(&Report::Recovering);
                            reporter.alive();
                        }
                        handle(command);
                    }
                    Ok(None) => reporter.alive(),
                    Err(error) => break error,
                }
                heap.trim_after_a_burst();
            };
            if error.kind() != ErrorKind::UnexpectedEof {
                tracing::error!(%error, "cannot hear the supervisor; exiting");
            }
            handle(Command::Close);
            std::process::exit(1);
        };
        thread::spawn("commands", serve).context("cannot start a thread")
    }
}

impl Reporter {
    pub fn ready(&self, release: &str) {
        self.is_ready.store(true, Ordering::Relaxed);
        self.send(&Report::Ready {
            release: release.into(),
        });
    }

    pub fn alive(&self) {
        self.send(&Report::Alive);
    }

    fn send(&self, report: &Report) {
        match self.channel.send(report) {
            // The thread that reads commands notices a supervisor that has gone.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                tracing::warn!(%error, "cannot report to the supervisor");
            }
            _ => {}
        }
    }
}
