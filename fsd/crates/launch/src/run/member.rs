//! `run --component`: the container as a member of its application.

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::{Client, Member, VIEW_VARIABLE};
use yarn_sysfs_executor::{Launch, find_user};
use yarn_sysfs_tools::ReadyCheck;

use super::args::Job;

/// `pid` is the container's first process, which the daemon has admitted.
pub fn join(client: &Client, job: &Job, pid: u32) -> Result<Option<Member>> {
    let (Some(mut join), Some(app)) = (job.join.clone(), &job.request.app) else {
        return Ok(None);
    };
    join.container = Some(job.id.clone());
    join.pid = Some(pid);
    client
        .join(app, &join)
        .map(Some)
        .with_context(|| format!("cannot join {app}"))
}

/// The check runs beside the container, with its user, variables and working directory.
pub fn ready_check(job: &Job, dirs: &Dirs, launch: &Launch, member: &Member) -> Result<Option<ReadyCheck>> {
    let (Some(line), Some(app)) = (&job.ready_cmd, &job.request.app) else {
        return Ok(None);
    };
    let mut check = ReadyCheck::new(line, dirs.client(), app.clone(), member);
    let command = check.command();
    command
        .envs(launch.env.clone())
        .envs(launch.view.iter().map(|view| (VIEW_VARIABLE, view)));
    if let Some(dir) = &launch.workdir {
        command.current_dir(dir);
    }
    if let Some(name) = launch
        .user
        .as_deref()
        .filter(|_| nix::unistd::geteuid().is_root())
    {
        let user = find_user(name)?;
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    Ok(Some(check))
}
