//! What one application's misbehaviour costs another, and the node.

use std::fs::File;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use yarn_sysfs_client::{AppId, Client};

use crate::documents::Version;
use crate::publish;
use crate::report::{Figure, Report, interleave, percentile};
use crate::rig::{Daemon, Mount};

struct Neighbour {
    client: Client,
    app: AppId,
    view: Mount,
    socket: std::path::PathBuf,
}

/// One round of misbehaviour. What it returns is held until the end.
type Mischief = fn(&Neighbour, u64) -> Result<Vec<std::os::fd::OwnedFd>>;

/// What it does, how many rounds it gets before the measurement, and one round.
const MISCHIEFS: [(&str, u64, Mischief); 4] = [
    ("pins every version of 256 KiB", 1200, |neighbour, round| {
        neighbour.publish(round, 256 << 10)?;
        Ok(vec![
            File::open(neighbour.view.path().join("service.json"))?.into(),
        ])
    }),
    (
        "looks up 2 million missing names",
        2_000_000,
        |neighbour, round| {
            neighbour
                .view
                .path()
                .join(format!("missing-{round}"))
                .try_exists()?;
            Ok(Vec::new())
        },
    ),
    ("publishes in a tight loop", 1000, |neighbour, round| {
        neighbour.publish(round, 64 << 10).map(|()| Vec::new())
    }),
    ("stalls 400 uploads", 400, |neighbour, round| {
        if round > 400 {
            thread::sleep(Duration::from_millis(10));
            return Ok(Vec::new());
        }
        let mut stream = UnixStream::connect(&neighbour.socket)?;
        write!(
            stream,
            "PUT /v1/apps/noisy/service HTTP/1.1\r\nHost: x\r\nContent-Length: 16000000\r\n\r\n{{"
        )?;
        Ok(vec![stream.into()])
    }),
];

impl Neighbour {
    fn publish(&self, number: u64, size: usize) -> Result<()> {
        Ok(self
            .client
            .publish(
                &self.app,
                Version::new(number, 10, size).document.as_bytes(),
                None,
            )
            .map(drop)?)
    }
}

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, 16_384, 16_384)?;
    for (what, head_start, mischief) in MISCHIEFS {
        let (daemon, quiet, app) = (Daemon::start(binary, "")?, "quiet".parse()?, "noisy".parse()?);
        let (client, socket) = (
            Client::new(&daemon.dir),
            daemon.dir.join(yarn_sysfs_client::SOCKET_NAME),
        );
        let (neighbour, view) = (
            Neighbour {
                client,
                view: daemon.view(&app)?,
                app,
                socket,
            },
            daemon.view(&quiet)?,
        );
        let mut trials = [publish::ours(&daemon.client, &quiet, view.path(), |number| {
            Version::sized(number, 4 << 10)
        })?];
        let mut median = || interleave(300, &mut trials).map(|samples| percentile(&samples[0], 50));
        let alone = median()?;

        let mut held = Vec::new();
        let mut misbehave = |round| mischief(&neighbour, round).map(|more| held.extend(more));
        (1..=head_start).try_for_each(&mut misbehave)?;
        let is_over = AtomicBool::new(false);
        let (beside, memory) = thread::scope(|scope| {
            let noise = scope.spawn(|| {
                (head_start + 1..)
                    .take_while(|_| !is_over.load(SeqCst))
                    .try_for_each(misbehave)
            });
            let measured = (median(), daemon.memory());
            is_over.store(true, SeqCst);
            noise
                .join()
                .expect("the neighbour does not panic")
                .map(|()| measured)
        })?;
        report.compare(
            format!("publish, p50, while a neighbour {what}"),
            beside?,
            "alone",
            alone,
            None,
        );
        report.note(format!("PSS while a neighbour {what}"), Figure::Bytes(memory?));
    }
    Ok(())
}
