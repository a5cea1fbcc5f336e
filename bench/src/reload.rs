//! The time from saving a manifest until a view shows the service that it added as running.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;
use yarn_sysfs_client::View;
use yarn_sysfs_client::wire::aux_services::{AuxServiceState, AuxServicesStatus};

use crate::report::{Figure, Report, Trial, interleave, percentile};
use crate::rig::{Daemon, scratch};

const TARGET: Duration = Duration::from_millis(250);

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let dir = scratch()?;
    let manifest = dir.path().join("aux-services.json");
    let daemon = Daemon::start(binary, &format!("[aux_services]\nmanifest = {manifest:?}"))?;
    let mount = daemon.view(&"reload".parse()?)?;
    let view = View::open(mount.path())?;
    let mut watcher = view.watch()?;

    // Saves in place, as most editors do, and returns once that many services run.
    let mut edit = |count: usize| {
        let entry = json!({"name": "metrics", "configuration": {"properties": {"class.name": "prometheus"}}});
        let text = json!({"services": vec![entry; count]}).to_string();
        let started = Instant::now();
        fs::write(&manifest, text)?;
        loop {
            let status: AuxServicesStatus = view.read_json("aux-services.json")?.context("no status")?;
            let states = status.services.iter().map(|service| service.state);
            if states.eq(vec![AuxServiceState::Running; count]) {
                return Ok(started.elapsed());
            }
            watcher
                .wait(started + Duration::from_secs(30))
                .with_context(|| format!("{status:?}"))?;
        }
    };
    let add: Trial<'_> = Box::new(|| edit(0).and_then(|_| edit(1)));
    let samples = interleave(200, &mut [add])?.concat();

    let (what, p50) = (
        "manifest edit to a running in-process service",
        percentile(&samples, 50),
    );
    report.check(
        format!("{what}, p50"),
        Figure::from(p50),
        "under 250 ms",
        p50 < TARGET,
    );
    report.note(format!("{what}, p99"), Figure::from(percentile(&samples, 99)));
    Ok(())
}
