//! Gives this process a mount namespace with a view at `/hadoop/yarn/sysfs`, changing nothing on the host.
//!
//! Where the host has no such directory, its deepest existing ancestor, often `/`, is replaced in the
//! namespace by a read-only tmpfs that holds the same entries and the missing path.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, StatxFlags, fstat, mkdirat, openat, readlinkat, statx,
    symlinkat,
};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen, mount_change,
    mount_remount, move_mount, open_tree, unmount,
};
use rustix::process::{chroot, fchdir, getegid, geteuid, pivot_root};
use yarn_sysfs_client::VIEW_PATH;

use crate::error::During;
use crate::host;
use crate::mount_table::{self, Mount};
use crate::namespace::{enter_mount_namespace, enter_user_namespace};
use crate::op::ViewOptions;
use crate::paths::{self, Links};

const DIRECTORY: Mode = Mode::from_raw_mode(0o755);

/// The directories to cover with an empty one.
pub(crate) enum Hide<'a> {
    These(&'a [PathBuf]),
    /// Only the daemon's mount that holds the view.
    ItsTree,
}

pub(crate) fn mount(view: &Path, hide: Hide<'_>, links: Links) -> io::Result<()> {
    enter_mount_namespace()?;
    let (view, tree) = clone_view(view)?;
    let hidden = match hide {
        Hide::These(dirs) => dirs,
        Hide::ItsTree => std::slice::from_ref(&tree.point),
    };
    for dir in hidden {
        let target = paths::open_dir(dir).during(format_args!("hiding {dir:?}"))?;
        // A directory above the tree may have been renamed since the mount table was read.
        if matches!(hide, Hide::ItsTree)
            && mount_table::cached_status(&target, "".as_ref())?.stx_mnt_id != tree.id
        {
            return Err(io::Error::other(format!(
                "the daemon's mount has moved from {dir:?}"
            )));
        }
        let cover = || {
            attach(
                &tmpfs(0o755, MountAttrFlags::MOUNT_ATTR_RDONLY)?,
                &target,
                "".as_ref(),
            )
        };
        cover()
            .during(format_args!("hiding {dir:?}"))
            .map_err(host::explain_mount)?;
    }
    attach(&view, mount_point(links)?, "".as_ref())
        .during("mounting the view")
        .map_err(host::explain_mount)
}

/// Mounts parts of the view that has just been mounted.
pub(crate) fn mount_parts(options: &ViewOptions, links: Links) -> io::Result<()> {
    let view = paths::open_dir(&paths::resolve(Path::new(VIEW_PATH), links)?)?;
    let clone = |part: &Path| {
        open_tree(
            &view,
            part,
            OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC,
        )
    };
    if let Some(container) = &options.container {
        let mount_own = || {
            attach(
                &clone(&Path::new("containers").join(container))?,
                &view,
                "self".as_ref(),
            )
        };
        match mount_own() {
            // A blocked view may not list the container yet.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            mounted => mounted.during("mounting self/")?,
        }
    }
    if options.etc_hosts {
        let mount_hosts = || {
            let target = paths::open_at(CWD, paths::resolve("/etc/hosts".as_ref(), links)?, OFlags::PATH)?;
            attach(&clone("etc-hosts".as_ref())?, target, "".as_ref())
        };
        mount_hosts().during("mounting the view's etc-hosts on /etc/hosts")?;
    }
    Ok(())
}

/// Takes every step of mounting a view that needs no daemon, so that `doctor` meets the errors that a launch would.
///
/// It moves this process, which must have one thread, to new namespaces for good.
pub fn rehearse_view(by_executor: bool) -> io::Result<()> {
    if !geteuid().is_root() {
        enter_user_namespace(geteuid().as_raw(), getegid().as_raw())?;
    }
    enter_mount_namespace()?;
    mount_point(if by_executor { Links::OnlyRoots } else { Links::Any }).map(drop)
}

/// Returns a detached copy of `view`, and the mount that it is on.
pub(crate) fn clone_view(view: &Path) -> io::Result<(OwnedFd, Mount)> {
    let source = paths::open_dir(view).during(format_args!(
        "opening the view {view:?} (the daemon's mount must propagate to this mount namespace)"
    ))?;
    // Any other directory would be shown without the protection of those above it.
    let Some(tree) = mount_table::holding_fd(&source)?.filter(Mount::is_tree) else {
        return Err(io::Error::other(format!("{view:?} is not on the daemon's mount")));
    };
    let mut flags =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_EMPTY_PATH;
    // A container's own view has a mount on `self`, which a user namespace may not leave behind.
    flags.set(OpenTreeFlags::AT_RECURSIVE, view == Path::new(VIEW_PATH));
    let clone = open_tree(source, "", flags)
        .during("cloning the view")
        .map_err(host::explain_mount)?;
    Ok((clone, tree))
}

/// Opens the directory for the view, making it first if the host has none.
fn mount_point(links: Links) -> io::Result<OwnedFd> {
    let wanted = Path::new(VIEW_PATH);
    let existing = wanted
        .ancestors()
        .find(|dir| dir.is_dir())
        .unwrap_or(Path::new("/"));
    let missing = wanted.strip_prefix(existing).map_err(io::Error::other)?;
    // From here on no link is followed, so none that is made meanwhile can move a mount.
    let existing = paths::resolve(existing, links).during(format_args!("finding {VIEW_PATH}"))?;
    if !missing.as_os_str().is_empty() {
        replace_with_copy(&existing, missing)
            .map_err(host::explain_mount)
            .map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!(
                        "making {VIEW_PATH}: {error}; to skip this step, run `sudo mkdir -p {VIEW_PATH}`"
                    ),
                )
            })?;
    }
    paths::open_dir(&existing.join(missing)).during(format_args!("opening {VIEW_PATH}"))
}

/// Covers the directory `existing` with a tmpfs that has its entries, and the path `missing` too.
fn replace_with_copy(existing: &Path, missing: &Path) -> io::Result<()> {
    // A recursive clone would leave these out in silence. The change stays in this namespace.
    for mount in mount_table::read()? {
        if mount.is_unbindable && mount.point.starts_with(existing) {
            match mount_change(&mount.point, MountPropagationFlags::PRIVATE) {
                // Another mount covers it, or this user cannot reach it.
                Err(Errno::NOENT | Errno::INVAL | Errno::ACCESS) => {}
                changed => changed.during(mount.point.display())?,
            }
        }
    }

    // Everything is cloned before the tmpfs covers it.
    let original = paths::open_at(CWD, existing, OFlags::RDONLY | OFlags::DIRECTORY)?;
    let copy = tmpfs(fstat(&original)?.st_mode & 0o777 | 0o111, MountAttrFlags::empty())?;
    let mut clones: Vec<(OsString, OwnedFd)> = Vec::new();
    for entry in Dir::read_from(&original)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." || missing.starts_with(name) {
            continue;
        }
        match mirror(&original, name, &copy) {
            // It has just gone, or it is a dead mount that the command could not use either.
            Err(Errno::NOENT | Errno::STALE | Errno::NOTCONN) => {}
            mirrored => {
                let tree = mirrored.during(existing.join(name).display())?;
                clones.extend(tree.map(|tree| (name.to_owned(), tree)));
            }
        }
    }
    let mut made = PathBuf::new();
    for name in missing {
        made.push(name);
        mkdirat(&copy, &made, DIRECTORY)?;
    }

    attach(&copy, &original, "".as_ref())?;
    for (name, tree) in clones {
        attach(&tree, &copy, name.as_ref()).during(existing.join(&name).display())?;
    }
    fchdir(&copy)?;
    if existing == Path::new("/") {
        make_working_directory_the_root()?;
    }
    // A file made here would be lost with the namespace, so making one fails instead.
    let flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    Ok(mount_remount(".", flags, "")?)
}

/// A mount on `/` is not seen until it becomes the root.
fn make_working_directory_the_root() -> io::Result<()> {
    match pivot_root(".", ".") {
        Ok(()) => Ok(unmount(".", UnmountFlags::DETACH)?),
        // The old root cannot be moved when it is the initramfs. It stays beneath the copy, which covers all of it.
        Err(Errno::INVAL) => chroot(".").during("chroot"),
        Err(errno) => Err(errno).during("pivot_root"),
    }
}

/// Makes a place in `copy` for the entry `name` of `original`, and returns what is to be mounted there.
fn mirror(original: &OwnedFd, name: &OsStr, copy: &OwnedFd) -> rustix::io::Result<Option<OwnedFd>> {
    // The entry may be another filesystem, whose server must not be asked or started.
    let quietly = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::STATX_DONT_SYNC;
    let kind = match statx(original, name, quietly, StatxFlags::TYPE) {
        // Another user's FUSE mount tells even root nothing.
        Err(Errno::ACCESS) => FileType::Directory,
        status => FileType::from_raw_mode(status?.stx_mode.into()),
    };
    if kind == FileType::Symlink {
        symlinkat(readlinkat(original, name, Vec::new())?, copy, name)?;
        return Ok(None);
    }
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_NO_AUTOMOUNT
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let tree = open_tree(original, name, flags)?;
    if kind == FileType::Directory {
        mkdirat(copy, name, DIRECTORY)?;
    } else {
        openat(
            copy,
            name,
            OFlags::CREATE | OFlags::WRONLY | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
    }
    Ok(Some(tree))
}

fn tmpfs(mode: u32, attributes: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&context, "mode", format!("{mode:o}"))?;
    fsconfig_create(&context)?;
    let attributes = attributes | MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

/// Mounts `mount` on `path` in `dir`. An empty `path` means `dir`.
pub(crate) fn attach(mount: &OwnedFd, dir: impl AsFd, path: &Path) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(mount, "", dir, path, flags)?)
}
