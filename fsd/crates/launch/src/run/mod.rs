//! `run`: starts a command as a container, and stays as its parent.
//!
//! 1. Find the node's daemon, or start a private one.
//! 2. Fork a child that waits, and have the daemon admit it, and make it a member.
//! 3. Send the child one batch: its cgroups, its view, its user, and last the command.
//! 4. Pass signals on until it ends, then tell the daemon how it ended.

mod args;
mod child;
mod deadline;
mod detach;
mod exit_code;
mod launch;
mod log;
mod logger;
mod member;
mod monitor;
mod private_daemon;
mod runner;
mod sys;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
pub use args::Args;
use args::Job;
use child::Child;
use deadline::Deadline;
use detach::Forked;
use exit_code::code_for;
use launch::launch;
use log::Log;
use logger::Logger;
use private_daemon::PrivateDaemon;
use runner::Plan;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::output::warn;
use yarn_sysfs_client::wire::containers::{ContainerInfo, ContainerKind, ExitReport};
use yarn_sysfs_client::{ByteSize, Client, ClientError, Method};
use yarn_sysfs_containers::{ServiceLaunch, exit_note};
use yarn_sysfs_executor::Credentials;

use crate::document_file::publish_file;

/// How long to wait for the daemon's clean-up at the end.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(15);
/// A YARN job waits less, so that a hung daemon does not delay its end.
const YARN_CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(1);

pub fn command(args: Args, dirs: &Dirs) -> ExitCode {
    let diagnostics = args.diagnostics.clone();
    conclude(
        args.into_job(dirs).and_then(|job| run(job, dirs)),
        diagnostics.as_deref(),
    )
}

/// The hidden command behind [`yarn_sysfs_containers::Containers::launch`].
pub fn service(dirs: &Dirs) -> Result<ExitCode> {
    // Tells the agent that the exec is over.
    std::io::stderr().write_all(b"\n")?;
    let launch: ServiceLaunch = serde_json::from_reader(std::io::stdin().lock())?;
    Ok(conclude(run(launch.into(), dirs), None))
}

struct Outcome {
    code: u8,
    message: Option<String>,
}

fn conclude(result: Result<Outcome>, diagnostics: Option<&Path>) -> ExitCode {
    let failed = |error: anyhow::Error| Outcome {
        code: code_for(&error),
        message: Some(format!("{error:#}")),
    };
    let Outcome { code, message } = result.unwrap_or_else(failed);
    if let Some(line) = message.map(|message| format!("yarn-sysfs: {message}\n")) {
        std::io::stderr().write_all(line.as_bytes()).ok();
        diagnostics.map(|path| std::fs::write(path, &line));
    }
    ExitCode::from(code)
}

fn run(mut job: Job, dirs: &Dirs) -> Result<Outcome> {
    sys::keep_exit_statuses()?;
    let detached = match job.detach.then(|| detach::fork(&job.id)).transpose()? {
        Some(Forked::Caller { code }) => return Ok(Outcome { code, message: None }),
        Some(Forked::Monitor(detached)) => Some(detached),
        None => None,
    };
    let deadline = Deadline::after(job.start_timeout);
    let (private, daemon) = match find_daemon(deadline.client(dirs), job.wait_daemon)? {
        Some(daemon) => (None, daemon),
        None => (Some(start_private_daemon(&job, dirs)?), Credentials::default()),
    };
    let dirs = private.as_ref().map_or(dirs, |daemon| &daemon.dirs);
    if !job.request.temporary_app {
        publish(&deadline.client(dirs), &job).map_err(|error| deadline.explain(error))?;
    }

    let log = job
        .log
        .take()
        .map(|(path, limit)| Log::open(path, limit))
        .transpose()?;
    let (mut logger, output) = log.map(Logger::fork).transpose()?.unzip();
    job.request.logger_pid = logger.as_ref().and_then(Logger::pid);
    let mut child = Child::fork(
        output,
        job.detach,
        private.as_ref().and_then(|daemon| daemon.outer_ids),
    )?;
    let plan = Plan::choose(daemon, job.is_nested);
    job.request.pid = child.process.pid;
    job.request.monitored = true;
    job.request.take_operations = plan.takes_operations();
    let started = deadline.client(dirs).start_container(&job.request);
    let started = started.map_err(|error| deadline.explain(error.into()))?;
    // Only the daemon's reply tells a kill for memory from another.
    let needs_reply =
        job.request.kind != ContainerKind::Yarn || started.container.effective.contains_key("memory_bytes");
    let signals = monitor::hold_signals()?;
    let published = if job.request.temporary_app {
        publish(&deadline.client(dirs), &job)
    } else {
        Ok(())
    };
    let launched = published.and_then(|()| launch(deadline, &job, dirs, started, plan, &mut child));
    let code = match &launched {
        Ok(()) => {
            detached.map(detach::Detached::release).transpose()?;
            monitor::wait(&mut child, &signals, logger.as_mut(), dirs, &job)?
        }
        Err(error) if deadline.has_passed() => {
            child.kill();
            return Err(deadline.explain(anyhow!("{error:#}")));
        }
        Err(error) => {
            child.abandon();
            code_for(error)
        }
    };

    let report = ExitReport {
        pid: child.process.pid,
        exit_code: code.into(),
    };
    let path = format!("/v1/containers/{}/exit", job.id);
    let timeout = if needs_reply {
        CLEAN_UP_TIMEOUT
    } else {
        YARN_CLEAN_UP_TIMEOUT
    };
    let ended = dirs
        .client()
        .with_timeout(timeout)
        .call::<ContainerInfo>(Method::Put, &path, &report)
        .ok();
    if ended.is_none()
        && let Err(error) = exit_note::leave(dirs, child.process, report.exit_code)
    {
        warn(format!("the daemon will not learn the exit code: {error}"));
    }
    logger.iter_mut().for_each(Logger::stand_in);
    launched?;
    Ok(ended
        .filter(|ended| ended.oom_killed)
        .map_or(Outcome { code, message: None }, |ended| out_of_memory(&ended)))
}

fn out_of_memory(ended: &ContainerInfo) -> Outcome {
    let limit = ended
        .effective
        .get("memory_bytes")
        .and_then(|bytes| bytes.as_u64());
    let limit = limit
        .map(|bytes| format!(" (limit {:#})", ByteSize(bytes)))
        .unwrap_or_default();
    let message = format!("container {} was killed: out of memory{limit}", ended.id);
    Outcome {
        code: 128 + libc::SIGKILL as u8,
        message: Some(message),
    }
}

/// The credentials of the daemon that listens, or `None` if a private one is to be started.
fn find_daemon(client: Client, wait: Option<Duration>) -> Result<Option<Credentials>> {
    let client = client.with_daemon_wait(wait.unwrap_or_default());
    match (client.connect(), wait) {
        (Ok(stream), _) => Ok(Some(Credentials::of_peer(&stream)?)),
        (Err(ClientError::NotRunning { .. }), None) => Ok(None),
        (Err(ClientError::NotRunning { socket }), Some(wait)) => {
            bail!(
                "no daemon is listening on {} after {} s",
                socket.display(),
                wait.as_secs()
            )
        }
        (Err(error), _) => Err(error.into()),
    }
}

fn start_private_daemon(job: &Job, dirs: &Dirs) -> Result<PrivateDaemon> {
    let absent = format!("no daemon is listening on {}", dirs.api_socket().display());
    ensure!(
        !job.detach,
        "{absent}, and without one nothing could stop a detached container"
    );
    ensure!(!job.launcher, "{absent}, and --launcher needs one");
    if let (Some(app), None, false) = (&job.request.app, &job.service, job.request.temporary_app) {
        // The caller most likely expects what was published to the node.
        warn(format!("{absent}, so the view of {app} starts empty"));
    }
    PrivateDaemon::start(job.launch.user.is_some())
}

fn publish(client: &Client, job: &Job) -> Result<()> {
    if let (Some(app), Some(file)) = (&job.request.app, &job.service) {
        publish_file(
            client,
            app,
            file,
            job.request.owner.as_deref().or(job.request.user.as_deref()),
        )?;
    }
    Ok(())
}
