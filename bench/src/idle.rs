//! What an idle daemon takes from a node, beside an idle NodeManager.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::documents::Version;
use crate::report::{Figure, Report};
use crate::rig::{self, Daemon};

/// Lets start-up work and spare threads end.
const SETTLE: Duration = Duration::from_secs(15);
const WINDOW: Duration = Duration::from_secs(30);

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let cluster = Cluster::start()
        .inspect_err(|error| report.note("NodeManager", format!("not run: {error:#}")))
        .ok();
    let mut daemons = vec![("idle", Daemon::start(binary, "")?)];
    daemons[0].1.client.publish(
        &"idle".parse()?,
        Version::sized(0, 4 << 10).document.as_bytes(),
        None,
    )?;
    if let Some(cluster) = &cluster {
        let config = format!("hadoop_conf = {:?}", cluster.node_conf());
        daemons.push(("idle and following YARN", Daemon::start(binary, &config)?));
    }
    let mut groups = daemons
        .iter()
        .map(|(_, daemon)| daemon.pids())
        .collect::<Result<Vec<_>>>()?;
    let node_manager = cluster.as_ref().map(Cluster::node_manager).transpose()?;
    groups.extend(node_manager.map(|pid| vec![pid]));

    sleep(SETTLE);
    let shares = core_shares(&groups)?;
    for ((label, daemon), share) in daemons.iter().zip(&shares) {
        let pss = Figure::Bytes(daemon.memory()?);
        let unreclaimable = daemon.unreclaimable_memory()?;
        let what = format!("{label}: PSS of all processes");
        match node_manager {
            Some(pid) => report.compare(what, pss, "NodeManager", Figure::Bytes(rig::pss(pid)?), None),
            None => report.note(what, pss),
        }
        report.check(
            format!("{label}: unreclaimable memory"),
            Figure::Bytes(unreclaimable),
            format!("under {}", Figure::Bytes(rig::IDLE_MEMORY_TARGET)),
            unreclaimable < rig::IDLE_MEMORY_TARGET,
        );
        report.check(
            format!("{label}: share of a core"),
            format!("{share:.3}%"),
            "under 0.1%",
            *share < 0.1,
        );
    }
    if let Some(share) = shares.get(daemons.len()) {
        report.note("idle NodeManager: share of a core", format!("{share:.3}%"));
    }
    Ok(())
}

/// In percent, for each group of processes, over one window.
fn core_shares(groups: &[Vec<u32>]) -> Result<Vec<f64>> {
    let times = || -> Result<Vec<Duration>> {
        groups
            .iter()
            .map(|pids| pids.iter().copied().map(rig::cpu_time).sum())
            .collect()
    };
    let (started, before) = (Instant::now(), times()?);
    sleep(WINDOW);
    let share =
        |(after, before): (Duration, Duration)| 100.0 * (after - before).div_duration_f64(started.elapsed());
    Ok(times()?.into_iter().zip(before).map(share).collect())
}

/// The trial cluster, without daemons of its own.
struct Cluster(TempDir);

impl Cluster {
    fn start() -> Result<Self> {
        let cluster = Self(rig::scratch()?);
        cluster.call(&["start", "--no-daemons"])?;
        Ok(cluster)
    }

    fn call(&self, args: &[&str]) -> Result<String> {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../hadoop/cluster"));
        let output = command
            .arg("--dir")
            .arg(self.0.path().join("c"))
            .args(args)
            .output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{}",
            errors.lines().last().unwrap_or_default()
        );
        Ok(String::from_utf8(output.stdout)?)
    }

    fn node_conf(&self) -> PathBuf {
        self.0.path().join("c/node1/conf")
    }

    fn node_manager(&self) -> Result<u32> {
        let status = self.call(&["status"])?;
        let pid = status
            .lines()
            .find_map(|line| line.strip_prefix("nm1 ")?.split_whitespace().next());
        Ok(pid.context("the cluster has no nm1")?.parse()?)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.call(&["stop"]).ok();
    }
}
