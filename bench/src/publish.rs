//! The time from the start of a publish until a watcher holds the new bytes.

use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use yarn_sysfs_client::wire::SetAddress;
use yarn_sysfs_client::{AppId, Client};

use crate::documents::{Version, version_of};
use crate::etcd::Etcd;
use crate::report::{Report, Trial, interleave};
use crate::rig::{Daemon, Mount};
use crate::watchers::{self, Arrivals, arrival_of};

/// Lets the last trial's background work end. Every contender then starts from an idle machine.
const REST: Duration = Duration::from_millis(2);
const DOCUMENT_BYTES: usize = 4 << 10;

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let daemon = Daemon::start(binary, "")?;
    let [app, addressed]: [AppId; 2] = ["publish".parse()?, "address".parse()?];
    let (view, address_view) = (daemon.view(&app)?, daemon.view(&addressed)?);
    let (renamed, etcd) = (Mount::tmpfs()?, Etcd::alone()?);
    let (documents, addresses) = (etcd.client(0)?, etcd.client(0)?);
    let mut trials = [
        ours(&daemon.client, &app, view.path(), small_version)?,
        address(&daemon.client, &addressed, address_view.path())?,
        renames(renamed.path())?,
        trial(
            etcd.watch(0, "service.json", version_of)?,
            small_version,
            |_, files| documents.put("service.json", &files.document),
        ),
        trial(etcd.watch(0, "am", version_of)?, small_version, |number, _| {
            addresses.put("am", &format!("{}:7000", host(number)))
        }),
    ];
    let samples = interleave(2000, &mut trials)?;
    // What is measured, our trial, the peer, its trial, and the target.
    let rows = [
        ("a publish", 0, "one etcd", 3, Some(1.0)),
        ("an address", 1, "one etcd", 4, Some(1.0)),
        ("a publish", 0, "tmpfs", 2, None),
    ];
    for (what, ours, peer, theirs, target) in rows {
        let what = format!("on one node, {what} to a watcher's read");
        report.compare_percentiles(&what, &samples[ours], peer, &samples[theirs], [target, None]);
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
fn renames(dir: &Path) -> Result<Trial<'_>> {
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
        Ok(arrival_of(&arrivals, number)? - started)
    })
}

fn watch(dir: &Path, name: &'static str, file: &str) -> Result<Arrivals> {
    watchers::watch(dir, name, file, version_of)
}

fn write_and_rename(dir: &Path, version: &Version) -> Result<()> {
    let beside = dir.join("components/.new");
    for (name, content) in version.all_files() {
        fs::write(&beside, content)
            .or_else(|_| fs::create_dir(dir.join("components")).and_then(|()| fs::write(&beside, content)))?;
        fs::rename(&beside, dir.join(name))?;
    }
    Ok(())
}
