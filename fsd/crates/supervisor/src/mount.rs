//! Attaches and detaches the mount, without ever sending it a request.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
use rustix::io::Errno;
use yarn_sysfs_executor::Op;
use yarn_sysfs_executor::mount_table;
use yarn_sysfs_executor::privileged::{Privileged, without_links};
use yarn_sysfs_tree::probe;

use crate::settings::Settings;

pub fn attach(config: &Settings) -> Result<FuseMount> {
    let target = config.dirs.mount();
    probe::system_calls()?;
    detach(config)?;
    std::fs::create_dir_all(&target).with_context(|| format!("cannot create {}", target.display()))?;
    if mount_table::holding(&target)?.is_some_and(|mount| mount.is_slave) {
        tracing::warn!(
            "{} is on a mount with slave propagation, so Docker and others outside this mount namespace will not see the tree; \
             run the daemon in the host's namespace, or bind its directory with rshared",
            target.display()
        );
    }
    let mount = mount_fuse(config, &target)?;
    if let Err(error) = prepare(config, &mount) {
        detach(config)?;
        return Err(error);
    }
    warn_of_request_timeout();
    Ok(mount)
}

fn prepare(config: &Settings, mount: &FuseMount) -> Result<()> {
    yarn_sysfs_tree::initialize(&mount.device).context("the FUSE handshake failed")?;
    probe::fuse(&Privileged::find(config.executor.as_deref()))?;
    Ok(())
}

pub fn detach(config: &Settings) -> Result<()> {
    let target = config.dirs.mount();
    while mount_table::is_on_tree(&target).with_context(|| format!("cannot look at {}", target.display()))? {
        unmount_fuse(config, &target).with_context(|| format!("cannot unmount {}", target.display()))?;
    }
    Ok(())
}

/// Detaches the tree of a daemon that was killed. Returns true only if no view of it is left anywhere.
pub fn detach_abandoned(config: &Settings) -> Result<bool> {
    let target = config.dirs.mount();
    // The kernel lists a FUSE filesystem here until its last mount and open file have gone.
    let entry = device_number(CWD, &target)
        .ok()
        .map(|(major, minor)| format!("/sys/class/bdi/{major}:{minor}"));
    let entry = entry.filter(|entry| Path::new(entry).exists());
    detach(config)?;
    Ok(entry.is_some_and(|entry| matches!(Path::new(&entry).try_exists(), Ok(false))))
}

pub struct FuseMount {
    pub device: OwnedFd,
    /// A read-write clone of the mount, attached nowhere.
    pub writable: OwnedFd,
}

fn mount_fuse(config: &Settings, target: &Path) -> Result<FuseMount> {
    let privileged = Privileged::find(config.executor.as_deref());
    let descriptors = privileged
        .run_blocking(&[Op::MountFuse {
            target: without_links(target)?,
        }])
        .map_err(|error| {
            let advice = if !Path::new("/dev/fuse").exists() {
                "there is no /dev/fuse: run `modprobe fuse`, or start the container with --device /dev/fuse"
            } else if privileged.executor.is_some() {
                "`yarn-sysfs-executor check` tests the executor's installation"
            } else if rustix::process::geteuid().is_root() {
                "mounting needs CAP_SYS_ADMIN, and a kernel with FUSE and fsopen"
            } else {
                "run as root, or install the setuid yarn-sysfs-executor"
            };
            anyhow!("{error}; {advice}")
        })?;
    let [device, writable] = descriptors
        .try_into()
        .ok()
        .context("the executor did not hand over the mount")?;
    Ok(FuseMount { device, writable })
}

/// Detaches the FUSE mounts on `target`, if there are any, without calling into them.
fn unmount_fuse(config: &Settings, target: &Path) -> Result<()> {
    let unmount = Op::UnmountFuse {
        target: without_links(target)?,
    };
    Privileged::find(config.executor.as_deref()).run_blocking(&[unmount])?;
    Ok(())
}

/// Whether `writable` is a clone of what is mounted at `target`.
pub fn is_attached(writable: BorrowedFd<'_>, target: &Path) -> Result<bool> {
    let ours = device_number(writable, Path::new("")).context("cannot examine the stored mount")?;
    match device_number(CWD, target) {
        Ok(mounted) => Ok(mounted == ours),
        Err(Errno::NOENT) => Ok(false),
        Err(errno) => Err(errno).with_context(|| format!("cannot examine {}", target.display())),
    }
}

fn device_number(dir: BorrowedFd<'_>, path: &Path) -> rustix::io::Result<(u32, u32)> {
    let status = statx(
        dir,
        path,
        AtFlags::STATX_DONT_SYNC | AtFlags::EMPTY_PATH,
        StatxFlags::empty(),
    )?;
    Ok((status.stx_dev_major, status.stx_dev_minor))
}

/// Whether the kernel has ended the connection for good, as it does for `umount -f` and a request timeout.
pub fn is_aborted(device: BorrowedFd<'_>) -> bool {
    let mut polled = [PollFd::new(&device, PollFlags::empty())];
    // If the poll fails, the next round of supervision asks again.
    poll(&mut polled, Some(&Timespec::default())).is_ok() && polled[0].revents().contains(PollFlags::ERR)
}

/// The handshake can override the kernel's default timeout, but not its maximum.
fn warn_of_request_timeout() {
    // Kernels before 6.14 have no timeouts.
    let Ok(seconds) = std::fs::read_to_string("/proc/sys/fs/fuse/max_request_timeout") else {
        return;
    };
    if seconds.trim() != "0" {
        tracing::warn!(
            "fs.fuse.max_request_timeout is {}: if a restart of the daemon takes more seconds than that, the \
             kernel ends the mount, and open files and watches are lost; set it to 0",
            seconds.trim()
        );
    }
}
