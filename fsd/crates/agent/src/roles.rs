//! The supervisor's children other than the agent: the filesystem server, and two short-lived helpers.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};
use yarn_sysfs_base::atomic_file;
use yarn_sysfs_containers::resources::sample_usage;
use yarn_sysfs_executor::privileged::Privileged;
use yarn_sysfs_supervisor::{ChildContext, Command, Resource};
use yarn_sysfs_tree::{Descriptors, Options, PinLimits, Server};

use crate::config::Sources;

pub fn server(mut context: ChildContext<Sources>) -> Result<()> {
    let config = context.sources.config()?;
    let descriptors = Descriptors {
        device: context.take(Resource::Device)?,
        journal: context.take_journal()?,
        blobs: context.take(Resource::Blobs)?.into(),
        announcers: context.take(Resource::TreeSocket)?.into(),
    };
    let limits = PinLimits {
        versions: config.limits.pinned_versions,
        bytes: config.limits.pinned_size.0,
    };
    let options = Options {
        limits,
        resend: config.fuse.resend,
        sample: |recipe| Ok(sample_usage(recipe)),
        privileged: Privileged::find(config.resources.executor.as_deref()),
    };

    // Commands are read from the start, since replaying a large journal takes a while.
    let reporter = context.reporter();
    let started = Arc::new(OnceLock::<Server>::new());
    let (server, responder) = (started.clone(), reporter.clone());
    context.on_command(move |command| match (command, server.get()) {
        (Command::Ping { .. }, Some(server)) => {
            server.check();
            responder.alive();
        }
        (Command::Ping { .. }, None) => {}
        (Command::Retire, Some(server)) => server.retire(),
        (Command::Close, Some(server)) => server.close(),
        (Command::Retire | Command::Close, None) => std::process::exit(1),
    })?;
    let (server, answer_the_kernel) = Server::start(descriptors, options)?;
    started.get_or_init(|| server);
    reporter.ready(crate::release());
    answer_the_kernel().context("the FUSE connection failed")?;
    bail!("the FUSE connection was aborted")
}

/// Sends the one request after which a retiring server exits.
///
/// It is a process of its own because a process cannot die while it waits for its own mount.
pub fn nudge(mut context: ChildContext<Sources>) -> Result<()> {
    rustix::fs::fstatfs(context.take(Resource::WritableMount)?)?;
    Ok(())
}

/// Checks, in the new binary of an upgrade, that it could take over. It changes nothing.
pub fn preflight(mut context: ChildContext<Sources>) -> Result<()> {
    let config = context.sources.config()?;
    let state = config.dirs().state;
    yarn_sysfs_store::check_format(&state)?;
    check_writable(&state).with_context(|| format!("cannot write in {}", state.display()))?;
    // The site files, keys and certificates may have been edited since the running agent read them.
    config.open_yarn()?;
    config.open_cluster()?;
    yarn_sysfs_tree::check_format(&context.take_journal()?)?;
    context.reporter().ready(crate::release());
    Ok(())
}

/// On a full, read-only or stalled disk, the running agent may know things that its successor could not load.
fn check_writable(state: &Path) -> std::io::Result<()> {
    let probe = state.join("preflight");
    atomic_file::replace(&probe, 0o600, b"written and removed by an upgrade\n")?;
    std::fs::remove_file(probe)
}
