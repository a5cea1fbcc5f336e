//! `run` and `container`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::table::{cell, plain, table};
use yarn_sysfs_client::wire::containers::{ContainerInfo, ContainerList, ContainerState, Limits};
use yarn_sysfs_client::{ByteSize, Method};
use yarn_sysfs_containers::check_id;
use yarn_sysfs_launch::limit_flags::LimitFlags;
use yarn_sysfs_launch::{adopt, run};

use super::{print, print_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a command with a view at /hadoop/yarn/sysfs and with limits, and exit with its code
    #[command(
        after_help = "Example:\n  yarn-sysfs run --app shop --component web --port http=8080 --memory 1G -- ./server"
    )]
    Run(Box<run::Args>),
    #[command(hide = true)]
    RunService,
    #[command(hide = true)]
    Adopt(Box<adopt::Args>),
    /// List, change and stop containers
    Container {
        /// Print JSON
        #[arg(long, global = true)]
        json: bool,
        #[command(subcommand)]
        command: ContainerCommand,
    },
}

#[derive(clap::Subcommand)]
pub enum ContainerCommand {
    /// List running and recently exited containers
    #[command(after_help = "Example:\n  yarn-sysfs container list")]
    List,
    /// Show a container's limits and usage
    #[command(after_help = "Example:\n  yarn-sysfs container show web1")]
    Show {
        /// The container, as `container list` names it
        #[arg(value_parser = check_id)]
        id: String,
    },
    /// Change the limits of a running container
    #[command(after_help = "Example:\n  yarn-sysfs container update web1 --memory 2G")]
    Update {
        /// The container, as `container list` names it
        #[arg(value_parser = check_id)]
        id: String,
        #[command(flatten)]
        limits: Box<LimitFlags>,
    },
    /// Send TERM, then KILL, and wait until the container has gone
    #[command(after_help = "Example:\n  yarn-sysfs container stop web1 --grace 30")]
    Stop {
        /// The container, as `container list` names it
        #[arg(value_parser = check_id)]
        id: String,
        /// The time between TERM and KILL [default: 10]
        #[arg(long, value_name = "SECONDS")]
        grace: Option<u64>,
    },
    /// Wait until a container has ended, and print its exit code
    #[command(after_help = "Example:\n  yarn-sysfs container wait web1")]
    Wait {
        /// The container, as `container list` names it
        #[arg(value_parser = check_id)]
        id: String,
    },
}

pub fn run(command: Command, dirs: &Dirs) -> Result<ExitCode> {
    match command {
        Command::Run(args) => return Ok(run::command(*args, dirs)),
        Command::RunService => return run::service(dirs),
        Command::Adopt(args) => adopt::command(*args, dirs)?,
        Command::Container { json, command } => container(command, json, dirs)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn container(command: ContainerCommand, json: bool, dirs: &Dirs) -> Result<()> {
    let client = dirs.client();
    let (info, text): (ContainerInfo, fn(&ContainerInfo) -> String) = match command {
        ContainerCommand::List => {
            let list: ContainerList = client.get("/v1/containers")?;
            return if json {
                print_json(&list)
            } else {
                print(listing(&list.containers))
            };
        }
        ContainerCommand::Show { id } => (client.get(&format!("/v1/containers/{id}"))?, details),
        ContainerCommand::Update { id, limits } => {
            let limits = limits.into_limits()?;
            ensure!(
                limits != Limits::default(),
                "name a limit to change, such as --memory 1G"
            );
            (
                client.call(Method::Put, &format!("/v1/containers/{id}/limits"), &limits)?,
                |_| String::new(),
            )
        }
        ContainerCommand::Stop { id, grace } => {
            let client = client.with_timeout(Duration::from_secs(grace.unwrap_or(3600).saturating_add(60)));
            (client.stop_container(&id, grace)?, |_| String::new())
        }
        ContainerCommand::Wait { id } => loop {
            let info: ContainerInfo = client.get(&format!("/v1/containers/{id}/exit"))?;
            if info.state != ContainerState::Running {
                break (info, |info| {
                    info.exit_code
                        .map_or("unknown\n".into(), |code| format!("{code}\n"))
                });
            }
        },
    };
    if json {
        print_json(&info)
    } else {
        print(text(&info))
    }
}

fn state(info: &ContainerInfo) -> String {
    match (info.state, info.exit_code) {
        (ContainerState::Running, _) => "running".into(),
        _ if info.oom_killed => "out of memory".into(),
        (_, Some(code)) => format!("exited ({code})"),
        (_, None) => "exited".into(),
    }
}

fn listing(containers: &[ContainerInfo]) -> String {
    let row = |info: &ContainerInfo| {
        let usage = info.usage.clone().unwrap_or_default();
        let memory = usage
            .memory_bytes
            .filter(|_| info.state == ContainerState::Running);
        let cpu = usage.cpu_usec.map(|usec| format!("{:.1} s", usec as f64 / 1e6));
        let memory = cell(memory.map(|bytes| format!("{:#}", ByteSize(bytes))));
        let (app, kind) = (cell(info.app.as_ref()), info.kind.to_string());
        [
            info.id.clone(),
            app,
            kind,
            info.pid.to_string(),
            state(info),
            cell(cpu),
            memory,
        ]
    };
    table(
        ["ID", "APP", "KIND", "PID", "STATE", "CPU", "MEMORY"],
        containers.iter().map(row),
    )
}

fn details(info: &ContainerInfo) -> String {
    let mut text = listing(std::slice::from_ref(info));
    for member in &info.unready_members {
        text += &format!("\n{} is not ready: {}\n", member.instance, plain(&member.reason));
    }
    for (title, figures) in [
        ("Limits", serde_json::json!(info.effective)),
        ("Usage", serde_json::json!(info.usage)),
    ] {
        text += &format!("\n{title}\n");
        let known = figures
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| **value != Value::Null);
        text.extend(known.map(|(name, value)| format!("  {name:24}{value}\n")));
    }
    text
}
