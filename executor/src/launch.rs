//! Turns this process into a container's command: mounts first, then the user, then `exec`.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Gid, getegid, geteuid, getgroups, setgroups, setresgid, setresuid};

use crate::authority::Authority;
use crate::credentials::Credentials;
use crate::error::{Error, SetupError, StepError};
use crate::namespace::enter_user_namespace;
use crate::op::Launch;
use crate::op::ViewOptions;
use crate::paths::Links;
use crate::users::{find_user, groups_of};
use crate::view::{self, Hide};

/// Returns only on failure.
pub(crate) fn exec(launch: &Launch, options: &ViewOptions, authority: &Authority) -> Error {
    let prepared = prepare(launch, options, Hide::These(&launch.hide), authority).and_then(|()| {
        // The caller had a say in the mounts, so no setuid program may trust them.
        if launch.view.is_some() && authority.is_borrowed() {
            prctl::set_no_new_privs()?;
        }
        Ok(())
    });
    match prepared {
        Ok(()) => replace_process(&launch.command[0], launch),
        Err(cause) => Error::failed("start the container", cause),
    }
}

/// The one launch with a view that leaves `no_new_privs` off. Returns only on failure.
///
/// That is safe because the caller chooses neither the program nor the place of any mount.
pub(crate) fn exec_launcher(launch: &Launch, options: &ViewOptions, authority: &Authority) -> Error {
    if options.etc_hosts {
        return SetupError::LauncherHosts.into();
    }
    // The policy's path, and not the caller's, whose links could have changed since validation.
    let Some(program) = authority.launcher() else {
        return Error::failed("start the launcher", "the policy names none");
    };
    match prepare(launch, options, Hide::ItsTree, authority) {
        Ok(()) => replace_process(program.as_ref(), launch),
        Err(cause) => Error::failed("start the launcher", cause),
    }
}

fn replace_process(program: &OsStr, launch: &Launch) -> Error {
    let cause = Command::new(program)
        .args(&launch.command[1..])
        .env_clear()
        .envs(launch.env.iter().cloned())
        .exec();
    Error::Exec {
        program: program.to_string_lossy().into_owned(),
        not_found: cause.kind() == io::ErrorKind::NotFound,
        cause: cause.to_string(),
    }
}

fn prepare(
    launch: &Launch,
    options: &ViewOptions,
    hide: Hide<'_>,
    authority: &Authority,
) -> Result<(), StepError> {
    // Users are looked up while the mounts are still the host's.
    let user = launch
        .user
        .as_deref()
        .map(find_user)
        .transpose()?
        .filter(|user| user.uid != authority.uid);
    let groups = user.as_ref().map(groups_of).transpose()?;
    let (uid, gid) = user.map_or((authority.uid, authority.gid), |user| (user.uid, user.gid));
    // The user database may answer differently now than it did during validation.
    if let Some(policy) = &authority.policy {
        policy
            .permit_user(authority.uid, uid)
            .map_err(StepError::Refused)?;
    }
    if groups.is_some() && !geteuid().is_root() {
        return Err(StepError::NeedsRoot);
    }
    let inherited_dir = std::env::current_dir();

    if let Some(view) = &launch.view {
        if !geteuid().is_root() {
            enter_user_namespace(uid.as_raw(), gid.as_raw())?;
        }
        let callers_mask = umask(Mode::from_bits_truncate(0o022));
        let links = if authority.policy.is_some() {
            Links::OnlyRoots
        } else {
            Links::Any
        };
        let all_groups = groups.clone().map_or_else(getgroups, Ok)?;
        let user = Credentials {
            uid: uid.as_raw(),
            groups: all_groups.into_iter().chain([gid]).map(Gid::as_raw).collect(),
        };
        view::mount(view, options, hide, links, &user)?;
        umask(callers_mask);
    }

    if let Some(groups) = groups {
        setgroups(&groups).map_err(StepError::SetGroups)?;
    }
    setresgid(gid, gid, gid).map_err(StepError::SetGid)?;
    setresuid(uid, uid, uid).map_err(StepError::SetUid)?;
    // An id of -1 in the user database means "leave it as it is" to both calls.
    if (geteuid(), getegid()) != (uid, gid) {
        return Err(StepError::ImpossibleIds(uid.as_raw(), gid.as_raw()));
    }
    // After the change of user, which clears it: the command ends with the process that waits for it.
    prctl::set_pdeathsig(Signal::SIGKILL)?;

    // By path and as the user, so that the directory is neither a hidden one nor closed to that user.
    match &launch.workdir {
        Some(dir) => {
            std::env::set_current_dir(dir).map_err(|error| StepError::EnterWorkdir(dir.clone(), error))
        }
        None => inherited_dir
            .and_then(std::env::set_current_dir)
            .or_else(|_| std::env::set_current_dir("/"))
            .map_err(StepError::Call),
    }
}
