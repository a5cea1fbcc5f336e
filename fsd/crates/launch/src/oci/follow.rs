//! A process beside a member container, which tells the daemon what the engine settles after the hooks:
//! its address, and its health. It outlives restarts of both, and ends with the container.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use serde_json::Value;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::View;
use yarn_sysfs_executor::Process;

use super::engine;
use super::log::Log;
use super::member::{HealthSource, Membership, address_of};

/// After this long, a container with no address is taken to have no network.
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(3);
const ADDRESS_INTERVAL: Duration = Duration::from_millis(10);
const HEALTH_INTERVAL: Duration = Duration::from_millis(500);

pub(super) fn is_needed(membership: &Membership) -> bool {
    membership.join.ip.is_none() || membership.health.is_some()
}

pub(super) fn follow(mut membership: Membership, dirs: &Dirs) -> Result<()> {
    let client = dirs.client();
    let pid = membership.join.pid.context("the container has no process")?;
    let Some(container) = Process::look_up(pid)?.map(|it| it.open()).transpose()?.flatten() else {
        return Ok(());
    };
    if membership.join.ip.is_none() {
        let began = Instant::now();
        while membership.join.ip.is_none() && began.elapsed() < ADDRESS_TIMEOUT {
            if ends_within(&container, ADDRESS_INTERVAL)? {
                return Ok(());
            }
            membership.join.ip = address_of(pid)?.map(|ip| ip.to_string());
        }
        // The program may have said `ready` by now.
        let members = View::open(dirs.view(&membership.app))?.members()?;
        let is_ready = members
            .iter()
            .any(|it| it.instance.as_ref() == Some(&membership.instance) && it.is_ready());
        membership.join.unready &= !is_ready;
        client.join(&membership.app, &membership.join)?;
    }
    let Some(source) = &membership.health else {
        return Ok(());
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let (mut told, mut is_failing) = (false, false);
    while !ends_within(&container, HEALTH_INTERVAL)? {
        let outcome = runtime.block_on(is_healthy(source)).and_then(|is_healthy| {
            if is_healthy != told {
                client.set_ready(&membership.app, &membership.instance, is_healthy)?;
                told = is_healthy;
            }
            Ok(())
        });
        let was_failing = std::mem::replace(&mut is_failing, outcome.is_err());
        if let (Err(error), false) = (outcome, was_failing) {
            Log::default()
                .warn(&error.context(format!("the readiness of {} stays as it is", membership.instance)));
        }
    }
    Ok(())
}

async fn is_healthy(
    HealthSource {
        engine_socket,
        docker_id,
    }: &HealthSource,
) -> Result<bool> {
    let container: Value = engine::get(engine_socket, &format!("/containers/{docker_id}/json"))
        .await
        .with_context(|| format!("cannot ask {}", engine_socket.display()))?;
    Ok(container["State"]["Health"]["Status"]
        .as_str()
        .context("the engine gives no health")?
        == "healthy")
}

fn ends_within(process: &OwnedFd, time: Duration) -> Result<bool> {
    let timeout = time.try_into()?;
    Ok(rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&timeout)))? > 0)
}
