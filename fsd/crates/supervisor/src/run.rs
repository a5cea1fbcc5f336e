//! The supervisor's start and its main loop.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::{Resource as Limit, Rlimit, getrlimit, setrlimit};
use yarn_sysfs_base::logging;

use crate::child::{HANDOVER_VARIABLE, Program};
use crate::persistent_fds::PersistentFds;
use crate::poll::is_readable;
use crate::role::{Resource, Role};
use crate::settings::{Settings, Sources};
use crate::slot::ChildSlot;
use crate::supervisor::{PING_INTERVAL, Supervisor, own_binary};
use crate::{mount, systemd, upgrade};

const MAX_DESCRIPTORS: u64 = 65_536;

/// Runs the daemon until SIGTERM or SIGINT.
pub fn run<S: Sources>(read_sources: impl FnOnce() -> Result<S>, fd_store: bool) -> Result<()> {
    let is_upgrade = std::env::var_os(HANDOVER_VARIABLE).is_some();
    let stored = if fd_store && !is_upgrade {
        Some(systemd::stored()?)
    } else {
        None
    };
    let stop_signals = catch([Signal::SIGTERM, Signal::SIGINT])?;
    let reload_signals = catch([Signal::SIGHUP])?;
    let mut supervisor = if is_upgrade {
        upgrade::take_over(stop_signals)?
    } else {
        start(read_sources()?, stored, stop_signals)?
    };
    let outcome = supervise(&mut supervisor, &reload_signals);
    supervisor.stop();
    outcome
}

/// Removes the mount and the sockets of a daemon that has gone.
pub fn unmount(settings: &Settings) -> Result<()> {
    PersistentFds::clear_abandoned(settings)
}

fn catch(signals: impl IntoIterator<Item = Signal>) -> Result<SignalFd> {
    let signals = SigSet::from_iter(signals);
    signals.thread_block()?;
    SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
        .context("cannot catch signals")
}

/// `stored` is what systemd's descriptor store holds, if it is to be used.
fn start<S: Sources>(
    sources: S,
    stored: Option<PersistentFds>,
    stop_signals: SignalFd,
) -> Result<Supervisor<S>> {
    let config = sources.settings()?;
    logging::init(config.log);
    config
        .warnings
        .iter()
        .for_each(|warning| tracing::warn!("{warning}"));
    raise_descriptor_limit();

    let program = Program {
        binary: own_binary()?,
        sources,
    };
    let wants_fd_store = stored.is_some();
    let resumed = resume(stored.unwrap_or_default(), &config)?;
    let has_resumed = resumed.is_some();
    let fds = resumed.map_or_else(|| PersistentFds::acquire(&config), Ok)?;
    let uses_fd_store = wants_fd_store && systemd::store(&fds)?;
    Ok(Supervisor {
        program,
        config,
        fds,
        slots: [Role::Server, Role::Agent].map(ChildSlot::empty),
        stop_signals,
        next_ping: Instant::now() + PING_INTERVAL,
        uses_fd_store,
        has_resumed,
        has_served: false,
    })
}

fn raise_descriptor_limit() {
    let maximum = getrlimit(Limit::Nofile).maximum;
    let current = maximum.map(|maximum| maximum.min(MAX_DESCRIPTORS));
    if let Err(error) = setrlimit(Limit::Nofile, Rlimit { current, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

fn resume(mut stored: PersistentFds, config: &Settings) -> Result<Option<PersistentFds>> {
    let is_mounted = match stored.get(Resource::WritableMount) {
        Some(writable) => mount::is_attached(writable, &config.dirs.mount())?,
        None => false,
    };
    if is_mounted && config.dirs.api_socket().try_exists()? {
        tracing::info!("taking over the mount from systemd's descriptor store");
        // It is stored again if it is still wanted.
        systemd::forget(Resource::TcpSocket.name())?;
        stored.listen_on(config.listen)?;
        return Ok(Some(stored));
    }
    systemd::forget_all(&stored)?;
    Ok(None)
}

fn supervise<S: Sources>(supervisor: &mut Supervisor<S>, reload_signals: &SignalFd) -> Result<()> {
    loop {
        supervisor.remount_if_aborted()?;
        supervisor.replace_ended_children()?;
        let control = supervisor
            .fds
            .get(Resource::ControlSocket)
            .context("the control socket is lost")?;
        let restart_at = supervisor.slots.iter().filter_map(ChildSlot::restart_at).min();
        supervisor.wait_for_news(&[reload_signals.as_fd(), control], restart_at);

        if supervisor.is_stopping() {
            return Ok(());
        }
        if is_readable(&[control], Duration::ZERO) {
            upgrade::answer_request(supervisor);
        }
        if reload_signals.read_signal()?.is_some() {
            upgrade::reload(supervisor);
        }
        if supervisor.ping_if_due() {
            supervisor.kill_hung_children();
            supervisor.reap_strays();
        }
    }
}
