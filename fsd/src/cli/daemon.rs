//! `daemon`, `upgrade`, `unmount` and `openapi`, and the hidden commands by which the daemon starts its processes.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use yarn_sysfs_agent::config::{Flags, Sources};
use yarn_sysfs_agent::{Extensions, api, process, roles};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_supervisor::{self as supervisor, Role, Sources as _};

use super::{print, print_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the daemon in the foreground, until SIGTERM
    #[command(after_help = "Example:\n  yarn-sysfs daemon --hadoop-conf /etc/hadoop/conf")]
    Daemon {
        #[command(flatten)]
        flags: Flags,
        /// Keep the mount in systemd's descriptor store, so that it outlasts a restart of the unit
        #[arg(long)]
        fd_store: bool,
    },
    /// Move the running daemon to another binary, and read its config again
    #[command(after_help = "Example:\n  yarn-sysfs upgrade --binary /usr/bin/yarn-sysfs")]
    Upgrade {
        /// The binary to move to [default: this one]
        #[arg(long, value_name = "PATH")]
        binary: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove the mount that a killed daemon has left
    #[command(after_help = "Example:\n  yarn-sysfs unmount")]
    Unmount,
    /// Print the API's OpenAPI document
    #[command(after_help = "Example:\n  yarn-sysfs openapi")]
    Openapi,
    #[command(hide = true)]
    Internal { role: Role },
}

pub fn run(command: Command, dir: Option<PathBuf>, extensions: Extensions) -> Result<ExitCode> {
    match command {
        Command::Daemon { flags, fd_store } => supervisor::run(|| Sources::read(dir, flags), fd_store)?,
        Command::Upgrade { binary, json } => {
            let binary = binary.map_or_else(std::env::current_exe, Ok)?;
            let upgraded = supervisor::request_upgrade(&Dirs::new(dir.as_deref()), &binary)?;
            if json {
                print_json(&upgraded)?;
            } else {
                print(format!("upgraded from {} to {}\n", upgraded.from, upgraded.to))?;
            }
        }
        Command::Unmount => supervisor::unmount(&Sources::read(dir, Flags::default())?.settings()?)?,
        Command::Openapi => print_json(&api::openapi())?,
        Command::Internal { role } => {
            return supervisor::serve_as(role, |context| match role {
                Role::Server => roles::server(context),
                Role::Agent => process::run(context, extensions),
                Role::Preflight => roles::preflight(context),
                Role::Nudge => roles::nudge(context),
            });
        }
    }
    Ok(ExitCode::SUCCESS)
}
