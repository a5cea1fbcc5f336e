//! Checks the kernel, FUSE and mount propagation.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, makedev, openat2};
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_executor::mount_table;
use yarn_sysfs_executor::privileged::Privileged;

use super::Topic;

/// The first with `mount_setattr`.
const OLDEST_KERNEL: [u32; 2] = [5, 12];
/// The first with `FUSE_NOTIFY_RESEND`.
const RESENDING_KERNEL: [u32; 2] = [6, 9];

pub(super) const PROPAGATION_FIX: &str = "run the daemon in the host's mount namespace: under systemd without PrivateTmp, \
     ProtectSystem, MountFlags and the like, and in a container with its directory bound as rshared";

pub(super) fn kernel() -> Check {
    let topic = Topic("kernel");
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let mut numbers = release
        .split(|c: char| !c.is_ascii_digit())
        .map(|number| number.parse().unwrap_or(0));
    let version: [u32; 2] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
    if version < OLDEST_KERNEL {
        return topic.failed(format!("Linux {release} is too old"), "boot Linux 5.12 or later");
    }
    let calls = [
        ("pidfd_open", pidfd_open(getpid(), PidfdFlags::empty())),
        (
            "openat2",
            openat2(
                CWD,
                "/",
                OFlags::PATH | OFlags::CLOEXEC,
                Mode::empty(),
                ResolveFlags::empty(),
            ),
        ),
    ];
    match calls
        .into_iter()
        .find_map(|(name, outcome)| Some((name, outcome.err()?)))
    {
        Some((name, errno)) => topic.failed(
            format!("{name} fails: {errno}"),
            format!("allow {name} in the seccomp profile"),
        ),
        None if version < RESENDING_KERNEL => topic.ok(format!(
            "Linux {release}; before 6.9, a crash of the daemon can fail the reads then in flight"
        )),
        None => topic.ok(format!("Linux {release}")),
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
    match File::options().read(true).write(true).open("/dev/fuse") {
        Ok(_) => request_timeout(topic).unwrap_or_else(|| topic.ok("/dev/fuse can be opened")),
        Err(error) if error.kind() != ErrorKind::PermissionDenied => {
            topic.failed(format!("/dev/fuse: {error}"), load)
        }
        Err(_) if privileged.executor.is_some() => {
            request_timeout(topic).unwrap_or_else(|| topic.ok("the executor opens /dev/fuse"))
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
