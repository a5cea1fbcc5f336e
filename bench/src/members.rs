//! The time from killing a member's process until a watcher on its node has read a table without it.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use yarn_sysfs_client::wire::members::Join;
use yarn_sysfs_client::{AppId, View};

use crate::report::{Figure, Report, Trial, interleave, percentile};
use crate::rig::{Daemon, Process};

const TARGET: Duration = Duration::from_millis(20);
const OTHER_MEMBERS: usize = 100;

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let (daemon, app): (_, AppId) = (Daemon::start(binary, "")?, "members".parse()?);
    let mount = daemon.view(&app)?;
    let view = View::open(mount.path())?;
    let mut watcher = view.watch()?;
    let start_member = || -> Result<Process> {
        let process = Process(Command::new("sleep").arg("600").spawn()?);
        let join = Join {
            component: "web".into(),
            ip: Some("192.0.2.1".into()),
            pid: Some(process.0.id()),
            ..Join::default()
        };
        daemon.client.join(&app, &join)?;
        Ok(process)
    };
    let _others = (0..OTHER_MEMBERS)
        .map(|_| start_member())
        .collect::<Result<Vec<_>>>()?;

    let death: Trial<'_> = Box::new(|| {
        let mut member = start_member()?;
        let killed = Instant::now();
        member.0.kill()?;
        while view.members()?.len() > OTHER_MEMBERS {
            watcher.wait(killed + Duration::from_secs(30))?;
        }
        Ok(killed.elapsed())
    });
    let samples = interleave(300, &mut [death])?.concat();

    let (what, p50) = (
        format!("a member's death to a watcher's read, among {OTHER_MEMBERS}"),
        percentile(&samples, 50),
    );
    report.check(
        format!("{what}, p50"),
        Figure::from(p50),
        "under 20 ms",
        p50 < TARGET,
    );
    report.note(format!("{what}, p99"), Figure::from(percentile(&samples, 99)));
    Ok(())
}
