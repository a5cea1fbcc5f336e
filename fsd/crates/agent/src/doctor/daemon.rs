//! Checks the running daemon from outside: whether it answers, and whether its tree can be read here.

use std::error::Error;

use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::ClientError;
use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_client::wire::{Status, codes};
use yarn_sysfs_executor::mount_table;

use super::Topic;

const DAEMON: Topic = Topic("daemon");
const STATE_DISK: Topic = Topic("state disk");
const MOUNT: Topic = Topic("mount");

pub(super) fn check(dirs: &Dirs, status: &Result<Status, ClientError>) -> Vec<Check> {
    let path = dirs.mount();
    let shown = path.display();
    let is_mounted = match mount_table::is_on_tree(&path) {
        Ok(is_mounted) => is_mounted,
        Err(error) => {
            let finding = format!("cannot find out what is mounted at {shown}: {error}");
            return vec![MOUNT.failed(finding, "run `sudo yarn-sysfs doctor`, with /proc mounted")];
        }
    };
    let start = "start it with `sudo systemctl start yarn-sysfs` or `yarn-sysfs daemon`";
    let status = match status {
        Ok(status) => status,
        Err(ClientError::NotRunning { .. }) if is_mounted => {
            let finding = format!("{shown} is still mounted, but its daemon has gone");
            return vec![MOUNT.failed(
                finding,
                format!("{start}, or remove the mount with `yarn-sysfs unmount`"),
            )];
        }
        Err(ClientError::NotRunning { socket }) => {
            let finding = format!(
                "none is listening on {}; only `run` works without one",
                socket.display()
            );
            return vec![DAEMON.warning(finding, format!("{start}, or name its directory with --dir"))];
        }
        Err(error) => {
            let cause = error
                .source()
                .map(|cause| format!(": {cause}"))
                .unwrap_or_default();
            return vec![DAEMON.failed(
                format!("{error}{cause}"),
                "read its log (`journalctl -u yarn-sysfs`), and restart it",
            )];
        }
    };

    let mut checks = vec![match crate::release() {
        ours if ours == status.release => {
            DAEMON.ok(format!("release {ours} answers in {}", dirs.runtime.display()))
        }
        ours => DAEMON.warning(
            format!("it runs release {}, and this program is {ours}", status.release),
            "move it to this release with `sudo yarn-sysfs upgrade`",
        ),
    }];
    let advice = "remove the cause; `yarn-sysfs status` shows it until then";
    checks.extend(
        status
            .troubles()
            .into_iter()
            .map(|trouble| DAEMON.warning(trouble, advice)),
    );
    if let Err(ClientError::Api { code, message, .. }) = dirs.client().get::<serde_json::Value>("/v1/ready")
        && code == codes::STORAGE_FAILED
    {
        let fix = "free space on that disk, or repair it; the daemon then recovers by itself";
        checks.push(STATE_DISK.failed(message, fix));
    }
    checks.push(match dirs.client().get::<serde_json::Value>("/v1/health") {
        Err(ClientError::Api { message, .. }) => {
            MOUNT.failed(message, "`sudo systemctl restart yarn-sysfs` mounts it again")
        }
        _ if is_mounted => MOUNT.ok(format!("the tree is at {shown}")),
        _ => MOUNT.failed(
            format!("the daemon's mount does not propagate to {shown} in this mount namespace"),
            super::host::PROPAGATION_FIX,
        ),
    });
    checks
}
