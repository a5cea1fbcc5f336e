//! A container's whole life under CPU, memory and pids limits, beside `runc run`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::mount::{MntFlags, umount2};
use nix::sched::{CloneFlags, unshare};
use serde_json::{Value, json};

use crate::report::{Report, Trial, interleave, percentile};
use crate::rig::{self, Daemon, Mount};

const ROUNDS: usize = 100;
/// Static, so that it needs no libraries in runc's root filesystem.
const PROGRAM: [&str; 2] = ["/bin/busybox", "true"];
const LIMITS: [&str; 6] = ["--cpus", "0.5", "--memory", "64M", "--pids", "20"];

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let daemon = Daemon::start(binary, "")?;
    // In memory, as runc's state is by default.
    let runc_state = Mount::tmpfs()?;
    let runc = match runtime("runc", daemon.scratch.path(), runc_state.path()) {
        Ok(runc) => runc,
        Err(error) => {
            report.note("run beside runc", format!("not run: {error:#}"));
            return Ok(());
        }
    };
    let mut trials = [
        runc,
        ours(binary, &daemon.dir, &["--app", "start"]),
        ours(binary, &daemon.dir, &[]),
        ours(binary, &daemon.scratch.path().join("no-daemon"), &[]),
    ];
    let cases = [
        ("in an application", Some(0.2)),
        ("adding and removing its application", Some(0.5)),
        ("starting and stopping its own daemon", None),
    ];
    let samples = interleave(ROUNDS, &mut trials)?;
    for ((case, target), ours) in cases.into_iter().zip(&samples[1..]) {
        let what = format!("run with CPU, memory and pids limits, {case}: p50");
        report.compare(
            what,
            percentile(ours, 50),
            "runc run",
            percentile(&samples[0], 50),
            target,
        );
    }
    // A thread can have a mount namespace of its own.
    match std::thread::scope(|scope| {
        scope
            .spawn(|| beside_crun(binary))
            .join()
            .expect("it does not panic")
    }) {
        Ok([ours, crun]) => report.compare(
            "the same in an application, with no hybrid cgroups: p50",
            ours,
            "crun run",
            crun,
            Some(1.0),
        ),
        Err(error) => report.note("run beside crun", format!("not run: {error:#}")),
    }
    Ok(())
}

/// crun refuses a host that has both cgroup versions, so both do without v2 there.
fn beside_crun(binary: &Path) -> Result<[Duration; 2]> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    umount2("/sys/fs/cgroup/unified", MntFlags::MNT_DETACH).ok();
    let (daemon, state) = (Daemon::start(binary, "")?, Mount::tmpfs()?);
    let crun = runtime("crun", daemon.scratch.path(), state.path())?;
    let samples = interleave(
        ROUNDS,
        &mut [ours(binary, &daemon.dir, &["--app", "start"]), crun],
    )?;
    Ok([0, 1].map(|side| percentile(&samples[side], 50)))
}

/// `run` with the limits, on the daemon in `dir`.
pub fn ours(binary: &Path, dir: &Path, flags: &[&str]) -> Trial<'static> {
    let mut command = Command::new(binary);
    command
        .arg("--dir")
        .arg(dir)
        .arg("run")
        .args(LIMITS)
        .args(flags)
        .args(PROGRAM);
    timed(command)
}

pub fn timed(mut command: Command) -> Trial<'static> {
    Box::new(move || {
        let started = Instant::now();
        rig::output_of(command.stdin(Stdio::null()))?;
        Ok(started.elapsed())
    })
}

/// Makes a bundle from runc's default specification, with the same command and limits.
pub fn runtime(program: &str, scratch: &Path, state: &Path) -> Result<Trial<'static>> {
    let bundle = scratch.join(program);
    fs::create_dir_all(bundle.join("rootfs/bin"))?;
    fs::copy(PROGRAM[0], bundle.join("rootfs/bin/busybox")).context("it needs busybox-static")?;
    rig::output_of(Command::new("runc").arg("spec").current_dir(&bundle))?;

    let (file, name) = (
        bundle.join("config.json"),
        format!("ys-bench-{program}-{}", std::process::id()),
    );
    let mut spec: Value = serde_json::from_slice(&fs::read(&file)?)?;
    spec["process"]["terminal"] = false.into();
    spec["process"]["args"] = json!(PROGRAM);
    // A relative path keeps it beneath the benchmark's own cgroup.
    spec["linux"]["cgroupsPath"] = name.clone().into();
    let resources = &mut spec["linux"]["resources"];
    resources["cpu"] = json!({"quota": 50_000, "period": 100_000});
    resources["memory"] = json!({"limit": 64 << 20});
    resources["pids"] = json!({"limit": 20});
    fs::write(file, spec.to_string())?;

    let mut command = Command::new(program);
    command
        .arg("--root")
        .arg(state)
        .args(["run", &name])
        .current_dir(bundle);
    Ok(timed(command))
}
