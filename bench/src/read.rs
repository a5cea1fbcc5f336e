//! The cost of a warm open, read and close.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;

use crate::documents::Version;
use crate::report::{Report, Trial, interleave, percentile};
use crate::rig::{Daemon, Mount};

/// One read is too short for the clock.
const BATCH: u32 = 1000;

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let (daemon, tmpfs, app) = (Daemon::start(binary, "")?, Mount::tmpfs()?, "read".parse()?);
    let (view, document) = (daemon.view(&app)?, Version::sized(1, 4 << 10).document);
    daemon.client.publish(&app, document.as_bytes(), None)?;
    fs::write(tmpfs.path().join("service.json"), &document)?;
    let mut trials = [&view, &tmpfs].map(|mount| reads(mount.path().join("service.json")));
    let samples = interleave(100, &mut trials)?;
    let [ours, theirs] = [0, 1].map(|side| percentile(&samples[side], 50));
    report.compare("a warm read of 4 KiB", ours, "tmpfs", theirs, None);
    Ok(())
}

fn reads(path: PathBuf) -> Trial<'static> {
    let mut buffer = vec![0; 64 << 10];
    Box::new(move || {
        let started = Instant::now();
        for _ in 0..BATCH {
            let mut file = File::open(&path)?;
            while file.read(&mut buffer)? > 0 {}
        }
        Ok(started.elapsed() / BATCH)
    })
}
