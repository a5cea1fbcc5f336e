//! Finds `/hadoop/yarn/sysfs` in a new mount namespace, or makes it there.
//!
//! Where the host has no such directory, its deepest existing ancestor, often `/`, is replaced in the
//! namespace by a read-only tmpfs that holds the same entries and the missing path.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat, StatxFlags, fstat, mkdirat, readlinkat, statx, symlinkat,
};
use rustix::io::Errno;
use rustix::mount::{MountAttrFlags, MountFlags, UnmountFlags, unmount};
use rustix::process::{chroot, fchdir, geteuid, pivot_root};
use yarn_sysfs_client::VIEW_PATH;

use crate::credentials::Credentials;
use crate::error::StepError;
use crate::paths::{self, Links};
use crate::{mount_table, mounts};

const DIRECTORY: Mode = Mode::from_raw_mode(0o755);

/// `user` is whom the command will run as.
pub(crate) fn open(links: Links, user: &Credentials) -> Result<OwnedFd, StepError> {
    let wanted = Path::new(VIEW_PATH);
    let existing = wanted.ancestors().find(|dir| dir.is_dir());
    let existing = existing.unwrap_or(Path::new("/"));
    let missing = wanted.strip_prefix(existing).map_err(io::Error::other)?;
    // From here on no link is followed, so none that is made meanwhile can move a mount.
    let existing = paths::resolve(existing, links).map_err(StepError::FindMountPoint)?;
    if missing.as_os_str().is_empty() {
        return paths::open_dir(&existing).map_err(StepError::FindMountPoint);
    }
    replace_with_copy(&existing, missing, user).map_err(|error| StepError::MakeMountPoint(error.into()))
}

/// Covers the directory `existing` with a tmpfs that has its entries, and the path `missing` too. Opens that.
fn replace_with_copy(existing: &Path, missing: &Path, user: &Credentials) -> Result<OwnedFd, StepError> {
    make_bindable(existing)?;
    let original = paths::open_at(CWD, existing, OFlags::RDONLY | OFlags::DIRECTORY)?;
    let status = fstat(&original)?;
    let copy = mounts::tmpfs(status.st_mode & 0o777 | 0o111, MountAttrFlags::empty())?;
    // The copy is open to everybody. So it must not expose entries that the original hides from this user.
    let binds = if may_enter(&status, user) {
        mirror_all(&original, existing, missing, &copy)?
    } else {
        Vec::new()
    };
    let mut made = PathBuf::new();
    for name in missing {
        made.push(name);
        mkdirat(&copy, &made, DIRECTORY)?;
    }

    mounts::attach(&copy, &original)?;
    for (name, bind) in binds {
        paths::open_at(&copy, &name, OFlags::PATH)
            .and_then(|target| mounts::attach(bind, target))
            .map_err(|error| StepError::CopyEntry(existing.join(name), error))?;
    }
    // A file made here would be lost with the namespace, so making one fails instead.
    mounts::make_read_only(&copy, MountFlags::empty())?;
    if existing == Path::new("/") {
        make_the_root(&copy).map_err(StepError::ChangeRoot)?;
    }
    Ok(paths::open_at(&copy, missing, OFlags::PATH | OFlags::DIRECTORY)?)
}

fn may_enter(dir: &Stat, user: &Credentials) -> bool {
    let permission = if dir.st_uid == user.uid {
        0o100
    } else if user.groups.contains(&dir.st_gid) {
        0o010
    } else {
        0o001
    };
    // A caller who is not root has opened the directory with the user's own rights.
    user.uid == 0 || !geteuid().is_root() || dir.st_mode & permission != 0
}

/// A recursive bind would leave unbindable mounts out in silence. The change stays in this namespace.
fn make_bindable(beneath: &Path) -> Result<(), StepError> {
    use ErrorKind::{InvalidInput, NotFound, PermissionDenied};
    for mount in mount_table::read()? {
        if mount.is_unbindable && mount.point.starts_with(beneath) {
            match paths::open_at(CWD, &mount.point, OFlags::PATH).and_then(mounts::make_private) {
                // Another mount covers it, or this user cannot reach it.
                Err(error) if matches!(error.kind(), NotFound | InvalidInput | PermissionDenied) => {}
                changed => changed.map_err(|error| StepError::CopyEntry(mount.point, error))?,
            }
        }
    }
    Ok(())
}

/// Returns what is to be mounted in `copy`, by name. All is bound now, before the copy covers the original.
fn mirror_all(
    original: &OwnedFd,
    path: &Path,
    missing: &Path,
    copy: &OwnedFd,
) -> Result<Vec<(PathBuf, OwnedFd)>, StepError> {
    use ErrorKind::{NotConnected, NotFound, StaleNetworkFileHandle};
    let mut binds = Vec::new();
    for entry in Dir::read_from(original)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." || missing.starts_with(name) {
            continue;
        }
        match mirror(original, name, copy) {
            Ok(bind) => binds.extend(bind.map(|bind| (name.into(), bind))),
            // It has just gone, or it is a dead mount that the command could not use either.
            Err(error) if matches!(error.kind(), NotFound | StaleNetworkFileHandle | NotConnected) => {}
            Err(error) => return Err(StepError::CopyEntry(path.join(name), error)),
        }
    }
    Ok(binds)
}

/// Makes a place in `copy` for the entry `name` of `original`, and returns what is to be mounted there.
fn mirror(original: &OwnedFd, name: &OsStr, copy: &OwnedFd) -> io::Result<Option<OwnedFd>> {
    // The entry may be another filesystem, whose server must not be asked or started.
    let entry = paths::open_at(original, name, OFlags::PATH | OFlags::NOFOLLOW)?;
    let quietly = AtFlags::EMPTY_PATH | AtFlags::NO_AUTOMOUNT | AtFlags::STATX_DONT_SYNC;
    let kind = match statx(&entry, "", quietly, StatxFlags::TYPE) {
        // Another user's FUSE mount tells even root nothing.
        Err(Errno::ACCESS) => FileType::Directory,
        status => FileType::from_raw_mode(status?.stx_mode.into()),
    };
    if kind == FileType::Symlink {
        symlinkat(readlinkat(&entry, "", Vec::new())?, copy, name)?;
        return Ok(None);
    }
    let bind = mounts::bind_recursively(&entry)?;
    if kind == FileType::Directory {
        mkdirat(copy, name, DIRECTORY)?;
    } else {
        paths::open_at(copy, name, OFlags::CREATE | OFlags::WRONLY)?;
    }
    Ok(Some(bind))
}

/// A mount on `/` is not seen until it becomes the root.
fn make_the_root(mount: &OwnedFd) -> io::Result<()> {
    fchdir(mount)?;
    mounts::explained(match pivot_root(".", ".") {
        Ok(()) => unmount(".", UnmountFlags::DETACH),
        // The old root cannot be moved when it is the initramfs. It stays beneath the copy, which covers all of it.
        Err(Errno::INVAL) => chroot("."),
        Err(errno) => Err(errno),
    })
}
