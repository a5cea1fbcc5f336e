//! Moves every process to another binary.
//!
//! 1. The new binary checks the config, the stored state and the live tree, and changes nothing.
//! 2. The children retire, and new ones start. If one fails, the old binary's come back.
//! 3. Only then does the supervisor replace itself, keeping its process id and its descriptors.

use std::convert::Infallible;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::signalfd::SignalFd;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::dirs::{self, Dirs};
use yarn_sysfs_base::logging;
use yarn_sysfs_client::ClientError;

use crate::channel::{Command, ControlChannel};
use crate::child::{Child, HANDOVER_VARIABLE, Program};
use crate::persistent_fds::PersistentFds;
use crate::poll::{RETRY_DELAY, is_readable};
use crate::role::{Resource, Role};
use crate::settings::Sources;
use crate::slot::ChildSlot;
use crate::supervisor::{PING_INTERVAL, Supervisor, own_binary};
use crate::{inside_socket, systemd};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
const PREFLIGHT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a new child may be neither ready nor making progress.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);
const REQUESTER: &str = "requester";

#[derive(Serialize, Deserialize)]
struct Request {
    binary: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Upgraded {
    pub from: String,
    pub to: String,
}

type Answer = Result<Upgraded, String>;

#[derive(Serialize, Deserialize)]
struct Handover<S> {
    release: String,
    sources: S,
    uses_fd_store: bool,
    children: Vec<HandedChild>,
}

#[derive(Serialize, Deserialize)]
struct HandedChild {
    role: Role,
    pid: u32,
    restarts: u64,
}

/// Asks the daemon in `dirs` to move to `binary`, and waits until it has.
pub fn request_upgrade(dirs: &Dirs, binary: &Path) -> Result<Upgraded> {
    let path = dirs.control_socket();
    let socket = rustix::net::socket_with(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        SocketFlags::CLOEXEC,
        None,
    )?;
    match rustix::net::connect(&socket, &SocketAddrUnix::new(&path)?) {
        Err(Errno::ACCESS) => bail!("only root and the daemon's user may upgrade it"),
        Err(Errno::NOENT | Errno::CONNREFUSED) => bail!(ClientError::NotRunning { socket: path }),
        connected => connected.with_context(|| format!("cannot connect to {}", path.display()))?,
    }
    let channel = ControlChannel::from(socket);
    channel.send(&Request {
        binary: dirs::absolute(binary),
    })?;
    let answer = channel
        .receive::<Answer>()
        .context("the daemon ended during the upgrade")?;
    let answer = answer.context("this release does not understand the daemon's answer")?;
    answer.map_err(|error| anyhow!("the daemon was not upgraded, and goes on as before: {error}"))
}

/// Returns only if there is no upgrade after all.
pub fn answer_request<S: Sources>(supervisor: &mut Supervisor<S>) {
    let Some(control) = supervisor.fds.get(Resource::ControlSocket) else {
        return;
    };
    let requester = match rustix::net::accept_with(control, SocketFlags::CLOEXEC) {
        Ok(socket) => ControlChannel::from(socket),
        Err(error) => {
            tracing::warn!(%error, "cannot take a request to upgrade; trying again");
            std::thread::sleep(RETRY_DELAY);
            return;
        }
    };
    if !is_readable(&[requester.as_fd()], REQUEST_TIMEOUT) {
        return;
    }
    let Ok(Some(Request { binary })) = requester.receive() else {
        return;
    };
    // With O_NONBLOCK, a path that is a pipe cannot stop the supervisor.
    let opened = rustix::fs::open(
        &binary,
        OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK,
        Mode::empty(),
    );
    let Err(error) = opened
        .map_err(Into::into)
        .and_then(|opened| move_to(supervisor, opened, Some(&requester)));
    let error = format!("{}: {error:#}", binary.display());
    tracing::error!(error, "the upgrade failed; going on as before");
    requester.send(&Answer::Err(error)).ok();
}

/// Reads the config again, by an upgrade to the same binary.
pub fn reload<S: Sources>(supervisor: &mut Supervisor<S>) {
    let Err(error) = own_binary().and_then(|binary| move_to(supervisor, binary, None));
    tracing::error!(
        error = format!("{error:#}"),
        "the reload failed; going on as before"
    );
}

/// Returns only if it fails. The main loop then starts the old binary's children again.
fn move_to<S: Sources>(
    supervisor: &mut Supervisor<S>,
    binary: OwnedFd,
    requester: Option<&ControlChannel>,
) -> Result<Infallible> {
    ensure!(supervisor.has_served, "the daemon is still starting");
    let program = Program {
        binary,
        sources: supervisor.program.sources.read_again()?,
    };
    preflight(supervisor, &program)?;
    inside_socket::hold(
        &mut supervisor.fds,
        &supervisor.config.dirs,
        supervisor.uses_fd_store,
    );
    supervisor.stop_children(&Command::Retire);
    let Err(error) = start_children(supervisor, &program)
        .and_then(|()| hand_over(supervisor, &program, requester).context("cannot replace the supervisor"));
    supervisor.stop_children(&Command::Retire);
    if let Err(error) = supervisor.fds.listen_on(supervisor.config.listen) {
        tracing::error!("{error:#}");
    }
    Err(error)
}

fn preflight<S: Sources>(supervisor: &Supervisor<S>, program: &Program<S>) -> Result<()> {
    ensure!(
        program.sources.settings()?.dirs == supervisor.config.dirs,
        "dir and state_dir cannot change while the daemon runs"
    );
    let mut child = Child::spawn(Role::Preflight, program, &supervisor.fds)?;
    let is_alive = child.wait(PREFLIGHT_TIMEOUT, |child| child.ready_at.is_some());
    let has_passed = child.ready_at.is_some();
    let exit = child.finish();
    ensure!(
        has_passed || !is_alive,
        "its preflight did not answer within {} seconds; the disk that holds {} may be stalled",
        PREFLIGHT_TIMEOUT.as_secs(),
        supervisor.config.dirs.state.display()
    );
    ensure!(has_passed, "its preflight failed: {}", exit.cause);
    Ok(())
}

fn start_children<S: Sources>(supervisor: &mut Supervisor<S>, program: &Program<S>) -> Result<()> {
    supervisor.fds.listen_on(program.sources.settings()?.listen)?;
    for index in 0..supervisor.slots.len() {
        let slot = &mut supervisor.slots[index];
        slot.child = Some(Child::spawn(slot.role, program, &supervisor.fds)?);
        supervisor.ping();
        while !supervisor.slots[index].is_ready() {
            supervisor.wait_for_news(&[], None);
            ensure!(!supervisor.is_stopping(), "the daemon was told to stop");
            supervisor.ping_if_due();
            supervisor.slots.iter_mut().try_for_each(check_new_child)?;
        }
    }
    inside_socket::drop_if_replaced(
        &mut supervisor.fds,
        &supervisor.config.dirs,
        supervisor.uses_fd_store,
    );
    Ok(())
}

/// Fails, and empties the slot, if its child has ended or its start has stalled.
fn check_new_child(slot: &mut ChildSlot) -> Result<()> {
    let name = slot.role.name();
    if let Some(ended) = slot.child.take_if(|child| !child.read_reports()) {
        bail!("its {name} failed: {}", ended.finish().cause);
    }
    let has_stalled =
        |child: &Child| child.ready_at.is_none() && child.progressed_at.elapsed() > STALL_TIMEOUT;
    if let Some(stuck) = slot.child.take_if(|child| child.is_hung() || has_stalled(child)) {
        stuck.finish();
        bail!("its {name} stopped making progress");
    }
    Ok(())
}

fn hand_over<S: Sources>(
    supervisor: &Supervisor<S>,
    program: &Program<S>,
    requester: Option<&ControlChannel>,
) -> Result<Infallible> {
    let mut children = Vec::new();
    let mut descriptors: Vec<_> = supervisor
        .fds
        .by_name
        .iter()
        .map(|(name, descriptor)| (name.as_str(), descriptor.as_fd()))
        .collect();
    descriptors.extend(requester.map(|channel| (REQUESTER, channel.as_fd())));
    for slot in &supervisor.slots {
        let Some(child) = &slot.child else { continue };
        children.push(HandedChild {
            role: slot.role,
            pid: child.pid,
            restarts: slot.restarts,
        });
        descriptors.push((slot.role.name(), child.channel.as_fd()));
    }
    let handover = Handover {
        release: S::release().into(),
        sources: program.sources.clone(),
        uses_fd_store: supervisor.uses_fd_store,
        children,
    };

    // The descriptors wait in the socket while the process image is replaced.
    let (ours, successors) = ControlChannel::pair()?;
    ours.send_with_fds(&handover, &descriptors)?;
    let mut command = program.command();
    command
        .args(std::env::args_os().skip(1))
        .env(HANDOVER_VARIABLE, "1")
        .stdin(successors);
    Err(command.exec().into())
}

/// Runs in the new binary, as the last step.
pub fn take_over<S: Sources>(stop_signals: SignalFd) -> Result<Supervisor<S>> {
    let (handover, mut descriptors) = ControlChannel::from_stdin()?.receive_with_fds::<Handover<S>>()?;
    rustix::thread::set_name(c"yarn-sysfs")?;
    let Handover {
        release,
        sources,
        uses_fd_store,
        children,
    } = handover;
    let config = sources.settings()?;
    logging::init(config.log);

    let mut slots = [Role::Server, Role::Agent].map(ChildSlot::empty);
    for slot in &mut slots {
        let handed = children.iter().find(|child| child.role == slot.role);
        if let (Some(handed), Some(channel)) = (handed, descriptors.remove(slot.role.name())) {
            adopt(slot, handed, channel.into());
        }
    }
    tracing::info!(from = release, to = S::release(), "upgraded");
    if let Some(requester) = descriptors.remove(REQUESTER) {
        let upgraded = Upgraded {
            from: release,
            to: S::release().into(),
        };
        ControlChannel::from(requester).send(&Answer::Ok(upgraded)).ok();
    }
    // An earlier release passes on what it found in the store and does not know.
    descriptors.remove(systemd::PARCEL);
    let fds = PersistentFds { by_name: descriptors };
    if uses_fd_store
        && let Err(error) = systemd::forget(Resource::TcpSocket.name()).and_then(|()| systemd::store(&fds))
    {
        tracing::warn!("cannot update systemd's descriptor store: {error:#}");
    }
    Ok(Supervisor {
        program: Program {
            binary: own_binary()?,
            sources,
        },
        config,
        fds,
        slots,
        stop_signals,
        next_ping: Instant::now() + PING_INTERVAL,
        uses_fd_store,
        has_resumed: true,
        has_served: true,
    })
}

fn adopt(slot: &mut ChildSlot, handed: &HandedChild, channel: ControlChannel) {
    slot.restarts = handed.restarts;
    match Child::adopt(slot.role, handed.pid, channel) {
        Ok(mut child) => {
            child.ready_at = Some(Instant::now());
            slot.child = Some(child);
        }
        // It exits when it finds its channel closed.
        Err(error) => tracing::warn!("cannot adopt the {}; replacing it: {error:#}", slot.role.name()),
    }
}
