//! The time from the start of a publish until a watcher holds the new bytes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use inotify::{Inotify, WatchMask};
use yarn_sysfs_client::wire::SetAddress;
use yarn_sysfs_client::{AppId, Client};

use crate::documents::{Arrivals, Version, version_of};
use crate::etcd::Etcd;
use crate::report::{Report, Trial, interleave, percentile};
use crate::rig::{self, Daemon, Mount, Process};

/// Lets the last trial's background work end. Every contender then starts from an idle machine.
const REST: Duration = Duration::from_millis(2);
const DOCUMENT_BYTES: usize = 4 << 10;

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    measure(binary, report, "")
}

/// The same, while jobs of the usual priority keep every core busy.
pub fn under_load(binary: &Path, report: &mut Report) -> Result<()> {
    let spin = |_| {
        Ok(Process(
            Command::new("sh").args(["-c", "while :; do :; done"]).spawn()?,
        ))
    };
    let _jobs = (0..2 * rig::cores()?).map(spin).collect::<Result<Vec<_>>>()?;
    measure(binary, report, ", every core busy")
}

fn measure(binary: &Path, report: &mut Report, condition: &str) -> Result<()> {
    let daemon = Daemon::start(binary, "")?;
    let [app, addressed]: [AppId; 2] = ["publish".parse()?, "address".parse()?];
    let (view, address_view) = (daemon.view(&app)?, daemon.view(&addressed)?);
    let (renamed, swapped) = (Mount::tmpfs()?, Mount::tmpfs()?);
    let (version, is_quiet) = (small_version, condition.is_empty());
    let mut trials = vec![
        ours(&daemon.client, &app, view.path(), version)?,
        address(&daemon.client, &addressed, address_view.path())?,
        renames(renamed.path())?,
        trial(
            watch(swapped.path(), "..data", "service.json")?,
            version,
            |number, files| swap_symlink(swapped.path(), number, files),
        ),
    ];
    let etcd = Etcd::start()
        .inspect_err(|error| report.note("etcd", format!("not run: {error:#}")))
        .ok();
    if let Some(etcd) = &etcd {
        let (mut document, arrivals) = etcd.key("service.json")?;
        trials.push(trial(arrivals, version, move |_, files| {
            document.put(&files.document)
        }));
        let (mut address, arrivals) = etcd.key("am")?;
        trials.push(trial(arrivals, version, move |number, _| {
            address.put(&format!("{}:7000", host(number)))
        }));
    }
    let samples = interleave(if is_quiet { 2000 } else { 1000 }, &mut trials)?;
    // What is measured, our trial, the peer, its trial, and the target.
    let rows = [
        ("publish", 0, "etcd", 4, Some(1.0)),
        (
            "one address",
            1,
            "etcd",
            5,
            Some(if is_quiet { 0.6 } else { 1.0 }),
        ),
        ("publish", 0, "tmpfs", 2, is_quiet.then_some(3.0)),
        ("publish", 0, "symlink swap", 3, None),
    ];
    for (what, ours, peer, theirs, target) in rows.into_iter().take(if is_quiet { 4 } else { 3 }) {
        let Some(theirs) = samples.get(theirs) else {
            continue;
        };
        for percent in [50, 99] {
            let what = format!("{what} to a watcher's read{condition}, p{percent}");
            report.compare(
                what,
                percentile(&samples[ours], percent),
                peer,
                percentile(theirs, percent),
                target,
            );
        }
    }
    Ok(())
}

fn host(number: u64) -> String {
    format!("v{number:010}.example")
}

fn address<'a>(client: &'a Client, app: &'a AppId, view: &Path) -> Result<Trial<'a>> {
    let name = "am".parse()?;
    Ok(trial(
        watch(&view.join("addresses"), "am", "am")?,
        small_version,
        move |number, _| {
            let address = SetAddress {
                host: host(number),
                port: 7000,
                ..SetAddress::default()
            };
            Ok(client
                .set_address(app, &name, &address, &Default::default())
                .map(drop)?)
        },
    ))
}

pub fn small_version(number: u64) -> Version {
    Version::sized(number, DOCUMENT_BYTES)
}

/// The same files, each written and renamed into `dir`.
pub fn renames(dir: &Path) -> Result<Trial<'_>> {
    Ok(trial(
        watch(dir, "service.json", "service.json")?,
        small_version,
        |_, files| write_and_rename(dir, files),
    ))
}

pub fn ours<'a>(
    client: &'a Client,
    app: &'a AppId,
    view: &Path,
    version: impl Fn(u64) -> Version + 'a,
) -> Result<Trial<'a>> {
    Ok(trial(
        watch(view, "service.json", "service.json")?,
        version,
        |_, files| Ok(client.publish(app, files.document.as_bytes(), None).map(drop)?),
    ))
}

fn trial<'a>(
    arrivals: Arrivals,
    version: impl Fn(u64) -> Version + 'a,
    mut publish: impl FnMut(u64, &Version) -> Result<()> + 'a,
) -> Trial<'a> {
    let mut number = 0;
    Box::new(move || {
        number += 1;
        let files = version(number);
        thread::sleep(REST);
        let started = Instant::now();
        publish(number, &files)?;
        loop {
            let (read, at) = arrivals
                .recv_timeout(Duration::from_secs(30))
                .context("the watcher heard nothing")?;
            if read == Some(number) {
                return Ok(at - started);
            }
        }
    })
}

/// Reads `file` on each event for `name` that the client library would act on.
fn watch(dir: &Path, name: &'static str, file: &str) -> Result<Arrivals> {
    let mut inotify = Inotify::init()?;
    inotify
        .watches()
        .add(dir, WatchMask::CLOSE_WRITE | WatchMask::MOVED_TO)?;
    let ((arrived, arrivals), path) = (mpsc::channel(), dir.join(file));
    thread::spawn(move || -> Result<()> {
        let mut buffer = [0; 4096];
        loop {
            if inotify
                .read_events_blocking(&mut buffer)?
                .any(|event| event.name.is_some_and(|changed| changed == name))
            {
                let bytes = fs::read(&path)?;
                let at = Instant::now();
                arrived.send((version_of(&bytes), at))?;
            }
        }
    });
    Ok(arrivals)
}

pub fn write_and_rename(dir: &Path, version: &Version) -> Result<()> {
    let beside = dir.join("components/.new");
    for (name, content) in version.all_files() {
        fs::write(&beside, content)
            .or_else(|_| fs::create_dir(dir.join("components")).and_then(|()| fs::write(&beside, content)))?;
        fs::rename(&beside, dir.join(name))?;
    }
    Ok(())
}

/// As a Kubernetes volume is updated: a new directory, and then one link renamed over another.
fn swap_symlink(dir: &Path, number: u64, version: &Version) -> Result<()> {
    let new = format!("..{number}");
    fs::create_dir_all(dir.join(&new).join("components"))?;
    version
        .all_files()
        .iter()
        .try_for_each(|(name, content)| fs::write(dir.join(&new).join(name), content))?;
    if number == 1 {
        symlink("..data/service.json", dir.join("service.json"))?;
    }
    symlink(&new, dir.join("..data_tmp"))?;
    fs::rename(dir.join("..data_tmp"), dir.join("..data"))?;
    // The one before last, which the watcher cannot still be reading.
    fs::remove_dir_all(dir.join(format!("..{}", number.wrapping_sub(2)))).ok();
    Ok(())
}
