//! Launches a program for the daemon itself. A detached `run` is its parent, so it outlives the daemon.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use yarn_sysfs_client::wire::containers::{ContainerInfo, Limits};

use crate::containers::Containers;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServiceLaunch {
    /// Should start with `aux-`, which ordinary users' ids may not.
    pub id: String,
    /// `None` stands for the daemon's user.
    pub user: Option<String>,
    pub command: Vec<OsString>,
    /// The whole environment.
    pub env: Vec<(OsString, OsString)>,
    pub workdir: PathBuf,
    /// Takes standard output and error. At `log_bytes` it is renamed with `.1` added.
    pub log: PathBuf,
    pub log_bytes: u64,
    pub limits: Limits,
}

impl Containers {
    /// Afterwards, no child holds a socket that the agent closed before the call.
    pub async fn wait_for_spawns(&self) {
        drop(self.0.spawning.write().await);
    }

    /// Returns once the program has been executed. It goes through the API, so `Daemon::start` must not await it.
    pub async fn launch(&self, launch: ServiceLaunch) -> Result<ContainerInfo> {
        let mut command = tokio::process::Command::new("/proc/self/exe");
        command
            .arg0("yarn-sysfs")
            .arg("--dir")
            .arg(&self.0.host.dirs.runtime)
            .arg("run-service")
            .env_clear()
            .current_dir("/");
        // On standard input, because arguments are public, and the program's variables must not steer `run`.
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let spawning = self.0.spawning.read().await;
        let mut child = command.spawn().context("cannot start the launcher")?;
        // `spawn` returns before the exec has closed our descriptors. The launcher's first byte comes after.
        let stderr = child.stderr.as_mut().context("the launcher has no output")?;
        stderr.read_u8().await.context("the launcher ended at once")?;
        drop(spawning);
        child
            .stdin
            .take()
            .context("the launcher has no input")?
            .write_all(&serde_json::to_vec(&launch)?)
            .await?;
        let output = child.wait_with_output().await?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{}",
            said.trim().trim_start_matches("yarn-sysfs: ")
        );
        self.get(&launch.id)
            .with_context(|| format!("container {} is not known", launch.id))
    }
}
