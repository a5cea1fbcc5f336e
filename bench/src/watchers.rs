//! Threads that read a file whenever it changes, and tell when they had it.

use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use inotify::{Inotify, WatchMask};

/// A number for each version that a watcher has read, and when it had it.
pub type Arrivals = Receiver<(Option<u64>, Instant)>;

/// Reads `file` on each event for `name` that the client library would act on.
pub fn watch(
    dir: &Path,
    name: &'static str,
    file: &str,
    number: fn(&[u8]) -> Option<u64>,
) -> Result<Arrivals> {
    let mut inotify = Inotify::init()?;
    inotify
        .watches()
        .add(dir, WatchMask::CLOSE_WRITE | WatchMask::MOVED_TO)?;
    let ((arrived, arrivals), path) = (mpsc::channel(), dir.join(file));
    std::thread::spawn(move || -> Result<()> {
        let mut buffer = [0; 4096];
        loop {
            let mut events = inotify.read_events_blocking(&mut buffer)?;
            let is_changed = events.any(|event| event.name.is_some_and(|changed| changed == name));
            if is_changed {
                let bytes = std::fs::read(&path)?;
                let at = Instant::now();
                arrived.send((number(&bytes), at))?;
            } else if !dir_exists(&path) {
                return Ok(());
            }
        }
    });
    Ok(arrivals)
}

/// A thread that outlived its view would keep one of the user's few inotify instances.
fn dir_exists(file: &Path) -> bool {
    file.parent().is_some_and(Path::exists)
}

/// When the watcher had the version with this number.
pub fn arrival_of(arrivals: &Arrivals, number: u64) -> Result<Instant> {
    loop {
        let arrival = arrivals.recv_timeout(Duration::from_secs(60));
        let (read, at) = arrival.context("the watcher heard nothing")?;
        if read == Some(number) {
            return Ok(at);
        }
    }
}
