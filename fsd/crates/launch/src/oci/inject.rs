//! Mounts a view in a container whose runtime has made its mounts, and has not yet changed its root.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use nix::sched::{CloneFlags, setns, unshare};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxFlags, mkdirat, open, openat2, statx};
use rustix::io::Errno;
use rustix::mount::{
    MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount_change, move_mount, open_tree,
};
use yarn_sysfs_client::VIEW_PATH;

const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// `root` is the container's root directory, as process `pid` still sees it. On failure nothing is covered.
/// Nothing is made in the volumes at `read_only`, which crun has left writable at this point.
pub(super) fn mount_view(view: &Path, pid: u32, root: &Path, read_only: &[String]) -> Result<()> {
    bind(view, pid, || make_mount_point(root, read_only))
}

/// Mounts the directory of container `id` on `self` in the view that it has.
pub(super) fn mount_self(view: &Path, id: &str, pid: u32, root: &Path) -> Result<()> {
    let own = view.join("containers").join(id);
    if !own.try_exists()? {
        return Ok(());
    }
    bind(&own, pid, || {
        let root = open(root, DIRECTORY, Mode::empty())?;
        let view = openat2(&root, VIEW_PATH, DIRECTORY, Mode::empty(), ResolveFlags::IN_ROOT)?;
        // Otherwise the mount could reach the host, and every other container.
        mount_change(
            format!("/proc/self/fd/{}", view.as_raw_fd()),
            MountPropagationFlags::PRIVATE,
        )?;
        Ok(openat2(
            &view,
            "self",
            DIRECTORY,
            Mode::empty(),
            ResolveFlags::BENEATH,
        )?)
    })
}

/// `find_target` runs in the mount namespace of `pid`.
fn bind(source: &Path, pid: u32, find_target: impl FnOnce() -> Result<OwnedFd> + Send) -> Result<()> {
    let namespace = File::open(format!("/proc/{pid}/ns/mnt")).context("cannot open its mount namespace")?;
    ensure!(
        namespace.metadata()?.ino() != std::fs::metadata("/proc/self/ns/mnt")?.ino(),
        "it has no mount namespace of its own"
    );
    // The copy is read-only, nosuid, nodev and noexec, like the daemon's mount.
    let copy = open_tree(
        CWD,
        source,
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC,
    )
    .with_context(|| format!("cannot bind {}", source.display()))?;
    let enter_and_attach = || {
        unshare(CloneFlags::CLONE_FS)?;
        setns(&namespace, CloneFlags::CLONE_NEWNS).context("cannot enter its mount namespace")?;
        let target = find_target()?;
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        move_mount(&copy, "", target, "", flags).with_context(|| format!("cannot mount on {VIEW_PATH}"))?;
        // Otherwise a later mount on the view would reach the host. A failure here leaves the view in place.
        let _ = mount_change(
            format!("/proc/self/fd/{}", copy.as_raw_fd()),
            MountPropagationFlags::PRIVATE,
        );
        Ok(())
    };
    // The thread stays in that namespace, so it is one that ends afterwards.
    thread::scope(|scope| scope.spawn(enter_and_attach).join()).map_err(|_| anyhow!("the hook panicked"))?
}

/// Follows the image's links only within its root.
fn make_mount_point(root: &Path, read_only: &[String]) -> Result<OwnedFd> {
    rustix::process::umask(Mode::empty());
    let root =
        open(root, DIRECTORY, Mode::empty()).with_context(|| format!("cannot open {}", root.display()))?;
    let open_volume =
        |path: &String| openat2(&root, path, DIRECTORY, Mode::empty(), ResolveFlags::IN_ROOT).ok();
    let read_only: Vec<_> = read_only
        .iter()
        .filter_map(open_volume)
        .map(|it| mount_id(&it))
        .collect();
    let mut path = PathBuf::from("/");
    let mut dir = root.try_clone()?;
    for name in Path::new(VIEW_PATH).iter().skip(1) {
        path.push(name);
        // Through a link in the last place, the view could cover something that the container needs.
        let flags = if path == Path::new(VIEW_PATH) {
            DIRECTORY | OFlags::NOFOLLOW
        } else {
            DIRECTORY
        };
        let enter = || openat2(&root, &path, flags, Mode::empty(), ResolveFlags::IN_ROOT);
        let entered = match enter() {
            Err(Errno::NOENT) if read_only.contains(&mount_id(&dir)) => Err(Errno::ROFS),
            Err(Errno::NOENT) => mkdirat(&dir, name, Mode::from_raw_mode(0o755)).and_then(|()| enter()),
            entered => entered,
        };
        dir = entered.with_context(|| {
            format!(
                "give its image or volume the directory {VIEW_PATH}: cannot make {}",
                path.display()
            )
        })?;
    }
    Ok(dir)
}

fn mount_id(dir: &OwnedFd) -> Result<u64, Errno> {
    Ok(statx(dir, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?.stx_mnt_id)
}
