//! A container's whole life under CPU, memory and pids limits, beside `runc run`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};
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
    let mut trials = [
        ours(binary, &daemon.dir, "start"),
        runc(daemon.scratch.path(), runc_state.path())?,
    ];
    let samples = interleave(ROUNDS, &mut trials)?;
    let [ours, theirs] = [0, 1].map(|side| percentile(&samples[side], 50));
    report.compare("run with CPU, memory and pids limits", ours, "runc", theirs, None);
    Ok(())
}

/// `run` with the limits, on the daemon in `dir`.
pub fn ours(binary: &Path, dir: &Path, app: &str) -> Trial<'static> {
    let mut command = Command::new(binary);
    command
        .arg("--dir")
        .arg(dir)
        .arg("run")
        .args(LIMITS)
        .args(["--app", app])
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
fn runc(scratch: &Path, state: &Path) -> Result<Trial<'static>> {
    let bundle = scratch.join("bundle");
    fs::create_dir_all(bundle.join("rootfs/bin"))?;
    fs::copy(PROGRAM[0], bundle.join("rootfs/bin/busybox")).context("it needs busybox-static")?;
    rig::output_of(Command::new("runc").arg("spec").current_dir(&bundle))?;

    let (file, name) = (
        bundle.join("config.json"),
        format!("ys-bench-{}", std::process::id()),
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

    let mut command = Command::new("runc");
    command
        .arg("--root")
        .arg(state)
        .args(["run", &name])
        .current_dir(bundle);
    Ok(timed(command))
}
