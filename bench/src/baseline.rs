//! Today's binary beside an earlier one: a read, a publish and a start on each, in turn.
//!
//! The earlier binary runs twice. The ratio between its two daemons is the noise of the run.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use yarn_sysfs_client::AppId;

use crate::documents::Version;
use crate::report::{Report, Trial, interleave, percentile};
use crate::rig::{Daemon, Mount};
use crate::{publish, read, start};

/// Two daemons of one binary differ by a few percent at the median.
const TOLERANCE: f64 = 1.05;

pub fn run(binary: &Path, baseline: &Path, report: &mut Report) -> Result<()> {
    let daemons = [
        Daemon::start(binary, "")?,
        Daemon::start(baseline, "")?,
        Daemon::start(baseline, "")?,
    ];
    reads(&daemons, report)?;
    publishes(&daemons, report)?;
    starts(&daemons, report)
}

fn reads(daemons: &[Daemon], report: &mut Report) -> Result<()> {
    let app: AppId = "read".parse()?;
    let views = daemons
        .iter()
        .map(|daemon| daemon.view(&app))
        .collect::<Result<Vec<_>>>()?;
    let tmpfs = Mount::tmpfs()?;
    for (label, size, batch) in read::SIZES {
        let document = Version::sized(1, size).document;
        for daemon in daemons {
            daemon.client.publish(&app, document.as_bytes(), None)?;
        }
        fs::write(tmpfs.path().join("service.json"), &document)?;
        let mounts = views.iter().chain([&tmpfs]);
        let mut trials: Vec<_> = mounts
            .map(|mount| read::file(mount.path().join("service.json"), batch))
            .collect();
        add_rows(
            report,
            &format!("warm read, {label}"),
            50,
            "tmpfs",
            &interleave(200, &mut trials)?,
        );
    }
    Ok(())
}

fn publishes(daemons: &[Daemon], report: &mut Report) -> Result<()> {
    let app: AppId = "publish".parse()?;
    let views = daemons
        .iter()
        .map(|daemon| daemon.view(&app))
        .collect::<Result<Vec<_>>>()?;
    let tmpfs = Mount::tmpfs()?;
    let mut trials = Vec::new();
    for (daemon, view) in daemons.iter().zip(&views) {
        trials.push(publish::ours(
            &daemon.client,
            &app,
            view.path(),
            publish::small_version,
        )?);
    }
    trials.push(publish::renames(tmpfs.path())?);
    let samples = interleave(2000, &mut trials)?;
    for percent in [50, 99] {
        add_rows(report, "publish to a watcher's read", percent, "tmpfs", &samples);
    }
    Ok(())
}

fn starts(daemons: &[Daemon], report: &mut Report) -> Result<()> {
    let runc_dir = Mount::tmpfs()?;
    for (case, flags) in [
        ("in an application", &["--app", "start"][..]),
        ("with a temporary application", &[]),
    ] {
        let mut trials: Vec<Trial> = daemons
            .iter()
            .map(|daemon| start::ours(&daemon.binary, &daemon.dir, flags))
            .collect();
        let bundle = tempfile::tempdir_in(daemons[0].scratch.path())?;
        trials.push(start::runtime("runc", bundle.path(), runc_dir.path())?);
        add_rows(
            report,
            &format!("run {case}"),
            50,
            "runc run",
            &interleave(200, &mut trials)?,
        );
    }
    Ok(())
}

/// `samples` are today's, the baseline's two, and the peer's.
fn add_rows(report: &mut Report, what: &str, percent: usize, peer: &str, samples: &[Vec<Duration>]) {
    let [today, baseline, twin, theirs] = [0, 1, 2, 3].map(|side| percentile(&samples[side], percent));
    let what = format!("{what}, p{percent}");
    report.compare(&what, today, peer, theirs, None);
    report.compare(format!("{what}: the baseline"), baseline, peer, theirs, None);
    report.compare(format!("{what}: noise"), twin, "the same binary", baseline, None);
    report.compare(
        &what,
        today,
        "the baseline",
        (baseline + twin) / 2,
        (percent == 50).then_some(TOLERANCE),
    );
}
