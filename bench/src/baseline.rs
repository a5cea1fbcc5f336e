//! Today's binary beside an earlier one: a read, a publish and a start on each, in turn.
//!
//! The earlier binary runs twice. The ratio between its two daemons is the noise of the run.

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
    for (label, size, batch) in read::SIZES {
        let document = Version::sized(1, size).document;
        for daemon in daemons {
            daemon.client.publish(&app, document.as_bytes(), None)?;
        }
        let trial = |view: &Mount| read::file(view.path().join("service.json"), batch);
        let mut trials: Vec<_> = views.iter().map(trial).collect();
        add_rows(
            report,
            &format!("warm read, {label}"),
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
    let mut trials = Vec::new();
    for (daemon, view) in daemons.iter().zip(&views) {
        trials.push(publish::ours(
            &daemon.client,
            &app,
            view.path(),
            publish::small_version,
        )?);
    }
    add_rows(
        report,
        "publish to a watcher's read",
        &interleave(2000, &mut trials)?,
    );
    Ok(())
}

fn starts(daemons: &[Daemon], report: &mut Report) -> Result<()> {
    for (case, flags) in [
        ("in an application", &["--app", "start"][..]),
        ("with a temporary application", &[]),
    ] {
        let mut trials: Vec<Trial> = daemons
            .iter()
            .map(|daemon| start::ours(&daemon.binary, &daemon.dir, flags))
            .collect();
        add_rows(report, &format!("run {case}"), &interleave(200, &mut trials)?);
    }
    Ok(())
}

/// `samples` are today's, and the baseline's two.
fn add_rows(report: &mut Report, what: &str, samples: &[Vec<Duration>]) {
    let [today, baseline, twin] = [0, 1, 2].map(|side| percentile(&samples[side], 50));
    report.compare(
        format!("{what}, p50"),
        today,
        "the baseline",
        (baseline + twin) / 2,
        Some(TOLERANCE),
    );
    report.compare("its noise", twin, "the same binary", baseline, None);
}
