//! Checks the way to root's privileges: having them, or the setuid executor and its policy.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::thread::{CapabilitySet, capabilities};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_executor::privileged::{self, Privileged};
use yarn_sysfs_executor::{POLICY_FILE, Policy, is_beneath};

use super::Topic;

const EXECUTOR: Topic = Topic("executor");

pub(super) fn check(
    privileged: &Privileged,
    configured: Option<&Path>,
    dirs: &Dirs,
    in_daemon: bool,
) -> Check {
    let is_root = rustix::process::geteuid().is_root();
    if is_root && !capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN)) {
        return EXECUTOR.failed(
            "root lacks CAP_SYS_ADMIN, and cannot mount",
            "in a container, add --cap-add SYS_ADMIN",
        );
    }
    // Root may be looking for the reason why the packaged daemon does not start.
    let packaged = Some(privileged::packaged_executor()).filter(|path| path.exists() && dirs.is_default());
    let program = privileged
        .executor
        .clone()
        .or(configured.map(Into::into))
        .or(packaged);
    match program.filter(|_| !(is_root && in_daemon)) {
        Some(program) => inspect(&program, dirs).err().unwrap_or_else(|| {
            EXECUTOR.ok(format!("{} is setuid root, and its policy fits", program.display()))
        }),
        None if is_root => EXECUTOR.skipped("root needs none"),
        None => EXECUTOR.warning(
            "none is installed for this user, who can use `run` in a user namespace but cannot start a daemon",
            "run the daemon as root, or install the package",
        ),
    }
}

fn inspect(program: &Path, dirs: &Dirs) -> Result<(), Check> {
    let shown = program.display();
    let file = program.metadata().map_err(|error| {
        EXECUTOR.failed(
            format!("{shown}: {error}"),
            "install it, or correct executor in [resources]",
        )
    })?;
    let policy = Policy::load().map_err(|error| explained(&error.to_string()))?;
    let group = &policy.group;
    if file.uid() != 0 || file.mode() & 0o4022 != 0o4000 {
        let finding = format!(
            "{shown} has owner {} and mode {:04o}",
            file.uid(),
            file.mode() & 0o7777
        );
        return Err(EXECUTOR.failed(
            finding,
            format!("run `sudo chown root:{group} {shown} && sudo chmod 4750 {shown}`"),
        ));
    }
    let output = Command::new(program).arg("check").output().map_err(|error| {
        let fix = format!("run the daemon as a member of the group {group}, and give that group the file");
        EXECUTOR.failed(format!("cannot run {shown}: {error}"), fix)
    })?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(explained(said.trim().trim_start_matches("yarn-sysfs-executor: ")));
    }
    permitted([dirs.mount(), dirs.state.clone()], &policy.roots, "roots")
}

/// Fails for the first of `paths` that is outside the policy's list `key`.
pub(super) fn permitted(
    paths: impl IntoIterator<Item = PathBuf>,
    roots: &[PathBuf],
    key: &str,
) -> Result<(), Check> {
    let mut paths = paths
        .into_iter()
        .map(|path| privileged::without_links(&path).unwrap_or(path));
    paths
        .find(|path| !roots.iter().any(|root| is_beneath(path, root)))
        .map_or(Ok(()), |path| {
            Err(EXECUTOR.failed(
                format!("the policy does not permit {}", path.display()),
                format!("add it to {key} in {POLICY_FILE}"),
            ))
        })
}

/// Most of the executor's own messages read "FINDING; FIX".
fn explained(message: &str) -> Check {
    match message.split_once("; ") {
        Some((finding, fix)) => EXECUTOR.failed(finding, fix),
        None => EXECUTOR.failed(
            message,
            format!("correct {POLICY_FILE}, or the groups of the daemon's user"),
        ),
    }
}
