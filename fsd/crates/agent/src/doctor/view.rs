//! Checks that `run` could mount a view for the caller, by trying it in a process of its own.

use std::process::Command;

use rustix::thread::{CapabilitySet, capabilities};
use yarn_sysfs_client::VIEW_PATH;
use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_executor::privileged::Privileged;

use super::Topic;

const RUN: Topic = Topic("run");

pub(super) fn check() -> Check {
    if Privileged::find(None).executor.is_some() {
        return RUN.skipped("the executor mounts this user's views, and has a check of its own");
    }
    let rehearsal =
        std::env::current_exe().and_then(|program| Command::new(program).arg("rehearse-view").output());
    let said = match rehearsal {
        Ok(output) if output.status.success() => {
            return RUN.ok(format!("a view can be mounted at {VIEW_PATH}"));
        }
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => return RUN.warning(format!("cannot start this program again: {error}"), "mount /proc"),
    };
    // The message reads "FINDING; FIX".
    let said = said.trim().trim_start_matches("yarn-sysfs: ");
    let (finding, fix) = said
        .split_once("; ")
        .unwrap_or((said, "`sudo dmesg` may show what refused it"));
    // If even a privileged process cannot mount, the daemon cannot either. Otherwise only this caller's `run` fails.
    match capabilities(None) {
        Ok(sets) if sets.effective.contains(CapabilitySet::SYS_ADMIN) => RUN.failed(finding, fix),
        _ => RUN.warning(finding, fix),
    }
}
