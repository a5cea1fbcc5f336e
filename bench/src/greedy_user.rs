//! What root gets from a daemon while one ordinary user is at every limit, on every route.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use yarn_sysfs_client::wire::SetAddress;
use yarn_sysfs_client::{AppId, Client, SOCKET_NAME};

use crate::documents::Version;
use crate::report::{Figure, Report, interleave, percentile};
use crate::rig::{self, Daemon, Process};
use crate::{publish, start};

const UID: u32 = 65534;
const ROUNDS: usize = 500;
const TARGET: f64 = 5.0;
/// Threads for each kind of request that the user repeats.
const THREADS_PER_ROUTE: usize = 16;
/// More than a user's share.
const CONNECTIONS: usize = 2000;

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let daemon = Daemon::start(binary, "")?;
    let app = "quiet".parse()?;
    let view = daemon.view(&app)?;
    let mut trials = [
        publish::ours(&daemon.client, &app, view.path(), publish::small_version)?,
        start::ours(binary, &daemon.dir, "quiet"),
    ];
    let quiet = interleave(ROUNDS, &mut trials)?;

    let program = daemon.scratch.path().join("greedy-user");
    std::fs::copy(std::env::current_exe()?, &program)?;
    let mut command = Command::new(program);
    command
        .arg("greedy-user")
        .arg(&daemon.binary)
        .arg(&daemon.dir)
        .uid(UID)
        .gid(UID);
    let mut user = Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
    let mut taken = String::new();
    BufReader::new(user.0.stdout.take().context("it is piped")?).read_line(&mut taken)?;
    ensure!(!taken.is_empty(), "the greedy user failed");
    eprintln!("one user has taken {}", taken.trim());

    let loaded = interleave(ROUNDS, &mut trials)?;
    for (side, what) in ["publish", "run"].into_iter().enumerate() {
        let what = format!("root's {what} while that user floods every route, p99");
        report.compare(
            what,
            percentile(&loaded[side], 99),
            "quiet",
            percentile(&quiet[side], 99),
            Some(TARGET),
        );
    }
    ensure!(user.0.try_wait()?.is_none(), "the greedy user ended early");
    // Its containers end when this pipe closes.
    drop(user.0.stdin.take());
    user.0.wait()?;
    Ok(())
}

/// Runs as the user. It takes all that it is given, prints how much that was, and then floods the daemon
/// until its standard input closes.
pub fn take_everything(binary: &Path, dir: &Path) -> Result<()> {
    let client = Client::new(dir);
    let apps: Vec<AppId> = (0..)
        .map_while(|index| format!("greedy-{index}").parse().ok())
        .take_while(|app| client.add_app(app, None).is_ok())
        .collect();
    ensure!(
        apps.len() > 2 * THREADS_PER_ROUTE,
        "the user may add only {} applications",
        apps.len()
    );
    let (flooded, filled) = apps.split_at(THREADS_PER_ROUTE);
    for app in flooded {
        client.publish(app, many_components(0).as_bytes(), None)?;
    }
    let bytes = fill_with_documents(&client, filled);
    let addresses = (0..)
        .take_while(|index| set_address(&client, &apps[0], *index).is_ok())
        .count();
    let containers = (0..)
        .take_while(|_| start_container(binary, dir, &apps[0]))
        .count();

    for app in flooded {
        let (publisher, reader, registrar) = (app.clone(), app.clone(), app.clone());
        flood(dir, move |client, round| {
            Ok(client
                .publish(&publisher, many_components(round).as_bytes(), None)
                .map(drop)?)
        });
        flood(dir, move |client, _| {
            Ok(client
                .addresses(&reader)
                .and_then(|_| client.status())
                .map(drop)?)
        });
        flood(dir, move |client, _| set_address(client, &registrar, 0));
    }
    thread::sleep(Duration::from_secs(1));
    let stalled: Vec<_> = (0..CONNECTIONS)
        .filter_map(|index| stalled_connection(dir, index).ok())
        .collect();
    println!(
        "{} applications, {} of documents, {addresses} addresses in one, {containers} containers",
        apps.len(),
        Figure::Bytes(bytes as u64)
    );
    std::io::stdin().read_to_end(&mut Vec::new())?;
    drop(stalled);
    Ok(())
}

/// Publishes ever smaller documents until the smallest is refused. Returns their size.
fn fill_with_documents(client: &Client, apps: &[AppId]) -> usize {
    let mut apps = apps.iter().peekable();
    let mut total = 0;
    for size in [15 << 20, 1 << 20, 16 << 10] {
        let document = Version::new(0, size / 300, size).document;
        while apps
            .next_if(|app| client.publish(app, document.as_bytes(), None).is_ok())
            .is_some()
        {
            total += document.len();
        }
    }
    total
}

/// The costliest kind of document for its size: each version changes every one of many files.
fn many_components(version: u64) -> String {
    let mut components = String::new();
    for index in 0..200 {
        let member = format!(r#"{{"hostname":"v{}-{index}","state":"READY"}}"#, version % 10);
        write!(components, r#"{{"name":"c{index}","containers":[{member}]}},"#).ok();
    }
    format!(r#"{{"components":[{}]}}"#, components.trim_end_matches(','))
}

fn set_address(client: &Client, app: &AppId, index: u64) -> Result<()> {
    let address = SetAddress {
        host: "192.0.2.1".into(),
        port: 1,
        ..SetAddress::default()
    };
    client.set_address(
        app,
        &format!("name-{index}").parse()?,
        &address,
        &Default::default(),
    )?;
    Ok(())
}

/// The container ends when this process does.
fn start_container(binary: &Path, dir: &Path, app: &AppId) -> bool {
    let wait = format!(
        "exec tail --pid={} --sleep-interval=5 -f /dev/null",
        std::process::id()
    );
    let mut command = Command::new(binary);
    command.arg("--dir").arg(dir).args([
        "run",
        "--detach",
        "--no-view",
        "--app",
        app.as_str(),
        "sh",
        "-c",
        &wait,
    ]);
    rig::output_of(command.stdin(Stdio::null())).is_ok()
}

/// Repeats a call for ever, giving up on each after two seconds and going on after a refusal.
fn flood(dir: &Path, call: impl Fn(&Client, u64) -> Result<()> + Send + 'static) {
    let client = Client::new(dir).with_timeout(Duration::from_secs(2));
    thread::spawn(move || {
        for round in 1.. {
            call(&client, round).ok();
        }
    });
}

/// Every other connection stops in the middle of an upload. The rest ask for replies and never read them.
fn stalled_connection(dir: &Path, index: usize) -> Result<UnixStream> {
    let mut stream = UnixStream::connect(dir.join(SOCKET_NAME))?;
    stream.set_nonblocking(true)?;
    let request = if index.is_multiple_of(2) {
        "PUT /v1/apps/greedy-0/service HTTP/1.1\r\nHost: x\r\nContent-Length: 16000000\r\n\r\n{".into()
    } else {
        "GET /v1/status HTTP/1.1\r\nHost: x\r\n\r\n".repeat(20)
    };
    stream.write_all(request.as_bytes())?;
    Ok(stream)
}
