//! The commands that a container runs, without the daemon.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::output;
use yarn_sysfs_tools::Command;

/// Read /hadoop/yarn/sysfs, and join its application
#[derive(Parser)]
#[command(name = "yarn-sysfs", version)]
struct Cli {
    /// The directory of the daemon's socket [default: /run/yarn-sysfs]
    #[arg(long, global = true, env = yarn_sysfs_client::DIR_VARIABLE, value_name = "DIR")]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let Cli { dir, command } = Cli::parse();
    output::conclude(yarn_sysfs_tools::run(command, &Dirs::new(dir.as_deref())))
}
