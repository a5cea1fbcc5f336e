//! Gives this process a mount namespace with a view at `/hadoop/yarn/sysfs`, changing nothing on the host.
//!
//! The caller may be the one who serves the view, so no name in a view is trusted: see [`open_part`].

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, OFlags};
use rustix::mount::MountAttrFlags;
use rustix::process::{getegid, geteuid};
use yarn_sysfs_client::VIEW_PATH;

use crate::credentials::Credentials;
use crate::error::StepError;
use crate::mount_table::{self, Mount};
use crate::namespace::{enter_mount_namespace, enter_user_namespace};
use crate::op::ViewOptions;
use crate::paths::{self, Links};
use crate::{mount_point, mounts};

pub(crate) const HOSTS: &str = "/etc/hosts";
/// The C library asks the socket in here for a name before it reads `/etc/hosts`, and takes its "no" as final.
const NSCD: &str = "/var/run/nscd";

/// The directories to cover with an empty one.
pub(crate) enum Hide<'a> {
    These(&'a [PathBuf]),
    /// Only the daemon's mount that holds the view.
    ItsTree,
}

/// `user` is whom the command will run as.
pub(crate) fn mount(
    path: &Path,
    options: &ViewOptions,
    hide: Hide<'_>,
    links: Links,
    user: &Credentials,
) -> Result<(), StepError> {
    enter_mount_namespace()?;
    let (source, tree) = open_view(path)?;
    // A container's own view has a mount on `self`. In a user namespace, the kernel refuses a bind that leaves it out.
    let view = if path == Path::new(VIEW_PATH) {
        mounts::bind_recursively(source)
    } else {
        mounts::bind(source)
    };
    let view = view.map_err(StepError::CloneView)?;
    match hide {
        Hide::These(dirs) => dirs.iter().try_for_each(|dir| cover(dir, None))?,
        Hide::ItsTree => cover(&tree.point, Some(tree.id))?,
    }
    mounts::attach(&view, mount_point::open(links, user)?).map_err(StepError::MountView)?;

    let own = options
        .container
        .as_ref()
        .map(|id| Path::new("containers").join(id));
    if let Some(own) = &own {
        match open_part(&view, own).and_then(mounts::bind) {
            // A blocked view may not list the container yet.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            own => own
                .and_then(|own| mount_self(own, &view))
                .map_err(StepError::MountSelf)?,
        }
    }
    if options.etc_hosts {
        mount_hosts(&view, own.as_deref(), links).map_err(StepError::MountHosts)?;
        hide_nscd(links)?;
    }
    Ok(())
}

/// Opens a name in a view. A link there would have root mount its target, past the permissions above it.
pub fn open_part(view: impl AsFd, part: &Path) -> io::Result<OwnedFd> {
    paths::open_at(view, part, OFlags::PATH)
}

/// Attaches a container's own directory in the `view` that it has mounted.
pub fn mount_self(own: OwnedFd, view: impl AsFd) -> io::Result<()> {
    mounts::attach(own, open_part(view, "self".as_ref())?)
}

fn mount_hosts(view: &OwnedFd, own: Option<&Path>, links: Links) -> io::Result<()> {
    let source = match own.map(|own| open_part(view, &own.join("etc-hosts"))) {
        Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        Some(Ok(source)) => source,
        // The launcher has not told the daemon of any names to keep.
        _ => open_part(view, "etc-hosts".as_ref())?,
    };
    let target = paths::open_at(CWD, paths::resolve(HOSTS.as_ref(), links)?, OFlags::PATH)?;
    mounts::attach(mounts::bind(source)?, target)
}

fn hide_nscd(links: Links) -> Result<(), StepError> {
    let dir = paths::resolve(NSCD.as_ref(), links).map_err(|error| StepError::Hide(NSCD.into(), error))?;
    match cover(&dir, None) {
        Err(StepError::Hide(_, error)) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        covered => covered,
    }
}

/// With `mount_id`, only if `dir` is still on that mount: a directory above it may have been renamed.
fn cover(dir: &Path, mount_id: Option<u64>) -> Result<(), StepError> {
    let failed = |error| StepError::Hide(dir.into(), error);
    let target = paths::open_dir(dir).map_err(failed)?;
    if let Some(expected) = mount_id
        && mount_table::id_of(&target)? != expected
    {
        return Err(StepError::TreeMoved(dir.into()));
    }
    let empty = mounts::tmpfs(0o755, MountAttrFlags::MOUNT_ATTR_RDONLY).map_err(failed)?;
    mounts::attach(empty, target).map_err(failed)
}

/// Returns the directory, and the mount that it is on.
pub(crate) fn open_view(path: &Path) -> Result<(OwnedFd, Mount), StepError> {
    let view = paths::open_dir(path).map_err(|error| StepError::OpenView(path.into(), error))?;
    // Any other directory would be shown without the protection of those above it.
    match mount_table::holding_fd(&view)?.filter(Mount::is_tree) {
        Some(tree) => Ok((view, tree)),
        None => Err(StepError::NotAView(path.into())),
    }
}

/// Takes every step of mounting a view that needs no daemon, so that `doctor` meets the errors that a launch would.
///
/// It moves this process, which must have one thread, to new namespaces for good.
pub fn rehearse_view(by_executor: bool) -> Result<(), StepError> {
    if !geteuid().is_root() {
        enter_user_namespace(geteuid().as_raw(), getegid().as_raw())?;
    }
    enter_mount_namespace()?;
    let links = if by_executor { Links::OnlyRoots } else { Links::Any };
    mount_point::open(links, &Credentials::default()).map(drop)
}
