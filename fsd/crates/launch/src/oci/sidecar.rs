//! A process of ours beside a container. It outlives the hook, the engine and the daemon, and ends with the container.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::Result;
use yarn_sysfs_base::dirs::Dirs;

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
