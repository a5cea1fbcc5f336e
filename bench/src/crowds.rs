//! What one member's change costs among many, and beside other things that a node holds.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use yarn_sysfs_client::AppId;

use crate::cluster::Cluster;
use crate::cluster_probes::Traffic;
use crate::documents::Version;
use crate::members::{self, at_once, idle_process, join};
use crate::report::{Figure, Report, Trial, interleave, percentile};
use crate::rig::{self, Daemon, Process};
use crate::stand_in_yarn::app;
use crate::watchers::arrival_of;

const ROUNDS: usize = 5;
/// Enough for a large table to be stored whole a few times.
const CHANGES: usize = 400;

/// An application whose members are on the two followers of three nodes.
struct Crowd<'a> {
    cluster: &'a Cluster,
    app: AppId,
    size: usize,
    /// Those on the first follower.
    instances: Vec<String>,
    _holder: Process,
}

impl<'a> Crowd<'a> {
    fn gather(cluster: &'a Cluster, app: AppId, size: usize) -> Result<Self> {
        const CALLERS: usize = 50;
        let holder = idle_process()?;
        let (_, joined) = at_once(CALLERS, |caller| {
            let daemon = &cluster.daemons[1 + caller % 2];
            let enrol = |number| join(daemon, &app, &holder, Some(format!("c{number}")));
            (caller..size)
                .step_by(CALLERS)
                .map(enrol)
                .collect::<Result<Vec<_>>>()
        })?;
        let on_first = joined.into_iter().step_by(2).flatten();
        Ok(Self {
            instances: on_first.filter_map(|member| member.instance).collect(),
            cluster,
            app,
            size,
            _holder: holder,
        })
    }

    /// The CPU time of `daemons` for each change of readiness. The changes go round the members.
    fn changes(&self, daemons: &[Daemon]) -> Result<Trial<'_>> {
        let clock = cpu_clock(daemons)?;
        let unready = self.instances.iter().map(|instance| (instance, false));
        let ready = self.instances.iter().map(|instance| (instance, true));
        let mut changes = unready.chain(ready).cycle();
        Ok(Box::new(move || {
            let before = clock()?;
            for (instance, is_ready) in changes.by_ref().take(CHANGES) {
                let client = &self.cluster.daemons[1].client;
                client.set_ready(&self.app, instance, is_ready)?;
            }
            Ok((clock()? - before) / CHANGES as u32)
        }))
    }

    /// The CPU time of all daemons, and the leader's bytes, for each join or death. They come one by one.
    fn turnover(&self, traffic: &Traffic) -> Result<(Duration, u64)> {
        let daemons = &self.cluster.daemons;
        let (clock, counts) = (cpu_clock(daemons)?, members::watch(&daemons[2], &self.app)?);
        let (mut times, mut bytes) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let before = (clock()?, traffic.bytes()?);
            for _ in 0..CHANGES / 2 {
                let process = idle_process()?;
                join(&daemons[1], &self.app, &process, None)?;
                arrival_of(&counts, self.size as u64 + 1)?;
                process.kill_and_wait()?;
                arrival_of(&counts, self.size as u64)?;
            }
            times.push((clock()? - before.0) / CHANGES as u32);
            bytes.push((traffic.bytes()? - before.1) / CHANGES as u64);
        }
        Ok((percentile(&times, 50), percentile(&bytes, 50)))
    }
}

/// It finds the processes once, since a daemon's status costs CPU too.
fn cpu_clock(daemons: &[Daemon]) -> Result<impl Fn() -> Result<Duration> + use<>> {
    let pids = daemons.iter().map(Daemon::pids).collect::<Result<Vec<_>>>()?;
    Ok(move || pids.iter().flatten().copied().map(rig::cpu_time).sum())
}

fn medians<const N: usize>(mut trials: [Trial<'_>; N]) -> Result<[Duration; N]> {
    let samples = interleave(ROUNDS, &mut trials)?;
    Ok(std::array::from_fn(|side| percentile(&samples[side], 50)))
}

pub fn members(binary: &Path, report: &mut Report) -> Result<()> {
    let (traffic, cluster) = (Traffic::count()?, Cluster::start(binary, 3, 3)?);
    let gather = |number, size| Crowd::gather(&cluster, app(number), size);
    let (small, large, largest) = (gather(0, 100)?, gather(1, 4000)?, gather(2, 10_000)?);

    let (few, many) = (small.turnover(&traffic)?, large.turnover(&traffic)?);
    let what = "a join or a death among 4,000 members";
    report.compare(format!("{what}: CPU"), many.0, "among 100", few.0, Some(2.0));
    let (few, many) = (Figure::Bytes(few.1), Figure::Bytes(many.1));
    report.compare(format!("{what}: bytes"), many, "among 100", few, Some(2.0));

    let leader = &cluster.daemons[..1];
    let [few, many] = medians([small.changes(leader)?, largest.changes(leader)?])?;
    let what = "one change among 10,000 members: the leader's CPU";
    report.compare(what, many, "among 100", few, Some(3.0));
    Ok(())
}

pub fn beside(binary: &Path, report: &mut Report) -> Result<()> {
    let cluster = Cluster::start(binary, 3, 2)?;
    let document = Version::new(0, 20, 4 << 20).document;
    cluster.daemons[0]
        .client
        .publish(&app(1), document.as_bytes(), None)?;
    let (bare, laden) = (
        Crowd::gather(&cluster, app(0), 100)?,
        Crowd::gather(&cluster, app(1), 100)?,
    );
    let [alone, beside] = medians([bare.changes(&cluster.daemons)?, laden.changes(&cluster.daemons)?])?;
    report.compare(
        "one change beside a 4 MiB document: CPU",
        beside,
        "alone",
        alone,
        Some(1.3),
    );
    drop((bare, laden));
    drop(cluster);

    let cluster = Cluster::start(binary, 3, 51)?;
    let gather = |number| Crowd::gather(&cluster, app(number), 100);
    let crowds = (0..51).map(gather).collect::<Result<Vec<_>>>()?;
    let [beside] = medians([crowds[0].changes(&cluster.daemons)?])?;
    report.compare(
        "one change beside 50 other applications: CPU",
        beside,
        "alone",
        alone,
        Some(1.3),
    );
    Ok(())
}
