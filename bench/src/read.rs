//! The cost of a warm open, read and close.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::Result;

use crate::documents::Version;
use crate::report::{Report, Trial, interleave, percentile};
use crate::rig::{self, Daemon, Mount, Process};

/// A label, the document's size, and how many reads are timed together.
pub const SIZES: [(&str, usize, u32); 2] = [("4 KiB", 4 << 10, 1000), ("1 MiB", 1 << 20, 20)];

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let (daemon, tmpfs, app) = (Daemon::start(binary, "")?, Mount::tmpfs()?, "read".parse()?);
    let view = daemon.view(&app)?;
    let lxcfs = Lxcfs::start();
    for (label, size, batch) in SIZES {
        let document = Version::sized(1, size).document;
        daemon.client.publish(&app, document.as_bytes(), None)?;
        fs::write(tmpfs.path().join("service.json"), &document)?;
        let ours = view.path().join("service.json");
        let mut trials = vec![
            file(ours.clone(), batch),
            file(tmpfs.path().join("service.json"), batch),
            http(document, batch)?,
        ];
        if let (Ok(lxcfs), 4096) = (&lxcfs, size) {
            trials.push(file(lxcfs.meminfo.clone(), batch / 10));
        }
        let medians: Vec<_> = interleave(100, &mut trials)?
            .iter()
            .map(|samples| percentile(samples, 50))
            .collect();
        let what = format!("warm read, {label}");
        report.compare(&what, medians[0], "tmpfs", medians[1], Some(1.3));
        report.compare(&what, medians[0], "HTTP on loopback", medians[2], None);
        medians
            .get(3)
            .into_iter()
            .for_each(|lxcfs| report.compare(&what, medians[0], "lxcfs's meminfo", *lxcfs, None));

        // The server's one `read` call for each request is counted by the kernel.
        let server = daemon.pid("server")?;
        let before = rig::proc_figure(server, "io", "syscr:")?;
        file(ours, 1000)()?;
        let requests = rig::proc_figure(server, "io", "syscr:")? - before;
        report.check(
            format!("requests for 1,000 warm reads, {label}"),
            requests,
            "none",
            requests == 0,
        );
    }
    if let Err(error) = lxcfs {
        report.note("lxcfs", format!("not run: {error}"));
    }
    Ok(())
}

/// Times a batch, since one read is too short for the clock.
fn timed(batch: u32, mut read: impl FnMut(&mut [u8]) -> Result<()> + 'static) -> Trial<'static> {
    let mut buffer = vec![0; 2 << 20];
    Box::new(move || {
        let started = Instant::now();
        (0..batch).try_for_each(|_| read(&mut buffer))?;
        Ok(started.elapsed() / batch)
    })
}

pub fn file(path: PathBuf, batch: u32) -> Trial<'static> {
    timed(batch, move |buffer| {
        let mut file = File::open(&path)?;
        while file.read(buffer)? > 0 {}
        Ok(())
    })
}

/// The best case for HTTP: a kept connection, and a server that only copies a prepared reply.
fn http(document: String, batch: u32) -> Result<Trial<'static>> {
    let reply = format!(
        "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{document}",
        document.len()
    );
    let (listener, length) = (TcpListener::bind("127.0.0.1:0")?, reply.len());
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    let server = listener.accept()?.0;
    client.set_nodelay(true).and_then(|()| server.set_nodelay(true))?;
    std::thread::spawn(move || {
        let mut requests = BufReader::new(&server)
            .lines()
            .map_while(Result::ok)
            .filter(String::is_empty);
        requests.try_for_each(|_| (&server).write_all(reply.as_bytes()))
    });
    Ok(timed(batch, move |buffer| {
        client.write_all(b"GET /service.json HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        Ok(client.read_exact(&mut buffer[..length])?)
    }))
}

/// lxcfs cannot serve a file of ours, so it serves its own `meminfo`, of about 1.5 KiB.
struct Lxcfs {
    _process: Process,
    meminfo: PathBuf,
    _dir: Mount,
}

impl Lxcfs {
    fn start() -> Result<Self> {
        let dir = Mount::tmpfs()?;
        let mount = dir.path().join("lxcfs");
        fs::create_dir(&mount)?;
        // It keeps its working files in /run.
        let mut command = Command::new("sh");
        let script = r#"mount -t tmpfs run /run && exec lxcfs -f "$1""#;
        command
            .args(["-c", script, "sh"])
            .arg(&mount)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Command::new("lxcfs").arg("--version").output()?;
        let (process, meminfo) = (Process(command.spawn()?), mount.join("proc/meminfo"));
        rig::wait_until("lxcfs", || meminfo.exists().then_some(()))?;
        Ok(Self {
            _process: process,
            meminfo,
            _dir: dir,
        })
    }
}
