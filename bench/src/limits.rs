//! How closely limits hold. Each is measured from outside the container, and not by its cgroup's counters.

use std::fs::{self, File};
use std::io::Read;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, CpuSet, sched_getaffinity, unshare};
use nix::unistd::Pid;
use yarn_sysfs_client::Method;
use yarn_sysfs_client::wire::containers::{ContainerInfo, StopContainer};

use crate::report::Report;
use crate::rig::{self, Daemon};

const SETTLE: Duration = Duration::from_secs(1);
const WINDOW: Duration = Duration::from_secs(5);
const SPIN: &str = "while :; do :; done";
const TOLERANCE: f64 = 0.15;

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let daemon = Daemon::start(binary, "")?;
    let percent = 100.0 * cpu_under_quota(binary, &daemon)?;
    let met = (percent - 25.0).abs() <= 2.0;
    report.check(
        "CPU quota of 25%",
        format!("{percent:.1}%"),
        "within 2 points",
        met,
    );

    let mut check = |what: &str, shown: String, of_the_limit: f64| {
        report.check(what, shown, "within 15%", (of_the_limit - 1.0).abs() <= TOLERANCE);
    };
    let ratio = cpu_by_weight(binary, &daemon)?;
    check("CPU weights of 1:3", format!("1:{ratio:.2}"), ratio / 3.0);
    let mib = disk_under_cap(binary, &daemon)? / f64::from(1 << 20);
    check("disk cap of 10 MiB/s", format!("{mib:.2} MiB/s"), mib / 10.0);
    // On a thread, whose network namespace ends with it.
    let bytes = thread::scope(|scope| scope.spawn(|| egress_under_cap(binary)).join());
    let mbit = bytes.ok().context("the egress trial panicked")?? * 8.0 / 1e6;
    check(
        "egress cap of 20 Mbit/s",
        format!("{mbit:.2} Mbit/s of TCP payload"),
        mbit / 20.0,
    );
    Ok(())
}

fn cpu_under_quota(binary: &Path, daemon: &Daemon) -> Result<f64> {
    let spinner = Container::start(binary, daemon, &["--cpus", "0.25", "sh", "-c", SPIN])?;
    per_second(|| Ok([spinner.cpu_seconds()?])).map(|[share]| share)
}

/// Weights matter only between processes that want the same CPU.
fn cpu_by_weight(binary: &Path, daemon: &Daemon) -> Result<f64> {
    let allowed = sched_getaffinity(Pid::from_raw(0))?;
    let cpu = (0..CpuSet::count())
        .rfind(|cpu| allowed.is_set(*cpu) == Ok(true))
        .context("no CPU")?
        .to_string();
    let spinner = |weight| {
        Container::start(
            binary,
            daemon,
            &["--cpu-weight", weight, "taskset", "-c", &cpu, "sh", "-c", SPIN],
        )
    };
    let (light, heavy) = (spinner("100")?, spinner("300")?);
    per_second(|| Ok([light.cpu_seconds()?, heavy.cpu_seconds()?])).map(|[light, heavy]| heavy / light)
}

fn disk_under_cap(binary: &Path, daemon: &Daemon) -> Result<f64> {
    let disk = LoopDisk::attach(&daemon.scratch.path().join("disk"))?;
    let write = "while dd if=/dev/zero of=$0 bs=256k count=256 oflag=direct; do :; done";
    let arguments = [
        "--disk-device",
        &disk.0,
        "--disk-write-bps",
        "10MiB/s",
        "sh",
        "-c",
        write,
        &disk.0,
    ];
    let _writer = Container::start(binary, daemon, &arguments)?;
    per_second(|| Ok([disk.bytes_written()?])).map(|[bytes]| bytes)
}

fn egress_under_cap(binary: &Path) -> Result<f64> {
    unshare(CloneFlags::CLONE_NEWNET)?;
    rig::output_of(Command::new("ip").args(["link", "set", "lo", "up", "mtu", "1500"]))?;
    let daemon = Daemon::start(binary, "[resources]\nnetwork = true\ninterface = \"lo\"")?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let send = format!(
        "exec cat /dev/zero > /dev/tcp/127.0.0.1/{}",
        listener.local_addr()?.port()
    );
    let received = AtomicU64::new(0);
    thread::scope(|scope| {
        let _sender = Container::start(binary, &daemon, &["--egress", "20mbit", "bash", "-c", &send])?;
        let (mut stream, _) = rig::wait_until("the sender", || listener.accept().ok())?;
        let (hang_up, received) = (stream.try_clone()?, &received);
        scope.spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(length @ 1..) = stream.read(&mut buffer) {
                received.fetch_add(length as u64, Ordering::Relaxed);
            }
        });
        let rate = per_second(|| Ok([received.load(Ordering::Relaxed) as f64]));
        hang_up.shutdown(std::net::Shutdown::Both)?;
        rate.map(|[bytes]| bytes)
    })
}

/// How fast each of the counters rises.
fn per_second<const N: usize>(counters: impl Fn() -> Result<[f64; N]>) -> Result<[f64; N]> {
    thread::sleep(SETTLE);
    let (before, started) = (counters()?, Instant::now());
    thread::sleep(WINDOW);
    let (after, seconds) = (counters()?, started.elapsed().as_secs_f64());
    Ok(std::array::from_fn(|index| {
        (after[index] - before[index]) / seconds
    }))
}

/// A detached container, which is killed when this is dropped.
struct Container<'a> {
    daemon: &'a Daemon,
    info: ContainerInfo,
}

impl<'a> Container<'a> {
    fn start(binary: &Path, daemon: &'a Daemon, arguments: &[&str]) -> Result<Self> {
        let mut command = Command::new(binary);
        let id = rig::output_of(
            command
                .arg("--dir")
                .arg(&daemon.dir)
                .args(["run", "--detach"])
                .args(arguments),
        )?;
        Ok(Self {
            daemon,
            info: daemon.client.get(&format!("/v1/containers/{id}"))?,
        })
    }

    fn cpu_seconds(&self) -> Result<f64> {
        Ok(rig::cpu_time(self.info.pid)?.as_secs_f64())
    }
}

impl Drop for Container<'_> {
    fn drop(&mut self) {
        let (path, now) = (
            format!("/v1/containers/{}/stop", self.info.id),
            StopContainer {
                grace_seconds: Some(0),
            },
        );
        self.daemon
            .client
            .call::<ContainerInfo>(Method::Post, &path, &now)
            .ok();
    }
}

/// The path of a loop device, which is detached when this is dropped.
struct LoopDisk(String);

impl LoopDisk {
    fn attach(image: &Path) -> Result<Self> {
        File::create(image)?.set_len(64 << 20)?;
        rig::output_of(Command::new("losetup").args(["--find", "--show"]).arg(image)).map(Self)
    }

    fn bytes_written(&self) -> Result<f64> {
        let counters = fs::read_to_string(format!("{}/stat", self.0.replace("/dev/", "/sys/block/")))?;
        let sectors: f64 = counters
            .split_whitespace()
            .nth(6)
            .context("the disk has no counters")?
            .parse()?;
        Ok(sectors * 512.0)
    }
}

impl Drop for LoopDisk {
    fn drop(&mut self) {
        rig::output_of(Command::new("losetup").args(["--detach", &self.0])).ok();
    }
}
