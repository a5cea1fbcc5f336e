//! Runs the operator's command for one node. No shell reads it.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use crate::nodes::Node;

pub(super) fn words(command: &[String], node: &Node) -> Vec<String> {
    command
        .iter()
        .map(|word| word.replace("{host}", &node.host))
        .collect()
}

/// Gets TERM if the roll stops waiting for it.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(pid) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            kill_process(pid, Signal::TERM).ok();
        }
    }
}

pub(super) async fn run(command: &[String], node: &Node, timeout: Duration) -> Result<()> {
    let words = words(command, node);
    let (program, arguments) = words.split_first().context("the command is empty")?;
    let mut command = Command::new(program);
    command
        .args(arguments)
        .stdin(Stdio::null())
        .env("YARN_SYSFS_HOST", &node.host)
        .env("YARN_SYSFS_RACK", &node.rack);
    let mut running = Running(
        command
            .spawn()
            .with_context(|| format!("cannot run {program:?}"))?,
    );
    let late = || {
        format!(
            "the command has not ended after {}, and gets TERM",
            humantime::format_duration(timeout)
        )
    };
    let status = tokio::time::timeout(timeout, running.0.wait())
        .await
        .ok()
        .with_context(late)??;
    ensure!(status.success(), "the command failed ({status})");
    Ok(())
}
