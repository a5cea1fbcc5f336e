//! A node at ten times a busy one's size: many applications, one large service, and recovery from a kill.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal;
use yarn_sysfs_client::{AppId, Method};

use crate::documents::Version;
use crate::publish;
use crate::report::{Figure, Report, Trial, interleave, percentile};
use crate::rig::{self, Daemon};

const DOCUMENT_BYTES: usize = 64 << 10;
const SERVICES: u64 = 50;

fn node_with(binary: &Path, apps: u64) -> Result<Daemon> {
    node_of(binary, apps, DOCUMENT_BYTES)
}

fn node_of(binary: &Path, apps: u64, document_bytes: usize) -> Result<Daemon> {
    let daemon = Daemon::start(binary, "")?;
    for index in 0..apps {
        daemon.client.publish(
            &format!("app{index}").parse()?,
            Version::sized(0, document_bytes).document.as_bytes(),
            None,
        )?;
    }
    Ok(daemon)
}

/// The median latency on each daemon, with versions of the given number of containers and size.
fn latencies(daemons: [&Daemon; 2], shapes: [(usize, usize); 2], rounds: usize) -> Result<[Duration; 2]> {
    let app: AppId = "app0".parse()?;
    let views = [daemons[0].view(&app)?, daemons[1].view(&app)?];
    let trial = |side: usize| {
        let (containers, size) = shapes[side];
        publish::ours(&daemons[side].client, &app, views[side].path(), move |number| {
            Version::new(number, containers, size)
        })
    };
    let samples = interleave(rounds, &mut [trial(0)?, trial(1)?])?;
    Ok([0, 1].map(|side| percentile(&samples[side], 50)))
}

pub fn applications(binary: &Path, report: &mut Report) -> Result<()> {
    let (small, large) = (node_with(binary, 100)?, node_with(binary, 1000)?);
    let [at_100, at_1000] = latencies([&small, &large], [(DOCUMENT_BYTES / 260, DOCUMENT_BYTES); 2], 500)?;
    report.compare(
        "publish of 64 KiB among 1,000 applications, p50",
        at_1000,
        "among 100",
        at_100,
        Some(1.5),
    );
    for (label, apps, daemon) in [("100", 100, &small), ("1,000", 1000, &large)] {
        let memory = daemon.unreclaimable_memory()?;
        let budget = rig::IDLE_MEMORY_TARGET + apps * DOCUMENT_BYTES as u64 * 3 / 2;
        report.note(
            format!("PSS, {label} applications of 64 KiB"),
            Figure::Bytes(daemon.memory()?),
        );
        let what = format!("unreclaimable memory, {label} applications of 64 KiB");
        report.check(
            what,
            Figure::Bytes(memory),
            format!("at most {}", Figure::Bytes(budget)),
            memory <= budget,
        );
    }
    Ok(())
}

pub fn containers(binary: &Path, report: &mut Report) -> Result<()> {
    let daemons = [node_with(binary, 0)?, node_with(binary, 0)?];
    let [at_500, at_5000] = latencies([&daemons[0], &daemons[1]], [(500, 0), (5000, 0)], 200)?;
    report.compare(
        "publish of 5,000 containers, p50",
        at_5000,
        "of 500",
        at_500,
        Some(10.0),
    );
    // One small service fits in the heap's slack, and would add nothing.
    let growth = |daemon: &Daemon, containers| {
        let (before, document) = (
            daemon.unreclaimable_memory()?,
            Version::new(0, containers, 0).document,
        );
        for index in 1..=SERVICES {
            daemon
                .client
                .publish(&format!("app{index}").parse()?, document.as_bytes(), None)?;
        }
        anyhow::Ok(Figure::Bytes(
            daemon.unreclaimable_memory()?.saturating_sub(before) / SERVICES,
        ))
    };
    let [small, large] = [growth(&daemons[0], 500)?, growth(&daemons[1], 5000)?];
    report.compare(
        "memory for each service of 5,000 containers",
        large,
        "of 500",
        small,
        Some(10.0),
    );
    Ok(())
}

/// A drain changes `node.json` in every view. A cold start makes every view from the disk.
pub fn node_wide(binary: &Path, report: &mut Report) -> Result<()> {
    let start = |apps| node_of(binary, apps, 4 << 10).map(|daemon| (daemon, apps));
    let mut daemons = [start(1000)?, start(10_000)?];
    fn node_file(daemon: &Daemon, index: u64) -> std::io::Result<String> {
        std::fs::read_to_string(daemon.dir.join(format!("fs/apps/app{index}/sysfs/node.json")))
    }
    let change = |(daemon, apps): &(Daemon, u64), method, state| {
        let started = Instant::now();
        daemon.client.call_raw(method, "/v1/drain", b"{}")?;
        // The last by name is the last to change.
        let has_it = |index| node_file(daemon, index).is_ok_and(|file| file.contains(state));
        rig::wait_until("the last view", || has_it(apps - 1).then_some(()))?;
        let time = started.elapsed();
        rig::wait_until("every view", || (0..*apps).all(has_it).then_some(time))
    };
    let both_ways = |node| -> Trial {
        Box::new(move || {
            Ok((change(node, Method::Post, "draining")? + change(node, Method::Delete, "running")?) / 2)
        })
    };
    let changes = interleave(3, &mut [both_ways(&daemons[0]), both_ways(&daemons[1])])?;
    let [small, large] = [0, 1].map(|side| percentile(&changes[side], 50));
    report.compare(
        "a node-wide change, 10,000 applications",
        large,
        "1,000",
        small,
        Some(10.0),
    );

    let mut restarts: Vec<_> = daemons
        .iter_mut()
        .map(|(daemon, apps)| -> Trial {
            Box::new(move || {
                let time = daemon.restart()?;
                (0..*apps).try_for_each(|index| node_file(daemon, index).map(drop))?;
                Ok(time)
            })
        })
        .collect();
    let starts: Vec<_> = interleave(3, &mut restarts)?
        .iter()
        .map(|times| percentile(times, 50))
        .collect();
    let what = "a cold start, 10,000 applications";
    report.compare(what, starts[1], "1,000", starts[0], Some(10.0));
    Ok(())
}

pub fn recovery(binary: &Path, report: &mut Report) -> Result<()> {
    let (daemon, app) = (node_with(binary, 1000)?, "app999".parse()?);
    let (view, client) = (daemon.view(&app)?, yarn_sysfs_client::Client::new(&daemon.dir));
    for role in ["server", "agent"] {
        let is_over = &AtomicBool::new(false);
        let [reader, publisher] = thread::scope(|scope| {
            // A missing name is never cached, so each look needs the server.
            let reader = scope.spawn(|| {
                longest(is_over, |_| {
                    Ok(view.path().join("missing").try_exists().map(drop)?)
                })
            });
            let publish = |number| {
                Ok(client
                    .publish(&app, Version::sized(number, 4 << 10).document.as_bytes(), None)
                    .map(drop)?)
            };
            let publisher = scope.spawn(move || longest(is_over, publish));
            let killed = (0..20).try_for_each(|_| {
                thread::sleep(Duration::from_millis(700));
                rig::signal(daemon.pid(role)?, Signal::SIGKILL)
            });
            thread::sleep(Duration::from_millis(700));
            is_over.store(true, SeqCst);
            killed.map(|()| [reader, publisher].map(|caller| caller.join().expect("a caller does not panic")))
        })?;
        for (caller, stall) in [("reader", reader?), ("publisher", publisher?)] {
            let what = format!("longest stall of a {caller}, 20 kills of the {role}, 1,000 applications");
            report.check(
                what,
                Figure::Time(stall),
                "under 250 ms",
                stall < Duration::from_millis(250),
            );
        }
    }
    Ok(())
}

fn longest(is_over: &AtomicBool, call: impl Fn(u64) -> Result<()>) -> Result<Duration> {
    let mut longest = Duration::ZERO;
    for number in (1..).take_while(|_| !is_over.load(SeqCst)) {
        let started = Instant::now();
        call(number)?;
        longest = longest.max(started.elapsed());
        thread::sleep(Duration::from_millis(1));
    }
    Ok(longest)
}
