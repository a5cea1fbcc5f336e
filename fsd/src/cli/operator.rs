//! `doctor`, the commands for container engines, and those that make man pages and completions.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use yarn_sysfs_agent::config::Flags;
use yarn_sysfs_agent::doctor;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::table::describe_check;
use yarn_sysfs_client::wire::health::{CheckList, Verdict};
use yarn_sysfs_launch::oci;

use super::{print, print_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check this node, and say how to fix each fault
    ///
    /// It checks the running daemon's set-up, or else the one that the flags describe. Exits 1 if a check fails.
    #[command(mut_arg("listen", |listen| listen.hide(true)))]
    #[command(after_help = "Example:\n  yarn-sysfs doctor")]
    Doctor {
        #[command(flatten)]
        flags: Flags,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add the runtime yarn-sysfs to Docker's settings
    ///
    /// It wraps the runtime that is the engine's default, such as runc or a GPU vendor's.
    #[command(after_help = "Example:\n  yarn-sysfs docker-setup")]
    DockerSetup {
        /// The engine's settings
        #[arg(long, value_name = "FILE", default_value = oci::docker::DEFAULT_FILE)]
        engine_config: PathBuf,
        /// Also make it the default, so that containers need no --runtime
        #[arg(long)]
        default_runtime: bool,
        /// Give the default back, and let the containers that were made with the wrapper run without it
        #[arg(long, conflicts_with_all = ["default_runtime", "runtime", "every_yarn_container"])]
        undo: bool,
        #[command(flatten)]
        settings: oci::Settings,
    },
    /// Write the script to give to `podman --runtime`
    #[command(after_help = "Example:\n  yarn-sysfs podman-setup --runtime crun")]
    PodmanSetup {
        /// Where the script goes
        #[arg(
            long,
            value_name = "FILE",
            default_value = "/usr/local/bin/yarn-sysfs-runtime"
        )]
        script: PathBuf,
        #[command(flatten)]
        settings: oci::Settings,
    },
    /// Act as an OCI runtime that mounts the view; a container engine calls this
    #[command(after_help = "Example:\n  yarn-sysfs oci-runtime --runtime crun -- run web1")]
    OciRuntime {
        #[command(flatten)]
        settings: oci::Settings,
        /// The runtime's own command line
        #[arg(last = true, required = true)]
        arguments: Vec<OsString>,
    },
    #[command(hide = true, subcommand)]
    OciHook(oci::Hook),
    #[command(hide = true)]
    RehearseView,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  yarn-sysfs completions bash")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    ManPages { directory: PathBuf },
}

/// `whole` describes every command, for completions and man pages.
pub fn run(
    command: Command,
    dir: Option<PathBuf>,
    dirs: &Dirs,
    whole: fn() -> clap::Command,
) -> Result<ExitCode> {
    match command {
        Command::Doctor { flags, json } => {
            let list = CheckList {
                checks: doctor::examine(dir, flags)?,
            };
            if json {
                print_json(&list)?
            } else {
                print(list.checks.iter().map(describe_check).collect::<String>())?
            }
            return Ok(u8::from(list.checks.iter().any(|check| check.verdict == Verdict::Failed)).into());
        }
        Command::DockerSetup {
            engine_config,
            default_runtime,
            undo,
            settings,
        } => {
            let said = if undo {
                oci::docker::undo(&engine_config)?
            } else {
                oci::docker::register(&engine_config, &settings, default_runtime, dirs)?
            };
            print(format!("{said}\n`systemctl reload docker` applies it\n"))?;
        }
        Command::PodmanSetup { script, settings } => {
            print(oci::podman::register(&script, &settings, dirs)? + "\n")?;
        }
        Command::RehearseView => yarn_sysfs_executor::rehearse_view(false)?,
        Command::OciRuntime { settings, arguments } => return oci::wrap(&settings, &arguments, dirs),
        Command::OciHook(hook) => hook.run(dirs)?,
        Command::Completions { shell } => print(completions(shell, &whole())?)?,
        Command::ManPages { directory } => clap_mangen::generate_to(whole(), &directory)
            .with_context(|| format!("cannot write to {}", directory.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn completions(shell: clap_complete::Shell, all: &clap::Command) -> Result<String> {
    // The generator would offer hidden commands too.
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set());
    let mut offered = clap::Command::new("yarn-sysfs")
        .version(yarn_sysfs_agent::release())
        .args(all.get_arguments())
        .subcommands(visible);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut offered, "yarn-sysfs", &mut script);
    // For bash, clap_complete 4.6 spells the hyphen in the name in two ways, so that no flag would complete.
    Ok(String::from_utf8(script)?.replace("yarn__subcmd__sysfs", "yarn__sysfs"))
}
