//! The time from the start of a publish until a watcher holds the new bytes.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use yarn_sysfs_client::wire::SetAddress;
use yarn_sysfs_client::{AppId, Client};

use crate::documents::{Version, version_of};
use crate::etcd::Etcd;
use crate::report::{Report, Trial, interleave};
use crate::rig::Daemon;
use crate::watchers::{self, Arrivals, arrival_of};

/// Lets the last trial's background work end. Every contender then starts from an idle machine.
const REST: Duration = Duration::from_millis(2);
const DOCUMENT_BYTES: usize = 4 << 10;

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let daemon = Daemon::start(binary, "")?;
    let [app, addressed]: [AppId; 2] = ["publish".parse()?, "address".parse()?];
    let (view, address_view) = (daemon.view(&app)?, daemon.view(&addressed)?);
    let etcd = Etcd::alone()?;
    let (documents, addresses) = (etcd.client(0)?, etcd.client(0)?);
    let mut trials = [
        ours(&daemon.client, &app, view.path(), small_version)?,
        address(&daemon.client, &addressed, address_view.path())?,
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
    for (side, what) in ["a publish", "an address"].into_iter().enumerate() {
        let what = format!("on one node, {what} to a watcher's read");
        report.compare_percentiles(
            &what,
            &samples[side],
            "one etcd",
            &samples[side + 2],
            [Some(1.0), None],
        );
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
