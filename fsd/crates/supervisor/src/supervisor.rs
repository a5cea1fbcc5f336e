//! The supervisor's state, and the upkeep of its children.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signalfd::SignalFd;
use rustix::process::WaitOptions;
use sd_notify::NotifyState;
use yarn_sysfs_client::wire::ProcessInfo;
use yarn_sysfs_tree::lease;

use crate::channel::Command;
use crate::child::{Child, Exit, Program};
use crate::persistent_fds::PersistentFds;
use crate::poll::is_readable;
use crate::role::{Resource, Role};
use crate::settings::{Settings, Sources};
use crate::slot::ChildSlot;
use crate::{inside_socket, mount, systemd};

pub const PING_INTERVAL: Duration = Duration::from_secs(2);
/// What systemd is asked to add to its start timeout while a child is making progress.
const RECOVERY_EXTENSION: Duration = Duration::from_secs(30);
const RETIRE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a retiring agent may keep readers waiting for a server that has ended.
const SERVER_CHECK_INTERVAL: Duration = Duration::from_millis(100);

pub struct Supervisor<S> {
    pub program: Program<S>,
    pub config: Settings,
    pub fds: PersistentFds,
    /// The server, and then the agent.
    pub slots: [ChildSlot; 2],
    /// Readable from the first SIGTERM or SIGINT on.
    pub stop_signals: SignalFd,
    pub next_ping: Instant,
    /// Whether systemd keeps the descriptors when this process stops.
    pub uses_fd_store: bool,
    /// Whether the mount is an earlier process's, which containers may be using.
    pub has_resumed: bool,
    pub has_served: bool,
}

pub fn own_binary() -> Result<OwnedFd> {
    Ok(File::open("/proc/self/exe")
        .context("cannot open this program's own binary")?
        .into())
}

fn stop_agent(mut agent: Child, mut server: Option<&mut Child>, command: &Command) {
    agent.channel.send(command).ok();
    let deadline = Instant::now() + RETIRE_TIMEOUT;
    while agent.wait(SERVER_CHECK_INTERVAL, |_| false) && Instant::now() < deadline {
        // Without a server it cannot finish a publish, and readers wait until both are replaced.
        if matches!(command, Command::Retire) && !server.as_deref_mut().is_some_and(Child::read_reports) {
            break;
        }
    }
    agent.finish();
}

impl<S: Sources> Supervisor<S> {
    pub fn is_stopping(&self) -> bool {
        is_readable(&[self.stop_signals.as_fd()], Duration::ZERO)
    }

    /// Sleeps until a child, a stop signal or one of `others` has news, or a ping or `wake_at` is due.
    pub fn wait_for_news(&self, others: &[BorrowedFd<'_>], wake_at: Option<Instant>) {
        let children = self
            .slots
            .iter()
            .flat_map(|slot| &slot.child)
            .flat_map(Child::descriptors);
        let watched: Vec<_> = children
            .chain([self.stop_signals.as_fd()])
            .chain(others.to_vec())
            .collect();
        let wake_at = wake_at.map_or(self.next_ping, |wake_at| wake_at.min(self.next_ping));
        is_readable(&watched, wake_at.saturating_duration_since(Instant::now()));
    }

    pub fn replace_ended_children(&mut self) -> Result<()> {
        let mut has_started_one = false;
        for slot in &mut self.slots {
            if let Some(exit) = slot.clear_if_ended() {
                if !self.has_served && !exit.was_killed {
                    bail!("{}", exit.cause);
                }
                tracing::warn!(
                    process = slot.role.name(),
                    cause = exit.cause,
                    "a process ended; replacing it"
                );
            }
            if slot.role == Role::Agent && slot.child.is_none() {
                inside_socket::hold(&mut self.fds, &self.config.dirs, self.uses_fd_store);
            }
            has_started_one |= slot.start_if_due(&self.program, &self.fds);
        }
        if has_started_one {
            self.ping();
        }
        if !self.has_served && self.slots.iter().all(ChildSlot::is_ready) {
            self.has_served = true;
            tracing::info!(release = S::release(), mount = ?self.config.dirs.mount(), "serving");
            systemd::notify(NotifyState::Ready);
        }
        Ok(())
    }

    pub fn kill_hung_children(&mut self) {
        for slot in self
            .slots
            .iter_mut()
            .filter(|slot| slot.child.as_ref().is_some_and(Child::is_hung))
        {
            tracing::warn!(
                process = slot.role.name(),
                "a process stopped answering; replacing it"
            );
            slot.clear();
        }
    }

    /// Returns whether it was time.
    pub fn ping_if_due(&mut self) -> bool {
        if Instant::now() < self.next_ping {
            return false;
        }
        self.next_ping = Instant::now() + PING_INTERVAL;
        self.slots
            .iter_mut()
            .flat_map(|slot| &mut slot.child)
            .for_each(Child::count_ping_interval);
        self.ping();
        systemd::notify(NotifyState::Watchdog);
        let is_recovering =
            |child: &Child| child.ready_at.is_none() && child.progressed_at.elapsed() < 2 * PING_INTERVAL;
        if self.slots.iter().flat_map(|slot| &slot.child).any(is_recovering) {
            systemd::notify(NotifyState::ExtendTimeoutUsec(
                RECOVERY_EXTENSION.as_micros() as u32
            ));
        }
        true
    }

    pub fn ping(&mut self) {
        let own = ProcessInfo {
            role: "supervisor".into(),
            pid: std::process::id(),
            restarts: 0,
        };
        let processes: Vec<_> = [own]
            .into_iter()
            .chain(self.slots.iter().filter_map(ChildSlot::describe))
            .collect();
        for child in self.slots.iter_mut().flat_map(|slot| &mut slot.child) {
            child.ping(processes.clone());
        }
    }

    /// Collects children that were slow to die and, as process 1 of a container, orphans.
    ///
    /// A slot's child is watched through its pidfd, so only its exit status can be lost here.
    pub fn reap_strays(&self) {
        while matches!(rustix::process::wait(WaitOptions::NOHANG), Ok(Some(_))) {}
    }

    /// No server can use a connection that the kernel has aborted, so the same tree gets a new mount.
    pub fn remount_if_aborted(&mut self) -> Result<()> {
        if !self.fds.get(Resource::Device).is_some_and(mount::is_aborted) {
            return Ok(());
        }
        tracing::error!(
            "the kernel aborted the FUSE connection, as it does for `umount -f` or fs.fuse.max_request_timeout; \
             mounting again. Open files and watches are lost, and so are the views of untracked containers"
        );
        self.stop_children(&Command::Close);
        lease::wait_for_expiry();
        if self.uses_fd_store {
            systemd::forget_mount()?;
        }
        self.fds.mount(&self.config)?;
        if self.uses_fd_store {
            systemd::store(&self.fds)?;
        }
        Ok(())
    }

    /// Lets each child finish what it is doing, and returns how the server ended, if there was one.
    /// A child that does not get the command, or does not obey it, is killed.
    pub fn stop_children(&mut self, command: &Command) -> Option<Exit> {
        let [mut server, agent] = self.slots.each_mut().map(|slot| slot.child.take());
        // The agent goes first, since it needs the server to finish its work.
        if let Some(agent) = agent {
            stop_agent(agent, server.as_mut(), command);
        }
        server.map(|server| self.stop_server(server, command))
    }

    fn stop_server(&self, mut child: Child, command: &Command) -> Exit {
        child.channel.send(command).ok();
        let mut nudge = None;
        if matches!(command, Command::Retire) && child.wait(RETIRE_TIMEOUT, |server| server.is_retiring) {
            match Child::spawn(Role::Nudge, &self.program, &self.fds) {
                Ok(spawned) => nudge = Some(spawned),
                Err(error) => tracing::warn!("{error:#}; the server will be killed instead"),
            }
        }
        child.wait(RETIRE_TIMEOUT, |_| false);
        let exit = child.finish();
        if let Some(nudge) = nudge {
            nudge.finish();
        }
        exit
    }

    pub fn stop(mut self) {
        systemd::notify(NotifyState::Stopping);
        let has_views = self.has_served || self.has_resumed;
        if self.uses_fd_store && has_views {
            self.stop_children(&Command::Retire);
            tracing::info!("stopped; systemd keeps the mount for the next start");
            return;
        }
        let has_closed_views = self
            .stop_children(&Command::Close)
            .is_some_and(|server| server.is_success);
        if has_views && !has_closed_views {
            lease::wait_for_expiry();
        }
        if self.uses_fd_store
            && let Err(error) = systemd::forget_all(&self.fds)
        {
            tracing::warn!("cannot empty systemd's descriptor store: {error:#}");
        }
        self.fds.release(&self.config);
    }
}
