//! The commands for a whole cluster, and a spread replacement, on 200 daemons.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::cluster::{Cluster, MANIFEST_POLL, NODES};
use crate::report::{Figure, Report, interleave, percentile};
use crate::rig::{self, signal};
use crate::stand_in_yarn::host;
use crate::start::timed;

const FROZEN: [usize; 5] = [0, 7, 99, 100, 199];
const DEADLINE: Duration = Duration::from_secs(2);
const SPREAD: Duration = Duration::from_secs(40);

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let cluster = Cluster::start(binary, 0)?;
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

    for version in [1, 2] {
        std::fs::write(cluster.manifest(), manifest(version).to_string())?;
        rig::output_of(
            cluster_command(&["aux", "list", "--wait", "2m", "--settle", "0"])
                .arg("--manifest")
                .arg(cluster.manifest()),
        )?;
    }
    spread(&cluster, report)
}

/// A service that takes a second to start. It prints when it stops, and when it is ready.
fn manifest(version: u32) -> Value {
    let command = r#"trap 'date +"stopped %s%3N"; exit' TERM; sleep 1; date +"ready %s%3N"
        : > "$AUX_SERVICE_READY_FILE"; sleep 3600 & wait"#;
    let service = json!({
        "name": "files", "version": version, "launch_command": command, "readiness_check": {"type": "FILE"},
        "spread": SPREAD.as_secs(),
    });
    json!({"services": [service]})
}

fn spread(cluster: &Cluster, report: &mut Report) -> Result<()> {
    let mut outages = Vec::new();
    for daemon in &cluster.daemons {
        let log = std::fs::read_to_string(daemon.dir.join("services/files/service.log"))?;
        let last = |word| {
            log.lines()
                .rev()
                .find_map(|line| line.strip_prefix(word)?.parse::<u64>().ok())
        };
        let (stopped, ready) = last("stopped ")
            .zip(last("ready "))
            .context("a service was not replaced")?;
        outages.push(stopped..ready);
    }
    std::fs::write(cluster.manifest(), r#"{"services": []}"#)?;
    for daemon in &cluster.daemons {
        rig::wait_until("the service to stop", || {
            daemon
                .client
                .status()
                .ok()?
                .aux_services
                .services
                .is_empty()
                .then_some(())
        })?;
    }
    let down_at = |time| outages.iter().filter(|outage| outage.contains(&time)).count();
    let most = outages
        .iter()
        .map(|outage| down_at(outage.start))
        .max()
        .unwrap_or_default();
    let down_ms: u64 = outages.iter().map(|outage| outage.end - outage.start).sum();
    // A node's turn counts from when it reads the edit.
    let share =
        (down_ms as f64 + NODES as f64 * MANIFEST_POLL.as_millis() as f64) / SPREAD.as_millis() as f64;
    let what = format!(
        "most of {NODES} nodes down at once, a 1 s restart spread over {} s",
        SPREAD.as_secs()
    );
    report.check(
        what,
        most,
        format!("its share, {share:.1}"),
        most as f64 <= share.ceil(),
    );
    report.note(
        "the same, on average",
        format!("{:.1}", down_ms as f64 / SPREAD.as_millis() as f64),
    );
    Ok(())
}
