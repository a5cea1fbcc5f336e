//! A hosted ShuffleHandler: what it takes when idle, and how long a new version closes its port.

use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use yarn_sysfs_client::Method;
use yarn_sysfs_client::wire::aux_services::AuxServiceState;

use crate::report::{Figure, Report, percentile};
use crate::rig::{self, Daemon, Mount};

const PORT: u16 = 13562;
const PROBE_INTERVAL: Duration = Duration::from_millis(10);
const SETTLE: Duration = Duration::from_secs(3);

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let fetched = rig::output_of(Command::new(rig::HADOOP_TOOL).arg("fetch"))?;
    let (jars, our_jar) = fetched.split_once('\n').context("fetch names no jars")?;
    // The service's user may not be able to enter the checkout.
    let our_dir = Path::new(our_jar).parent().context("the jar has no directory")?;
    let mounts = [Mount::bind(our_dir)?, Mount::bind(Path::new(jars))?];
    let classpath = mounts.each_ref().map(|mount| mount.path().join("*"));
    let config = format!("[aux_services]\ndrain_timeout = 0\njava_classpath = {classpath:?}");
    let host = Host(Daemon::start(binary, &config)?);
    host.upgrade(0)?;
    let (mut closed, mut memory) = (Vec::new(), Vec::new());
    for version in 1..=5 {
        let (time, pid) = host.upgrade(version)?;
        sleep(SETTLE);
        closed.push(time);
        memory.push(rig::pss(pid)?);
    }
    let closed = percentile(&closed, 50);
    let what = "a new version of a hosted ShuffleHandler: connections refused for";
    report.check(what, Figure::Time(closed), "none", closed.is_zero());
    report.note("its idle memory (PSS)", Figure::Bytes(percentile(&memory, 50)));
    Ok(())
}

/// Services outlive a daemon, so dropping this removes them first.
struct Host(Daemon);

impl Host {
    fn set_services(&self, services: &[Value]) -> Result<()> {
        let manifest = json!({"services": services});
        Ok(self
            .0
            .client
            .call(Method::Put, "/ws/v1/node/auxiliaryservices", &manifest)?)
    }

    /// Returns how long the port was closed, and the new process.
    fn upgrade(&self, version: u32) -> Result<(Duration, u32)> {
        let (version, started) = (version.to_string(), Instant::now());
        let properties = json!({"class.name": "org.apache.hadoop.mapred.ShuffleHandler"});
        let configuration = json!({"properties": properties});
        self.set_services(&[json!({"name": "shuffle", "version": version, "configuration": configuration})])?;
        let mut closed = Duration::ZERO;
        loop {
            let probed = Instant::now();
            let is_refused = TcpStream::connect((Ipv4Addr::LOCALHOST, PORT)).is_err();
            let service = self
                .0
                .client
                .status()?
                .aux_services
                .services
                .pop()
                .unwrap_or_default();
            let is_new =
                service.state == AuxServiceState::Running && service.version.as_ref() == Some(&version);
            if let Some(pid) = service.pid.filter(|_| is_new) {
                return Ok((closed, pid));
            }
            ensure!(
                started.elapsed() < Duration::from_secs(60),
                "the shuffle does not start: {service:?}"
            );
            sleep(PROBE_INTERVAL);
            closed += probed.elapsed() * u32::from(is_refused);
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let is_empty = || {
            Some(()).filter(|()| {
                self.0
                    .client
                    .status()
                    .is_ok_and(|it| it.aux_services.services.is_empty())
            })
        };
        let removed = self
            .set_services(&[])
            .and_then(|()| rig::wait_until("the shuffle to stop", is_empty));
        removed.unwrap_or_else(|error| eprintln!("{error:#}"));
    }
}
