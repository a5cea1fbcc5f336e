//! The sidecar of a member. It tells the daemon what the engine settles or changes after the hooks: the
//! container's address, its health, and whether it is paused or being stopped.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::Client;
use yarn_sysfs_client::wire::members::{Join, UnreadyCause};
use yarn_sysfs_executor::Process;

use super::engine::Engine;
use super::log::Log;
use super::member::{HealthSource, Membership};
use super::phase::Phase;

/// The time between two looks grows from the first to the second.
const INTERVALS: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(500)];

/// What the daemon has been told.
struct Follower {
    membership: Membership,
    pid: u32,
    client: Client,
    awaits_address: bool,
    has_had_address: bool,
    is_healthy: bool,
    phase: Phase,
}

pub(super) fn follow(membership: Membership, dirs: &Dirs) -> Result<()> {
    let pid = membership.join.pid.context("the container has no process")?;
    let Some(process) = Process::look_up(pid)? else {
        return Ok(());
    };
    let mut follower = Follower {
        pid,
        // Do not wait for the daemon: a late call could be applied to the container's next run.
        client: dirs.client().with_daemon_wait(Duration::ZERO),
        awaits_address: membership.join.no_ip,
        has_had_address: !membership.join.no_ip,
        is_healthy: false,
        phase: Phase::default(),
        membership,
    };
    let [mut interval, longest] = INTERVALS;
    let mut was_failing = false;
    while !process.ends_within(interval)? {
        interval = longest.min(interval + interval / 2);
        // Each is tried, whatever happens to the others.
        let outcome = follower
            .follow_phase()
            .and(follower.follow_address())
            .and(follower.follow_health());
        let is_failing = outcome.is_err();
        if let Err(error) = outcome
            && !was_failing
        {
            let instance = &follower.membership.instance;
            Log::default().warn(&error.context(format!("{instance} stays listed as it is, for now")));
        }
        was_failing = is_failing;
    }
    Ok(())
}

impl Follower {
    /// The wrapper has told the daemon already, unless that was away.
    fn follow_phase(&mut self) -> Result<()> {
        let Some(bundle) = &self.membership.bundle else {
            return Ok(());
        };
        let phase = Phase::read(bundle)?;
        if phase != self.phase {
            phase.report(&self.membership, &self.client)?;
            self.phase = phase;
        }
        Ok(())
    }

    fn follow_address(&mut self) -> Result<()> {
        if !self.membership.follows_address {
            return Ok(());
        }
        // An engine sets up the network before it starts the program. So a container that has none by then
        // will get none.
        let wants_one = self.has_had_address || self.membership.network.is_some() || !has_begun(self.pid)?;
        let mut now = self.membership.clone();
        now.set_address(now.find_address(self.pid)?);
        let awaits_address = now.join.no_ip && wants_one;

        // In this order, it is never listed as ready while it lacks the address.
        if awaits_address {
            self.set_awaiting(true)?;
        }
        if now.join != self.membership.join {
            let update = Join {
                keep_readiness: true,
                ..now.join.clone()
            };
            self.client.join(&now.app, &update)?;
            self.has_had_address |= !now.join.no_ip;
            self.membership = now;
        }
        self.set_awaiting(awaits_address)
    }

    fn set_awaiting(&mut self, awaits_address: bool) -> Result<()> {
        if awaits_address != self.awaits_address {
            self.membership
                .report(&self.client, UnreadyCause::NoAddress, awaits_address)?;
            self.awaits_address = awaits_address;
        }
        Ok(())
    }

    fn follow_health(&mut self) -> Result<()> {
        let Some(HealthSource {
            engine_socket,
            docker_id,
        }) = &self.membership.health
        else {
            return Ok(());
        };
        let container: Value = Engine(engine_socket).get(&format!("/containers/{docker_id}/json"))?;
        let health = container["State"]["Health"]["Status"].as_str();
        let is_healthy = health.context("the engine gives no health")? == "healthy";
        if is_healthy != self.is_healthy {
            self.membership
                .report(&self.client, UnreadyCause::Own, !is_healthy)?;
            self.is_healthy = is_healthy;
        }
        Ok(())
    }
}

/// Whether the runtime's process has become the container's program. The kernel flags a fork until it runs one.
fn has_begun(pid: u32) -> Result<bool> {
    const FLAGS_AFTER_NAME: usize = 6;
    let stat = std::fs::read(format!("/proc/{pid}/stat"))?;
    let stat = String::from_utf8_lossy(&stat);
    let flags = stat
        .rsplit(')')
        .next()
        .and_then(|rest| rest.split_whitespace().nth(FLAGS_AFTER_NAME));
    let flags: u32 = flags.context("its stat file is cut short")?.parse()?;
    Ok(flags & libc::PF_FORKNOEXEC as u32 == 0)
}
