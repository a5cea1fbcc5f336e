//! What a member on one node waits for from another, beside a cluster of etcd.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;
use yarn_sysfs_client::AppId;
use yarn_sysfs_client::wire::{AddressList, SetAddress};

use crate::cluster::Cluster;
use crate::etcd::{self, Etcd};
use crate::members::{self, at_once, idle_process, join};
use crate::report::{Report, Trial, interleave, percentile};
use crate::rig::{Daemon, Process};
use crate::stand_in_yarn::app;
use crate::watchers::{self, Arrivals, arrival_of};

const PEER: &str = "etcd";
/// What etcd stores for a member.
const MEMBER: &str = "web 192.0.2.1 READY";
const BURST: usize = 150;
/// Lets the last trial's background work end.
const REST: Duration = Duration::from_millis(5);

/// Each goes from one follower to a watcher on the other.
pub fn changes(binary: &Path, report: &mut Report) -> Result<()> {
    let (cluster, etcd) = (Cluster::start(binary, 3, 4)?, Etcd::cluster()?);
    let (writer, reader) = (&cluster.daemons[1], &cluster.daemons[2]);
    for (case, count, rounds, target) in [(0, 1, 500, 1.0), (2, BURST, 20, 0.5)] {
        let clients = (0..count).map(|_| etcd.client(1)).collect::<Result<Vec<_>>>()?;
        let [addressed, joined] = [app(case), app(case + 1)];
        let mut trials = [
            our_addresses(writer, reader, &addressed, count)?,
            etcd_addresses(&etcd, &clients, &addressed)?,
            our_deaths(writer, reader, &joined, count)?,
            etcd_deaths(&etcd, &clients, &joined)?,
        ];
        let samples = interleave(rounds, &mut trials)?;
        let names = match count {
            1 => ["an address".into(), "a death".into()],
            _ => ["addresses", "deaths"].map(|what| format!("a burst of {count} {what}")),
        };
        for (name, pair) in names.iter().zip(samples.chunks(2)) {
            let what = format!("{name} on one follower, to a watcher's read on another");
            report.compare_percentiles(&what, &pair[0], PEER, &pair[1], [Some(target); 2]);
        }
    }
    Ok(())
}

/// Each round gives every name the round's number as its port. `arrivals` has the sum of the ports.
fn addresses<'a>(
    arrivals: Arrivals,
    count: usize,
    set: impl Fn(usize, u16) -> Result<()> + Sync + 'a,
) -> Trial<'a> {
    let mut port = 0;
    Box::new(move || {
        port += 1;
        sleep(REST);
        let (started, _) = at_once(count, |number| set(number, port))?;
        Ok(arrival_of(&arrivals, count as u64 * u64::from(port))? - started)
    })
}

fn our_addresses<'a>(writer: &'a Daemon, reader: &Daemon, app: &'a AppId, count: usize) -> Result<Trial<'a>> {
    let sum = |file: &[u8]| {
        let list: AddressList = serde_json::from_slice(file).ok()?;
        Some(list.addresses.iter().map(|it| u64::from(it.port)).sum())
    };
    let arrivals = watchers::watch(&reader.view_path(app), "addresses.json", "addresses.json", sum)?;
    Ok(addresses(arrivals, count, move |number, port| {
        let address = SetAddress {
            host: "192.0.2.1".into(),
            port,
            ..SetAddress::default()
        };
        let name = format!("name-{number}").parse()?;
        writer
            .client
            .set_address(app, &name, &address, &Default::default())?;
        Ok(())
    }))
}

fn etcd_addresses<'a>(etcd: &Etcd, clients: &'a [etcd::Client], app: &'a AppId) -> Result<Trial<'a>> {
    let port = |value: &[u8]| str::from_utf8(value).ok()?.rsplit(':').next()?.parse().ok();
    let arrivals = etcd.watch(2, app.as_str(), port)?;
    Ok(addresses(arrivals, clients.len(), move |number, port| {
        clients[number].put(&format!("{app}/name-{number}"), &format!("192.0.2.1:{port}"))
    }))
}

/// `enrol` makes a member of a process, and `notice` is called once that has been killed.
fn deaths<'a, T: Send + Sync>(
    arrivals: Arrivals,
    count: usize,
    enrol: impl Fn(usize, &Process) -> Result<T> + Sync + 'a,
    notice: impl Fn(usize, &T) -> Result<()> + Sync + 'a,
) -> Trial<'a> {
    Box::new(move || {
        let processes = idle_processes(count)?;
        let (_, members) = at_once(count, |number| enrol(number, &processes[number]))?;
        arrival_of(&arrivals, count as u64)?;
        sleep(REST);
        let (started, _) = at_once(count, |number| {
            processes[number].kill_and_wait()?;
            notice(number, &members[number])
        })?;
        Ok(arrival_of(&arrivals, 0)? - started)
    })
}

fn idle_processes(count: usize) -> Result<Vec<Process>> {
    (0..count).map(|_| idle_process()).collect()
}

fn our_deaths<'a>(writer: &'a Daemon, reader: &Daemon, app: &'a AppId, count: usize) -> Result<Trial<'a>> {
    let enrol = move |_, process: &Process| join(writer, app, process, None);
    Ok(deaths(members::watch(reader, app)?, count, enrol, |_, _| Ok(())))
}

/// The member's parent revokes its lease at once. Left alone, a lease takes seconds to run out.
fn etcd_deaths<'a>(etcd: &Etcd, clients: &'a [etcd::Client], app: &'a AppId) -> Result<Trial<'a>> {
    let arrivals = etcd.watch(2, app.as_str(), |_| Some(1))?;
    let enrol = move |number: usize, _: &Process| clients[number].register(app.as_str(), MEMBER);
    Ok(deaths(arrivals, clients.len(), enrol, move |number, lease| {
        clients[number].revoke(*lease)
    }))
}

/// etcd has one watcher for each of our nodes, and each of its members has its connection open already.
pub fn ranks(binary: &Path, report: &mut Report) -> Result<()> {
    const NODES: usize = 50;
    const MEMBERS: usize = 1000;
    let (cluster, etcd, app) = (Cluster::start(binary, NODES, 1)?, Etcd::cluster()?, app(0));
    let until_all = |watchers: &[Arrivals], count: usize| {
        let times = watchers.iter().map(|it| arrival_of(it, count as u64));
        anyhow::Ok(
            times
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .max()
                .expect("there are nodes"),
        )
    };

    let watch = |daemon| members::watch(daemon, &app);
    let our_watchers = cluster.daemons.iter().map(watch).collect::<Result<Vec<_>>>()?;
    let ours: Trial = Box::new(|| {
        let processes = idle_processes(MEMBERS)?;
        sleep(crate::cluster::REST);
        let enrol = |number: usize| join(&cluster.daemons[number % NODES], &app, &processes[number], None);
        let (started, _) = at_once(MEMBERS, enrol)?;
        let time = until_all(&our_watchers, MEMBERS)? - started;
        drop(processes);
        until_all(&our_watchers, 0).map(|_| time)
    });

    let watch = |node| etcd.watch(node, "member/", |_| Some(1));
    let etcd_watchers = (0..NODES).map(watch).collect::<Result<Vec<_>>>()?;
    let clients = (0..MEMBERS)
        .map(|it| etcd.client(it))
        .collect::<Result<Vec<_>>>()?;
    let theirs: Trial = Box::new(|| {
        sleep(crate::cluster::REST);
        let (started, leases) = at_once(MEMBERS, |number| clients[number].register("member/", MEMBER))?;
        let time = until_all(&etcd_watchers, MEMBERS)? - started;
        at_once(MEMBERS, |number| clients[number].revoke(leases[number]))?;
        until_all(&etcd_watchers, 0).map(|_| time)
    });

    let samples = interleave(5, &mut [ours, theirs])?;
    let what = format!("1,000 members on {NODES} nodes each take a rank, until every node shows all");
    let [ours, theirs] = [0, 1].map(|side| percentile(&samples[side], 50));
    report.compare(what, ours, PEER, theirs, Some(0.5));
    Ok(())
}

/// Members join without a break on a node that stays a follower. One of them meets the handover.
pub fn moves(binary: &Path, report: &mut Report) -> Result<()> {
    let (cluster, app) = (Cluster::start(binary, 3, 1)?, app(0));
    let process = idle_process()?;
    let timed_join = |node: usize| {
        let daemon = &cluster.daemons[node % 3];
        let started = Instant::now();
        let member = join(daemon, &app, &process, None)?;
        let time = started.elapsed();
        daemon.client.leave(&app, &member.instance.unwrap_or_default())?;
        anyhow::Ok(time)
    };
    let (mut quiet, mut first) = (Vec::new(), Vec::new());
    for _ in 0..15 {
        let (attempt, node) = cluster.yarn.move_masters();
        let (moved, mut slowest) = (Instant::now(), Duration::ZERO);
        while !has_followed(&cluster.daemons[(node + 1) % 3], &app, attempt)? {
            ensure!(
                moved.elapsed() < Duration::from_secs(60),
                "the leader has not moved"
            );
            slowest = slowest.max(timed_join(node + 1)?);
        }
        first.push(slowest.max(timed_join(node + 1)?));
        for _ in 0..20 {
            quiet.push(timed_join(node + 1)?);
        }
    }
    let what = "the slowest join while a master moves";
    let [first, quiet] = [first, quiet].map(|samples| percentile(&samples, 50));
    report.compare(what, first, "a quiet join", quiet, Some(10.0));
    Ok(())
}

fn has_followed(daemon: &Daemon, app: &AppId, attempt: usize) -> Result<bool> {
    let record = std::fs::read(daemon.dir.join(format!("state/apps/{app}.json")))?;
    let record: Value = serde_json::from_slice(&record)?;
    Ok(record["replica"]["state"]["position"]["term"]["attempt"] == attempt)
}
