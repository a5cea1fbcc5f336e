//! What a change of a large document costs on 200 nodes.

use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::cluster::{Cluster, FOLLOWERS, NODES, REST};
use crate::cluster_probes::{Traffic, Views};
use crate::documents::Version;
use crate::report::{Figure, Report, percentile};
use crate::stand_in_yarn::app;

const CONTAINERS: usize = 5000;
const ROUNDS: u64 = 7;

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let traffic = Traffic::count()?;
    let cluster = Cluster::start(binary, NODES, 1)?;
    let today = changes(&cluster, &traffic)?;
    let what = "one container of 5,000 changes";
    let document = Figure::Bytes(Version::new(0, CONTAINERS, 0).document.len() as u64);
    report.compare(
        format!("{what}: bytes to and from each follower"),
        Figure::Bytes(today.bytes),
        "the document",
        document,
        Some(0.01),
    );
    report.note(
        "the leader's CPU time for each follower, beyond its own publish",
        Figure::Time(today.leader_cpu.saturating_sub(today.local_cpu) / FOLLOWERS as u32),
    );
    Ok(())
}

/// Medians.
struct Cost {
    bytes: u64,
    leader_cpu: Duration,
    local_cpu: Duration,
}

fn changes(cluster: &Cluster, traffic: &Traffic) -> Result<Cost> {
    let (leader, shared, local) = (&cluster.daemons[0], app(0), "local".parse()?);
    let (mut bytes, mut times) = (Vec::new(), <[Vec<Duration>; 2]>::default());
    for number in 0..=ROUNDS {
        let document = Version::new(number, CONTAINERS, 0).document;
        let cpu = leader.cpu_time()?;
        leader.client.publish(&local, document.as_bytes(), None)?;
        let local_cpu = leader.cpu_time()? - cpu;

        let mut views = Views::watch(cluster, &shared, "service.json")?;
        let (cpu, sent) = (leader.cpu_time()?, traffic.bytes()?);
        leader.client.publish(&shared, document.as_bytes(), None)?;
        views.wait_until_all(|_| true)?;
        thread::sleep(REST / 4);
        let (leader_cpu, sent) = (leader.cpu_time()? - cpu, traffic.bytes()? - sent);
        anyhow::ensure!(
            views.all_hold(document.as_bytes()),
            "a node shows another document"
        );
        // The first round sends the whole document.
        if number > 0 {
            bytes.push(sent / FOLLOWERS);
            times
                .iter_mut()
                .zip([leader_cpu, local_cpu])
                .for_each(|(all, one)| all.push(one));
        }
        thread::sleep(REST);
    }
    let [leader_cpu, local_cpu] = times.map(|samples| percentile(&samples, 50));
    Ok(Cost {
        bytes: percentile(&bytes, 50),
        leader_cpu,
        local_cpu,
    })
}
