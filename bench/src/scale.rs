//! A node at ten times a busy one's size: many applications, and recovery from a kill.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal;
use yarn_sysfs_client::AppId;

use crate::documents::Version;
use crate::publish;
use crate::report::{Figure, Report, interleave, percentile};
use crate::rig::{self, Daemon};

const DOCUMENT_BYTES: usize = 64 << 10;

fn node_with(binary: &Path, apps: u64) -> Result<Daemon> {
    let daemon = Daemon::start(binary, "")?;
    for index in 0..apps {
        daemon.client.publish(
            &format!("app{index}").parse()?,
            Version::sized(0, DOCUMENT_BYTES).document.as_bytes(),
            None,
        )?;
    }
    Ok(daemon)
}

/// The median latency on each daemon.
fn latencies(daemons: [&Daemon; 2]) -> Result<[Duration; 2]> {
    let app: AppId = "app0".parse()?;
    let views = [daemons[0].view(&app)?, daemons[1].view(&app)?];
    let trial = |side: usize| {
        publish::ours(&daemons[side].client, &app, views[side].path(), |number| {
            Version::sized(number, DOCUMENT_BYTES)
        })
    };
    let samples = interleave(500, &mut [trial(0)?, trial(1)?])?;
    Ok([0, 1].map(|side| percentile(&samples[side], 50)))
}

pub fn applications(binary: &Path, report: &mut Report) -> Result<()> {
    let (small, large) = (node_with(binary, 100)?, node_with(binary, 1000)?);
    let [at_100, at_1000] = latencies([&small, &large])?;
    report.compare(
        "publish of 64 KiB among 1,000 applications, p50",
        at_1000,
        "among 100",
        at_100,
        Some(1.5),
    );
    report.compare(
        "unreclaimable memory, 1,000 applications of 64 KiB",
        Figure::Bytes(large.unreclaimable_memory()?),
        "their documents",
        Figure::Bytes(1000 * DOCUMENT_BYTES as u64),
        Some(1.5),
    );
    Ok(())
}

pub fn recovery(binary: &Path, report: &mut Report) -> Result<()> {
    let (daemon, app) = (node_with(binary, 1000)?, "app999".parse()?);
    let (view, client) = (daemon.view(&app)?, yarn_sysfs_client::Client::new(&daemon.dir));
    let mut stalls = [Duration::ZERO; 2];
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
        stalls = [stalls[0].max(reader?), stalls[1].max(publisher?)];
    }
    for (caller, stall) in ["reader", "publisher"].into_iter().zip(stalls) {
        let what = format!("longest stall of a {caller}, 40 kills, 1,000 applications");
        let is_met = stall < Duration::from_millis(250);
        report.check(what, Figure::Time(stall), "under 250 ms", is_met);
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
