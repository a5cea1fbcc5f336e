//! `cluster status` on 200 daemons.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::cluster::{Cluster, NODES};
use crate::report::{Figure, Report, interleave, percentile};
use crate::rig::signal;
use crate::stand_in_yarn::host;
use crate::start::timed;

const FROZEN: [usize; 5] = [0, 7, 99, 100, 199];
const DEADLINE: Duration = Duration::from_secs(2);

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let cluster = Cluster::start(binary, NODES, 0)?;
    let cluster_command = |words: &[&str]| {
        let (mut command, dir) = (Command::new(binary), cluster.operator_dir.path());
        command
            .arg("cluster")
            .args(words)
            .arg("--hadoop-conf")
            .arg(dir)
            .arg("--token-file")
            .arg(dir.join("keys"));
        command
    };
    let mut one_node = Command::new(binary);
    one_node.arg("--dir").arg(&cluster.daemons[0].dir).arg("status");
    let samples = interleave(40, &mut [timed(cluster_command(&["status"])), timed(one_node)])?;
    let [all, one] = [0, 1].map(|side| percentile(&samples[side], 50));
    report.compare(
        format!("cluster status of {NODES} nodes, p50"),
        all,
        "one node's status",
        one,
        Some(20.0),
    );

    let frozen = FROZEN
        .iter()
        .map(|node| cluster.daemons[*node].pids())
        .collect::<Result<Vec<_>>>()?
        .concat();
    frozen.iter().try_for_each(|pid| signal(*pid, Signal::SIGSTOP))?;
    let started = Instant::now();
    let output =
        cluster_command(&["status", "--json", "--timeout", &DEADLINE.as_secs().to_string()]).output();
    let time = started.elapsed();
    frozen
        .iter()
        .rev()
        .try_for_each(|pid| signal(*pid, Signal::SIGCONT))?;
    let (output, mut names) = (output?, FROZEN.map(|node| host(node).to_string()));
    names.sort();
    let silent = &serde_json::from_slice::<Value>(&output.stdout)?["silent"];
    let names_them = *silent == json!([{"value": "no answer by the deadline", "hosts": names}]);
    let is_met = names_them && !output.status.success() && time < DEADLINE.mul_f64(1.1);
    report.check(
        "the same with 5 frozen, and a deadline of 2 s",
        Figure::Time(time),
        "ends by then, and names them",
        is_met,
    );
    Ok(())
}
