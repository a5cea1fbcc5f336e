//! The commands that a container runs. `yarn-sysfs` has them, and so has a small static program for any image.

mod address;
mod join;
mod member_flags;
mod process_one;
mod program;
mod reader;
mod ready_check;
mod render;
mod supervisor;
mod wait;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use yarn_sysfs_base::dirs::Dirs;

pub use member_flags::{MemberFlags, add_port, is_member_variable, member_variables};
pub use reader::{enclosing_app, own_app, split_app};
pub use ready_check::ReadyCheck;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Wait until a component has enough members, and print their host names
    #[command(after_help = "Example:\n  yarn-sysfs wait --component db --ready 3 --timeout 60")]
    Wait(wait::Args),
    /// Print FILE now and after each change; without FILE, name each file that changes
    #[command(after_help = "Example:\n  yarn-sysfs watch members --separator ---")]
    Watch(watch::Args),
    /// Render a Jinja template from the view, and keep a program's file current
    #[command(
        after_help = "Example:\n  yarn-sysfs render nginx.conf.j2 --out nginx.conf --signal HUP -- nginx"
    )]
    Render(render::Args),
    /// Make CMD a member of this container's application, for as long as it runs
    #[command(after_help = "Example:\n  yarn-sysfs join --component web --port http=8080 -- ./server")]
    Join(join::Args),
    /// Say that this member is ready
    #[command(after_help = "Example:\n  yarn-sysfs ready")]
    Ready(join::ReadyArgs),
    /// Say that this member is not ready
    #[command(after_help = "Example:\n  yarn-sysfs unready")]
    Unready(join::ReadyArgs),
    /// Drop a member
    #[command(subcommand)]
    Member(join::MemberCommand),
    /// Register, look up and remove addresses
    #[command(subcommand)]
    Address(address::Command),
    #[command(hide = true)]
    ExpandTemplate(render::ExpandArgs),
}

pub fn run(command: Command, dirs: &Dirs) -> Result<ExitCode> {
    let is_parent = match &command {
        Command::Render(_) => true,
        Command::Join(args) => args.stays(),
        _ => false,
    };
    if !is_parent {
        process_one::stand_in()?;
    } else if let Some(code) = process_one::run_beneath()? {
        return Ok(code);
    }
    match command {
        Command::Wait(args) => return wait::run(args, dirs),
        Command::Render(args) => return render::run(args, dirs),
        Command::ExpandTemplate(args) => return render::expand(&args),
        Command::Join(args) => return join::run(args, dirs),
        Command::Watch(args) => watch::run(args, dirs)?,
        Command::Ready(args) => join::set_ready(args, dirs, true)?,
        Command::Unready(args) => join::set_ready(args, dirs, false)?,
        Command::Member(command) => join::remove(command, dirs)?,
        Command::Address(command) => address::run(command, dirs)?,
    }
    Ok(ExitCode::SUCCESS)
}
