//! One update, until each of 1,000 watching processes has read it.

use std::io::{PipeReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use inotify::{Inotify, WatchMask};

use crate::documents::Version;
use crate::publish::write_and_rename;
use crate::report::{Report, Trial, interleave, percentile};
use crate::rig::{Daemon, Mount, Process};

const WATCHERS: usize = 1000;
/// A user may have 128 inotify instances, so the watchers are spread over uids that nobody has.
const FIRST_UID: u32 = 3_000_000;

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let (daemon, app, tmpfs) = (Daemon::start(binary, "")?, "fanout".parse()?, Mount::tmpfs()?);
    let view = daemon.view(&app)?;
    let program = daemon.scratch.path().join("watcher");
    std::fs::copy(std::env::current_exe()?, &program)?;
    let (done, reports) = std::io::pipe()?;
    let spawn = |index: usize| {
        let mut command = Command::new(&program);
        command
            .arg("watcher")
            .args([view.path(), tmpfs.path()])
            .stdout(reports.try_clone()?);
        Ok(Process(command.uid(FIRST_UID + index as u32 / 100).spawn()?))
    };
    let _watchers = (0..WATCHERS).map(spawn).collect::<Result<Vec<_>>>()?;
    (&done).read_exact(&mut [0; WATCHERS])?;

    let ours = trial(&done, |version| {
        Ok(daemon
            .client
            .publish(&app, version.document.as_bytes(), None)
            .map(drop)?)
    });
    let samples = interleave(
        100,
        &mut [
            ours,
            trial(&done, |version| write_and_rename(tmpfs.path(), version)),
        ],
    )?;
    let [ours, theirs] = [0, 1].map(|contender| percentile(&samples[contender], 50));
    report.compare(
        "one update to 1,000 watching processes, p50",
        ours,
        "tmpfs",
        theirs,
        Some(1.5),
    );
    Ok(())
}

fn trial<'a>(mut done: &'a PipeReader, publish: impl Fn(&Version) -> Result<()> + Sync + 'a) -> Trial<'a> {
    let mut number = 0;
    Box::new(move || {
        number += 1;
        let version = Version::sized(number, 4 << 10);
        std::thread::sleep(Duration::from_millis(20));
        std::thread::scope(|scope| {
            let all_read = scope.spawn(move || done.read_exact(&mut [0; WATCHERS]).map(|()| Instant::now()));
            let started = Instant::now();
            publish(&version)?;
            Ok(all_read.join().expect("reading a pipe does not panic")? - started)
        })
    })
}

/// One of the watching processes. It writes a byte when it is ready, and one after each read.
pub fn watcher(dirs: &[PathBuf]) -> Result<()> {
    let (mut inotify, mut output, mut buffer) = (Inotify::init()?, std::io::stdout(), [0; 4096]);
    let mut watched = Vec::new();
    for dir in dirs {
        watched.push((
            inotify
                .watches()
                .add(dir, WatchMask::CLOSE_WRITE | WatchMask::MOVED_TO)?,
            dir.join("service.json"),
        ));
    }
    output.write_all(b".").and_then(|()| output.flush())?;
    loop {
        for event in inotify
            .read_events_blocking(&mut buffer)?
            .filter(|event| event.name.is_some_and(|name| name == "service.json"))
        {
            watched
                .iter()
                .filter(|(watch, _)| *watch == event.wd)
                .try_for_each(|(_, path)| std::fs::read(path).map(drop))?;
            output.write_all(b".").and_then(|()| output.flush())?;
        }
    }
}
