//! Keeps a container's restart policy alive while the node cannot take the container.
//!
//! Docker gives up on a container for good when the runtime refuses one restart. So the runtime creates it as
//! usual, and in place of `start` it is killed before its program has run. Docker then tries again, as after a crash.
//!
//! A policy with a limit would run out that way. Such a container is held before its first instruction instead,
//! and restarted when the node takes containers again.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_executor::Process;

use super::admission::Admission;
use super::docker_record::{DockerRecord, read_json};
use super::engine::Engine;
use super::log::Log;
use super::sidecar;

/// In the bundle, which containerd makes afresh for each start.
const MARKER: &str = "yarn-sysfs-put-off.json";
const INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PutOff {
    bundle: PathBuf,
    docker_id: String,
    has_retry_limit: bool,
    engine_socket: PathBuf,
}

impl PutOff {
    /// `None` without a restart policy. Also `None` for a first start, whose caller can be shown the refusal.
    pub fn of(record: &DockerRecord, id: &str, engine: Engine<'_>, log: &Log) -> Result<Option<Self>> {
        let policy = record.host_config()?.restart_policy;
        let restarts = record.has_been_started_before && !["", "no"].contains(&policy.name.as_str());
        Ok(log.bundle().filter(|_| restarts).map(|bundle| Self {
            bundle: bundle.into(),
            docker_id: id.into(),
            has_retry_limit: policy.maximum_retry_count > 0,
            engine_socket: engine.0.into(),
        }))
    }

    /// Turns the failure of a start into a start that is put off, if `this` allows it.
    pub fn absorb(this: Option<&Self>, outcome: Result<()>, log: &Log) -> Result<()> {
        let (Some(this), Err(cause)) = (this, &outcome) else {
            return outcome;
        };
        let marker = this.bundle.join(MARKER);
        std::fs::write(&marker, serde_json::to_vec(this)?)
            .with_context(|| format!("{cause:#}; and cannot write {}", marker.display()))?;
        let said = anyhow::anyhow!(
            "{cause:#}; container {:.12} will be started again",
            this.docker_id
        );
        // At `create`, standard error is the container's, so `docker logs` shows this.
        let _ = writeln!(std::io::stderr(), "yarn-sysfs: {said}");
        log.warn(&said);
        Ok(())
    }
}

/// Stands in for the runtime's `start`. Returns false for a container that is not put off.
pub(super) fn instead_of_start(bundle: &Path, dirs: &Dirs) -> Result<bool> {
    let Some(put_off) = read_json::<PutOff>(&bundle.join(MARKER))? else {
        return Ok(false);
    };
    let pid: u32 = read_json(&bundle.join("init.pid"))?.context("its bundle has no init.pid")?;
    if put_off.has_retry_limit && !takes_containers(dirs) {
        sidecar::spawn(
            &["hold", &serde_json::to_string(&put_off)?, &pid.to_string()],
            dirs,
        )?;
    } else if let Some(process) = Process::look_up(pid)? {
        process.signal(Signal::KILL)?;
    }
    Ok(true)
}

pub(super) fn hold(put_off: &PutOff, pid: u32, dirs: &Dirs) -> Result<()> {
    let Some(process) = Process::look_up(pid)? else {
        return Ok(());
    };
    while !process.ends_within(INTERVAL)? {
        if takes_containers(dirs) {
            let route = format!("/containers/{}/restart?t=0", put_off.docker_id);
            // If the engine cannot be asked to restart it, kill it. That uses up one retry, but does not hold
            // it for ever.
            return Engine(&put_off.engine_socket).post(&route).or_else(|error| {
                process.signal(Signal::KILL)?;
                Err(error)
            });
        }
    }
    Ok(())
}

fn takes_containers(dirs: &Dirs) -> bool {
    let is_draining = Admission::begin(dirs).and_then(|admission| admission.is_draining());
    is_draining.is_ok_and(|is_draining| !is_draining)
}
