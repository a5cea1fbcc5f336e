//! Checks the kernel, FUSE and mount propagation.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use rustix::fs::makedev;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_executor::mount_table;
use yarn_sysfs_executor::privileged::Privileged;
use yarn_sysfs_tree::probe::{self, Extras, ProbeError};

use super::Topic;

pub(super) const PROPAGATION_FIX: &str = "run the daemon in the host's mount namespace: under systemd without PrivateTmp, \
     ProtectSystem, MountFlags and the like, and in a container with its directory bound as rshared";

pub(super) fn kernel(privileged: &Privileged) -> Check {
    let topic = Topic("kernel");
    let system = rustix::system::uname();
    let linux = format!("Linux {}", system.release().to_string_lossy());
    match probe::system_calls().and_then(|()| probe::fuse(privileged)) {
        Ok(Extras { can_resend: true }) => topic.ok(linux),
        Ok(Extras { can_resend: false }) => topic.ok(format!(
            "{linux}; it cannot resend FUSE requests, so a crash of the daemon can fail the reads then in flight"
        )),
        Err(ProbeError::Lacks(lack)) => topic.failed(&lack, lack.fix()),
        // The checks of `fuse` and `executor` say why this caller cannot mount.
        Err(untried) => topic.skipped(format!("{linux} has the system calls, but this process {untried}")),
    }
}

pub(super) fn fuse(privileged: &Privileged) -> Check {
    let topic = Topic("fuse");
    let load = "run `sudo modprobe fuse`; in a container, add --device /dev/fuse";
    match std::fs::metadata("/dev/fuse") {
        Err(_) => return topic.failed("there is no /dev/fuse", load),
        Ok(node) if node.rdev() != makedev(10, 229) => {
            return topic.failed(
                "/dev/fuse is not the FUSE device",
                "replace it: `mknod -m 666 /dev/fuse c 10 229`",
            );
        }
        Ok(_) => {}
    }
    match yarn_sysfs_tree::open_device(privileged) {
        Ok(_) => request_timeout(topic).unwrap_or_else(|| topic.ok("/dev/fuse can be opened")),
        Err(error) if error.kind() == ErrorKind::Other => topic.skipped(format!(
            "/dev/fuse is closed to this user, and the executor failed: {error}"
        )),
        Err(error) if error.kind() != ErrorKind::PermissionDenied => {
            topic.failed(format!("/dev/fuse: {error}"), load)
        }
        Err(error) => topic.failed(
            format!("/dev/fuse: {error}"),
            "run as root, or `sudo chmod 666 /dev/fuse`; in a container, add --device /dev/fuse",
        ),
    }
}

/// Warns if the kernel aborts a FUSE mount whose server is slow. Older kernels have no such settings.
fn request_timeout(topic: Topic) -> Option<Check> {
    ["max_request_timeout", "default_request_timeout"]
        .into_iter()
        .find_map(|name| {
            let seconds = std::fs::read_to_string(format!("/proc/sys/fs/fuse/{name}")).ok()?;
            let seconds = seconds.trim();
            (seconds != "0").then(|| {
                topic.warning(
                format!(
                    "fs.fuse.{name} is {seconds}: a restart that takes more seconds than that loses the mount"
                ),
                format!("run `sudo sysctl fs.fuse.{name}=0`, then stop the daemon and start it again"),
            )
            })
        })
}

pub(super) fn propagation(dirs: &Dirs) -> Check {
    let topic = Topic("propagation");
    let mount = match dirs
        .runtime
        .ancestors()
        .find_map(|dir| mount_table::holding(dir).transpose())
    {
        Some(Ok(mount)) => mount,
        Some(Err(error)) => {
            let finding = format!("cannot find the mount of {}: {error}", dirs.runtime.display());
            return topic.failed(
                finding,
                "mount /proc, and let the daemon's user enter that directory",
            );
        }
        None => return topic.skipped("this is a chroot, and the mount table leaves out its root"),
    };
    let place = format!("{} is on {}", dirs.runtime.display(), mount.point.display());
    if mount.is_slave {
        topic.failed(
            format!("{place}, which has slave propagation: the host cannot see a tree there"),
            PROPAGATION_FIX,
        )
    } else if mount.is_shared {
        topic.ok(format!("{place}, which is shared"))
    } else {
        topic.warning(
            format!("{place}, which is private: other mount namespaces cannot see a tree there"),
            format!(
                "run `sudo mount --make-shared {}`, then start the daemon and the engine again",
                mount.point.display()
            ),
        )
    }
}
