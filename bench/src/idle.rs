//! What an idle daemon takes from a node, beside an idle NodeManager.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::report::{Figure, Report};
use crate::rig::{self, Daemon};

/// Lets start-up work and spare threads end.
const SETTLE: Duration = Duration::from_secs(15);
const WINDOW: Duration = Duration::from_secs(30);

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let cluster = Cluster::start()?;
    let daemon = Daemon::start(binary, &format!("hadoop_conf = {:?}", cluster.node_conf()))?;
    let node_manager = cluster.node_manager()?;
    sleep(SETTLE);
    let shares = core_shares(&[daemon.pids()?, vec![node_manager]])?;
    let [ours, theirs] = [daemon.memory()?, rig::pss(node_manager)?].map(Figure::Bytes);
    report.compare("idle memory (PSS)", ours, "a NodeManager", theirs, None);
    let shares = format!("{:.2}%; a NodeManager: {:.2}%", shares[0], shares[1]);
    report.note("idle share of a core", shares);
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
        let mut command = Command::new(rig::HADOOP_TOOL);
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
