//! `join`, `ready`, `unready` and `member remove`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::output::print;
use yarn_sysfs_client::{AppId, View};

use crate::member_flags::{MemberFlags, is_member_variable, member_variables};
use crate::program;
use crate::reader::{own_app, own_container, split_app, variable};
use crate::ready_check::ReadyCheck;
use crate::supervisor::{Reaction, Supervisor};

#[derive(clap::Args)]
pub struct Args {
    /// The application [default: this container's]
    #[arg(long)]
    app: Option<AppId>,
    /// The member's program [default: the caller's parent is the member, and its line of `members` is printed]
    #[arg(trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    member: MemberFlags,
}

#[derive(clap::Args)]
pub struct ReadyArgs {
    /// The application [default: this container's]
    #[arg(long)]
    app: Option<AppId>,
    /// The member, which must be on this node [default: this one]
    #[arg(long, value_name = "NAME")]
    instance: Option<String>,
}

#[derive(clap::Subcommand)]
pub enum MemberCommand {
    /// Drop a kept member that has stopped, or a live one of this node
    #[command(
        override_usage = "yarn-sysfs member remove [APP] INSTANCE",
        after_help = "Example:\n  yarn-sysfs member remove shop db-2"
    )]
    Remove {
        /// The application [default: this container's], and the member
        #[arg(required = true, value_name = "[APP] INSTANCE")]
        words: Vec<String>,
    },
}

impl Args {
    /// Whether the command stays as its program's parent.
    pub(crate) fn stays(&self) -> bool {
        self.member.ready_cmd.is_some()
    }
}

pub fn run(
    Args {
        app,
        command,
        member: flags,
    }: Args,
    dirs: &Dirs,
) -> Result<ExitCode> {
    let mut join = flags.to_join()?.context("name a component with --component")?;
    ensure!(
        flags.ready_cmd.is_none() || !command.is_empty(),
        "--ready-cmd needs a command after --"
    );
    let app = own_app(app)?;
    join.container = own_container().filter(|_| variable("YARN_SYSFS_APP").as_deref() == Some(app.as_str()));
    join.parent = command.is_empty();
    let member = dirs.client().join(&app, &join)?;
    if command.is_empty() {
        return print(format!("{member}\n")).map(|()| ExitCode::SUCCESS);
    }
    let mut program = program::command(&command);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_member_variable)) {
        program.env_remove(name);
    }
    program
        .envs(member_variables(&member))
        .env("YARN_SYSFS_APP", app.as_str());
    let Some(line) = &flags.ready_cmd else {
        return Ok(program::exec(&mut program));
    };
    let supervisor = Supervisor::new()?;
    let mut check = ReadyCheck::new(line, dirs.client(), app.clone(), &member);
    check.command().env("YARN_SYSFS_APP", app.as_str());
    check.spawn()?;
    supervisor.run(&mut program, Reaction::Nothing)
}

pub fn remove(MemberCommand::Remove { words }: MemberCommand, dirs: &Dirs) -> Result<()> {
    let (app, [instance]) = split_app(&words, "member remove APP INSTANCE")?;
    Ok(dirs.client().leave(&app, instance.trim())?)
}

pub fn set_ready(ReadyArgs { app, instance }: ReadyArgs, dirs: &Dirs, is_ready: bool) -> Result<()> {
    let app = own_app(app)?;
    let instance = match instance.or_else(|| variable("YARN_SYSFS_INSTANCE")) {
        Some(instance) => instance,
        None => View::find()?
            .own_instance()?
            .context("this container is no member; start it with --component, or use `join`")?,
    };
    Ok(dirs.client().set_ready(&app, &instance, is_ready)?)
}
