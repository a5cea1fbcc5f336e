//! Members that join in a crowd over 200 nodes, and one that flaps.

use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use yarn_sysfs_client::wire::members::Join;
use yarn_sysfs_client::{AppId, Member};

use crate::cluster::{Cluster, FOLLOWERS, NODES, REST};
use crate::cluster_probes::{Traffic, Views};
use crate::report::{Figure, Report};
use crate::rig::{Daemon, Process};
use crate::stand_in_yarn::app;

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let (traffic, cluster) = (Traffic::count()?, Cluster::start(binary, 3)?);
    let (few, many) = (
        joins(&cluster, &app(0), 100, &traffic)?,
        joins(&cluster, &app(1), 1000, &traffic)?,
    );
    let joining = format!("1,000 members join over {NODES} nodes");
    report.compare(
        format!("{joining}: until every node shows all"),
        many.0,
        "100",
        few.0,
        Some(10.0),
    );
    report.compare(
        format!("{joining}: bytes for each node"),
        Figure::Bytes(many.1),
        "100",
        Figure::Bytes(few.1),
        Some(10.0),
    );
    flapping(&cluster, &app(2), &traffic, report)
}

fn join(daemon: &Daemon, app: &AppId, process: &Process) -> Result<Member> {
    let join = Join {
        component: "web".into(),
        ip: Some("192.0.2.1".into()),
        pid: Some(process.0.id()),
        ..Join::default()
    };
    Ok(daemon.client.join(app, &join)?)
}

fn idle_process() -> Result<Process> {
    Ok(Process(Command::new("sleep").arg("600").spawn()?))
}

/// The time, and the bytes for each node.
fn joins(cluster: &Cluster, app: &AppId, count: usize, traffic: &Traffic) -> Result<(Duration, u64)> {
    let processes = (0..count).map(|_| idle_process()).collect::<Result<Vec<_>>>()?;
    let mut views = Views::watch(cluster, app, "members")?;
    let start = std::sync::Barrier::new(count + 1);
    let sent = traffic.bytes()?;
    let time = thread::scope(|scope| {
        let on_nodes = processes.iter().zip(cluster.daemons.iter().cycle());
        let callers: Vec<_> = on_nodes
            .map(|(process, daemon)| {
                let start = &start;
                scope.spawn(move || {
                    start.wait();
                    join(daemon, app, process)
                })
            })
            .collect();
        start.wait();
        let started = Instant::now();
        callers
            .into_iter()
            .try_for_each(|caller| caller.join().expect("a join does not panic").map(drop))?;
        views.wait_until_all(|file| {
            std::fs::read_to_string(file).is_ok_and(|it| it.lines().count() == count)
        })?;
        anyhow::Ok(started.elapsed())
    })?;
    let bytes = (traffic.bytes()? - sent) / FOLLOWERS;
    drop(processes);
    views.wait_until_all(|file| std::fs::read(file).is_ok_and(|members| members.is_empty()))?;
    thread::sleep(REST);
    Ok((time, bytes))
}

fn flapping(cluster: &Cluster, app: &AppId, traffic: &Traffic, report: &mut Report) -> Result<()> {
    const TIME: Duration = Duration::from_secs(5);
    let (daemon, process) = (&cluster.daemons[1], idle_process()?);
    let instance = join(daemon, app, &process)?
        .instance
        .context("a member has an instance")?;
    let (sent, started, mut flaps) = (traffic.bytes()?, Instant::now(), 0);
    while started.elapsed() < TIME {
        daemon.client.set_ready(app, &instance, flaps % 2 == 1)?;
        flaps += 1;
    }
    let rate = Figure::Bytes((traffic.bytes()? - sent) / FOLLOWERS / TIME.as_secs());
    report.note(
        format!(
            "a member flaps {} times a second: bytes a second for each node",
            flaps / TIME.as_secs()
        ),
        rate,
    );
    Ok(())
}
