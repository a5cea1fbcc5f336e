//! A process of ours beside a container. It outlives the hook, the engine and the daemon, and ends with the container.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Signal, pidfd_send_signal};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_executor::Process;

/// The command of the hooks and the sidecars.
pub(super) const COMMAND: &str = "oci-hook";

pub(super) fn spawn(arguments: &[&str], dirs: &Dirs) -> Result<()> {
    // This path works even if an upgrade has just replaced the program.
    let mut sidecar = Command::new("/proc/self/exe");
    sidecar
        .arg0("yarn-sysfs")
        .arg(COMMAND)
        .args(arguments)
        .arg("--dir")
        .arg(&dirs.runtime);
    // The runtime waits until the hook's pipes close, and the engine removes the hook's working directory.
    sidecar
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .current_dir("/")
        .process_group(0)
        .spawn()?;
    Ok(())
}

/// A container's first process.
pub(super) struct FirstProcess(OwnedFd);

impl FirstProcess {
    /// `None` if it has ended.
    pub fn open(pid: u32) -> Result<Option<Self>> {
        let pidfd = Process::look_up(pid)?.map(|it| it.open()).transpose()?;
        Ok(pidfd.flatten().map(Self))
    }

    pub fn ends_within(&self, time: Duration) -> Result<bool> {
        let timeout = time.try_into()?;
        let wait = || poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&timeout));
        Ok(rustix::io::retry_on_intr(wait)? > 0)
    }

    pub fn kill(&self) -> Result<()> {
        Ok(pidfd_send_signal(&self.0, Signal::KILL)?)
    }
}
