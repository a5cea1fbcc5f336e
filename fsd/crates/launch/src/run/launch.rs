//! Makes the one batch that turns the waiting child into the container's command.

use anyhow::{Context, Result, bail};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::output::warn;
use yarn_sysfs_client::wire::containers::Started;
use yarn_sysfs_client::{Client, DIR_VARIABLE, VIEW_PATH, VIEW_VARIABLE};
use yarn_sysfs_executor::privileged::Privileged;
use yarn_sysfs_executor::{Credentials, Launch, Op, Step, ViewOptions};
use yarn_sysfs_tools::{ReadyCheck, variables_of};

use super::args::{Job, set_variable};
use super::child::{Child, Runner};
use super::member;

pub fn launch(
    client: &Client,
    job: &Job,
    dirs: &Dirs,
    started: Started,
    daemon: Credentials,
    child: &mut Child,
) -> Result<()> {
    let mut launch = job.launch.clone();
    let member = member::join(client, job, child.process.pid)?;
    for (name, value) in member.iter().flat_map(variables_of) {
        set_variable(&mut launch, name, value);
    }
    let mut with_view = None;
    set_variable(&mut launch, DIR_VARIABLE, &dirs.runtime);
    set_variable(&mut launch, "YARN_SYSFS_CONTAINER", &job.id);
    if let (true, Some(app)) = (job.view, &job.request.container.app) {
        set_variable(&mut launch, "YARN_SYSFS_APP", app.as_str());
        launch.env.retain(|(name, _)| name != VIEW_VARIABLE);
        if job.is_nested {
            launch.view = Some(VIEW_PATH.into());
        } else {
            launch.view = Some(started.view.context("the daemon gave no view")?.into());
            launch.hide = started.hide.into_iter().map(Into::into).collect();
        }
        let mut options = ViewOptions::default();
        options.container = Some(job.id.clone());
        options.etc_hosts = job.etc_hosts;
        with_view = Some(Step::WithView(options));
    }
    let operations = started
        .operations
        .into_iter()
        .filter(|_| job.request.container.take_operations);
    let mut ops: Vec<Op> = operations
        .map(serde_json::from_value)
        .collect::<Result<_, _>>()
        .context("the daemon is newer than this program")?;
    if ops.iter().any(|op| matches!(op, Op::Launch(_))) {
        bail!("the daemon's operations hold a command");
    }

    let uid = rustix::process::geteuid().as_raw();
    let runner = match (uid, uid == daemon.uid) {
        // Root does for an unprivileged daemon only what the executor would have done for it.
        (0, false) => Runner::OnBehalfOf(daemon),
        (0, _) => Runner::Itself,
        // In a container, the executor's setuid bit has no effect.
        _ if job.is_nested => Runner::Itself,
        (_, true) => started
            .executor
            .map_or(Runner::Itself, |path| Runner::Executor(path.into())),
        (_, false) => Privileged::find(None)
            .executor
            .map_or(Runner::Itself, Runner::Executor),
    };
    let ready_check = member
        .map(|member| member::ready_check(job, dirs, &launch, &member))
        .transpose()?
        .flatten();
    let last = match runner {
        Runner::Executor(_) if job.launcher => Step::StartLauncher(Launch {
            hide: Vec::new(),
            ..launch
        }),
        Runner::Itself if job.launcher && uid != 0 => {
            bail!(
                "--launcher needs root or yarn-sysfs-executor: a setuid bit has no effect in a user namespace"
            )
        }
        // Root's own launch never sets no_new_privs.
        _ => Step::Op(Op::Launch(launch)),
    };
    let logger_joins = match runner {
        Runner::OnBehalfOf(_) => take_logger_joins(&mut ops, job.request.options.logger_pid),
        _ => Vec::new(),
    };
    let steps: Vec<Step> = ops
        .into_iter()
        .map(Step::Op)
        .chain(with_view)
        .chain([last])
        .collect();
    child.launch(&runner, &steps)?;
    // The command may have ended already, and its cgroups with it.
    let _ = Privileged { executor: None }.run_blocking(&logger_joins);
    if let Some(Err(error)) = ready_check.map(ReadyCheck::spawn) {
        warn(format!(
            "--ready-cmd cannot run, so the member stays unready: {error}"
        ));
    }
    Ok(())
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
