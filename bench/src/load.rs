//! Publishes to a running daemon while readers, listers and watchers check every promise of the tree.
//!
//! The tests run this while they kill and upgrade the daemon. It prints one JSON object.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use inotify::{Inotify, WatchMask};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use serde::Serialize;
use yarn_sysfs_client::{AppId, Client};

use crate::documents::{Version, version_of};

/// A watcher that is this late has missed its event.
const WATCHER_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    dir: PathBuf,
    #[arg(long, default_value = "load")]
    app: AppId,
    /// Stop after this many [default: when standard input closes]
    #[arg(long)]
    updates: Option<u64>,
    #[arg(long, default_value_t = 3)]
    readers: usize,
    /// Microseconds that each thread rests between operations
    #[arg(long, default_value_t = 200)]
    pause: u64,
}

#[derive(Default, Serialize)]
struct Tally {
    /// How often each operation succeeded.
    done: BTreeMap<&'static str, u64>,
    longest_ms: BTreeMap<&'static str, f64>,
    /// Each broken promise, and how often.
    faults: BTreeMap<String, u64>,
}

struct Load {
    view: PathBuf,
    pause: Duration,
    tally: Mutex<Tally>,
    acknowledged: AtomicU64,
    is_over: AtomicBool,
}

/// From one container to several pages, changing with each version.
fn version(number: u64) -> Version {
    Version::new(
        number,
        1 + (number * 7 % 23) as usize,
        (number * 7919 % 40_000) as usize,
    )
}

fn fault(what: &str) -> io::Error {
    io::Error::other(what)
}

fn whole(bytes: &[u8]) -> io::Result<u64> {
    version_of(bytes)
        .filter(|number| version(*number).document.as_bytes() == bytes)
        .ok_or_else(|| fault("torn"))
}

pub fn run(args: Args) -> Result<()> {
    let client = Client::new(&args.dir);
    client.publish(&args.app, version(0).document.as_bytes(), None)?;
    let load = Arc::new(Load {
        view: client.app(&args.app)?.path.into(),
        pause: Duration::from_micros(args.pause),
        tally: Mutex::default(),
        acknowledged: AtomicU64::new(0),
        is_over: AtomicBool::new(false),
    });
    let watchers = [
        load.watch(&load.view, WatchMask::CREATE)?,
        load.watch(&load.view.join("service.json"), WatchMask::CLOSE_WRITE)?,
    ];
    if args.updates.is_none() {
        let load = load.clone();
        thread::spawn(move || {
            io::copy(&mut io::stdin(), &mut io::sink()).ok();
            load.is_over.store(true, SeqCst);
        });
    }
    thread::scope(|scope| {
        for _ in 0..args.readers {
            scope.spawn(|| {
                let mut newest = 0;
                load.repeat("read", || load.read(&mut newest));
            });
        }
        scope.spawn(|| load.repeat("slow read", || load.read_slowly()));
        scope.spawn(|| load.repeat("listing", || load.list()));
        for number in (1..=args.updates.unwrap_or(u64::MAX)).take_while(|_| !load.is_over.load(SeqCst)) {
            if load.count("publish", || load.publish(&client, &args.app, number)) {
                load.count("watch", || caught_up(&watchers, number));
            }
            thread::sleep(load.pause);
        }
        load.is_over.store(true, SeqCst);
    });
    println!("{}", serde_json::to_string(&load.tally)?);
    Ok(())
}

impl Load {
    fn count(&self, operation: &'static str, attempt: impl FnOnce() -> io::Result<()>) -> bool {
        let started = Instant::now();
        let outcome = attempt();
        let took = started.elapsed().as_secs_f64() * 1e3;
        let mut tally = self.tally.lock().expect("no thread panics");
        let longest = tally.longest_ms.entry(operation).or_default();
        *longest = longest.max(took);
        match &outcome {
            Ok(()) => *tally.done.entry(operation).or_default() += 1,
            Err(error) => *tally.faults.entry(format!("{operation}: {error}")).or_default() += 1,
        }
        outcome.is_ok()
    }

    fn repeat(&self, operation: &'static str, mut attempt: impl FnMut() -> io::Result<()>) {
        while !self.is_over.load(SeqCst) {
            self.count(operation, &mut attempt);
            thread::sleep(self.pause);
        }
    }

    fn publish(&self, client: &Client, app: &AppId, number: u64) -> io::Result<()> {
        client
            .publish(app, version(number).document.as_bytes(), None)
            .map_err(io::Error::other)?;
        self.acknowledged.store(number, SeqCst);
        Ok(())
    }

    fn read(&self, newest: &mut u64) -> io::Result<()> {
        let acknowledged = self.acknowledged.load(SeqCst);
        let number = whole(&fs::read(self.view.join("service.json"))?)?;
        let hosts = fs::read(self.view.join("hosts"))?;
        match version_of(&hosts) {
            _ if number < acknowledged => Err(fault("an acknowledged version is not visible")),
            _ if number < std::mem::replace(newest, number) => Err(fault("backwards")),
            Some(derived) if derived < number => Err(fault("hosts is behind service.json")),
            Some(derived) if version(derived).hosts.as_bytes() == hosts => Ok(()),
            _ => Err(fault("hosts is torn")),
        }
    }

    /// Holds a version across updates, and makes the server supply the rest of it.
    fn read_slowly(&self) -> io::Result<()> {
        let mut file = File::open(self.view.join("service.json"))?;
        let mut bytes = vec![0; 100];
        file.read_exact(&mut bytes)?;
        thread::sleep(Duration::from_millis(30));
        posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
        file.read_to_end(&mut bytes)?;
        whole(&bytes).map(drop)
    }

    fn list(&self) -> io::Result<()> {
        let mut names = fs::read_dir(&self.view)?
            .map(|entry| Ok(entry?.file_name()))
            .collect::<io::Result<Vec<_>>>()?;
        names.sort();
        let expected = "addresses addresses.json app.json aux-services.json components containers etc-hosts hosts members node.json self service.json";
        // An upgrade may add it.
        if let Some(at) = names.iter().position(|name| name == "sync.json") {
            names.remove(at);
        }
        if names.join(" ".as_ref()) == expected {
            Ok(())
        } else {
            Err(fault("a name is missing, doubled or foreign"))
        }
    }

    /// Starts a watcher that is never re-armed, and returns the last version that it has read.
    fn watch(self: &Arc<Self>, path: &Path, mask: WatchMask) -> Result<Arc<AtomicU64>> {
        let mut inotify = Inotify::init()?;
        inotify.watches().add(path, mask)?;
        let (load, seen) = (self.clone(), Arc::new(AtomicU64::new(0)));
        let shared = seen.clone();
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(mut events) = inotify.read_events_blocking(&mut buffer) {
                if events.any(|event| event.name.is_none_or(|name| name == "service.json")) {
                    let read = || {
                        whole(&fs::read(load.view.join("service.json"))?)
                            .map(|number| seen.store(number, SeqCst))
                    };
                    while !load.count("read on an event", read) && !load.is_over.load(SeqCst) {}
                }
            }
        });
        Ok(shared)
    }
}

fn caught_up(watchers: &[Arc<AtomicU64>], number: u64) -> io::Result<()> {
    let started = Instant::now();
    while watchers.iter().any(|seen| seen.load(SeqCst) < number) {
        if started.elapsed() > WATCHER_TIMEOUT {
            return Err(fault("a watcher was left on a stale version"));
        }
        thread::sleep(Duration::from_micros(100));
    }
    Ok(())
}
