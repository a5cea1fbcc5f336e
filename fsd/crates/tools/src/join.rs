//! `join`, `ready` and `unready`.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::output::print;
use yarn_sysfs_client::{AppId, View};

use crate::child::{self, Child, Received};
use crate::member_flags::{MemberFlags, variables_of};
use crate::reader::{own_app, own_container, variable};
use crate::ready_check::ReadyCheck;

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
    let variables = variables_of(&member)
        .into_iter()
        .chain([("YARN_SYSFS_APP", app.to_string())]);
    let Some(line) = &flags.ready_cmd else {
        return Ok(child::exec(&command, variables));
    };

    let (sender, signals) = mpsc::channel::<Received>();
    child::catch_signals(sender)?;
    let mut program = match Child::spawn(&command, variables) {
        Ok(program) => program,
        Err(error) => return Ok(child::not_started(&command, &error)),
    };
    ReadyCheck::new(line, dirs.client(), app, &member).spawn()?;
    loop {
        if let Some(code) = program.exit_code()? {
            return Ok(code);
        }
        program.pass_on(&signals.recv()?)?;
    }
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
