//! A publish when each of 500 file watches began at another version, as in a service that grew one instance at a time.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use inotify::{Inotify, WatchMask};
use yarn_sysfs_client::AppId;

use crate::publish::small_version;
use crate::report::{Report, Trial, interleave, percentile};
use crate::rig::{self, Daemon};

const WATCHES: u64 = 500;

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let (daemon, apps): (_, [AppId; 2]) = (Daemon::start(binary, "")?, ["grown".parse()?, "same".parse()?]);
    let publish = |app, number| {
        daemon
            .client
            .publish(app, small_version(number).document.as_bytes(), None)
    };
    let watch = |inotify: &Inotify, app: &AppId| {
        let file = daemon.dir.join(format!("fs/apps/{app}/sysfs/service.json"));
        inotify.watches().add(file, WatchMask::CLOSE_WRITE)
    };
    // A user may have only 128 instances, and one instance has one watch on each version.
    let instances = (0..100).map(|_| Inotify::init()).collect::<Result<Vec<_>, _>>()?;
    let mut oldest = Inotify::init()?;
    publish(&apps[1], 0)?;
    for number in 0..WATCHES {
        publish(&apps[0], number)?;
        let instance = &instances[number as usize % instances.len()];
        watch(if number == 0 { &oldest } else { instance }, &apps[0])?;
        watch(instance, &apps[1])?;
    }
    let mut next = WATCHES..;
    let mut timed = |app| {
        let (number, started) = (next.next().unwrap_or_default(), Instant::now());
        publish(app, number).map(|_| started.elapsed())
    };
    // One after the other, so that neither pays for the other's background work.
    let mut medians = Vec::new();
    for app in apps.iter().rev() {
        let trial: Trial = Box::new(|| Ok(timed(app)?));
        medians.push(percentile(&interleave(300, &mut [trial])?[0], 50));
    }
    let what = format!("publish with {WATCHES} file watches, each begun at another version, p50");
    report.compare(what, medians[1], "all at one version", medians[0], Some(3.0));

    let mut buffer = [0; 4096];
    std::thread::sleep(Duration::from_secs(1));
    while oldest.read_events(&mut buffer).is_ok() {}
    let started = Instant::now();
    timed(&apps[0])?;
    let heard = rig::wait_until("the oldest watch", || {
        oldest.read_events(&mut buffer).ok().map(|_| started.elapsed())
    })?;
    report.note(
        "the oldest of those watches hears after",
        crate::report::Figure::Time(heard),
    );
    Ok(())
}
