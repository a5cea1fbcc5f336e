//! Makes the one batch that turns the waiting child into the container's command.

use std::{fs, thread};

use anyhow::{Context, Result, bail};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::output::warn;
use yarn_sysfs_client::wire::containers::Started;
use yarn_sysfs_client::{Client, DIR_VARIABLE, VIEW_PATH, VIEW_VARIABLE};
use yarn_sysfs_executor::privileged::Privileged;
use yarn_sysfs_executor::{Launch, Op, ViewOptions};
use yarn_sysfs_tools::{ReadyCheck, member_variables};

use super::args::{Job, set_variable};
use super::child::Child;
use super::deadline::Deadline;
use super::member;
use super::runner::{Plan, Runner};
use crate::original_hosts::{HOSTS, OriginalHosts};

pub fn launch(
    deadline: Deadline,
    job: &Job,
    dirs: &Dirs,
    started: Started,
    plan: Plan,
    child: &mut Child,
) -> Result<()> {
    let mut launch = job.launch.clone();
    let member = member::join(&deadline.client(dirs), job, child.process.pid)?;
    for (name, value) in member.iter().flat_map(member_variables) {
        set_variable(&mut launch, &name, value);
    }
    let hosts = job
        .etc_hosts
        .then(|| send_hosts(&deadline.client(dirs), job))
        .transpose()?;
    let mut with_view = None;
    set_variable(&mut launch, DIR_VARIABLE, &dirs.runtime);
    set_variable(&mut launch, "YARN_SYSFS_CONTAINER", &job.id);
    if let (true, Some(app)) = (job.view, &job.request.app) {
        set_variable(&mut launch, "YARN_SYSFS_APP", app.as_str());
        launch.env.retain(|(name, _)| name != VIEW_VARIABLE);
        if job.is_nested {
            launch.view = Some(VIEW_PATH.into());
        } else {
            launch.view = Some(started.view.context("the daemon gave no view")?.into());
            launch.hide = started.hide.into_iter().map(Into::into).collect();
        }
        with_view = Some(Op::WithView(ViewOptions {
            container: Some(job.id.clone()),
            etc_hosts: job.etc_hosts,
        }));
    }
    let operations = started.operations.into_iter().filter(|_| plan.takes_operations());
    let mut ops: Vec<Op> = operations
        .map(serde_json::from_value)
        .collect::<Result<_, _>>()
        .context("the daemon is newer than this program")?;
    if ops
        .iter()
        .any(|op| op.is_launch() || matches!(op, Op::WithView(_)))
    {
        bail!("the daemon's operations hold a command");
    }

    let runner = plan.into_runner(started.executor.map(Into::into));
    let ready_check = member
        .map(|member| member::ready_check(job, dirs, &launch, &member))
        .transpose()?
        .flatten();
    let last = match runner {
        Runner::Executor(_) if job.launcher => Op::StartLauncher(Launch {
            hide: Vec::new(),
            ..launch
        }),
        Runner::Itself if job.launcher && !rustix::process::geteuid().is_root() => {
            bail!(
                "--launcher needs root or yarn-sysfs-executor: a setuid bit has no effect in a user namespace"
            )
        }
        // Root's own launch never sets no_new_privs.
        _ => Op::Launch(launch),
    };
    let logger_joins = match runner {
        Runner::OnBehalfOf(_) => take_logger_joins(&mut ops, job.request.logger_pid),
        _ => Vec::new(),
    };
    ops.extend(with_view);
    ops.push(last);
    child.launch(&runner, &ops, deadline.left())?;
    // The command may have ended already, and its cgroups with it.
    let _ = Privileged { executor: None }.run_blocking(&logger_joins);
    if let Some(Err(error)) = ready_check.map(ReadyCheck::spawn) {
        warn(format!(
            "--ready-cmd cannot run, so the member stays unready: {error}"
        ));
    }
    if let Some(hosts) = hosts {
        let (container, client) = (child.process, dirs.client());
        if let Err(error) = thread::Builder::new().spawn(move || hosts.follow(container, &client)) {
            warn(format!(
                "the container will not see later changes to {HOSTS}: {error}"
            ));
        }
    }
    Ok(())
}

fn send_hosts(client: &Client, job: &Job) -> Result<OriginalHosts> {
    let path = fs::canonicalize(HOSTS).with_context(|| format!("cannot find {HOSTS}"))?;
    let mut hosts = OriginalHosts::new(&job.id, path);
    hosts.send_if_changed(client)?;
    Ok(hosts)
}

/// The policy keeps a daemon from moving root's processes, so root moves its own logger after the command.
fn take_logger_joins(ops: &mut Vec<Op>, logger: Option<u32>) -> Vec<Op> {
    let checked = ops.clone();
    let follows_the_command = |op: &mut Op| match op {
        Op::JoinCgroup {
            cgroup,
            process: Some(process),
        } if Some(process.pid) == logger => checked.contains(&Op::JoinCgroup {
            cgroup: cgroup.clone(),
            process: None,
        }),
        _ => false,
    };
    ops.extract_if(.., follows_the_command).collect()
}
