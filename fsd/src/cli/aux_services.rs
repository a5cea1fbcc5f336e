//! `aux`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use yarn_sysfs_aux::{ServiceClasses, check};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::table::{cell, table};
use yarn_sysfs_client::wire::aux_services::AuxServicesStatus;
use yarn_sysfs_client::wire::codes;
use yarn_sysfs_client::{ClientError, Method};

use super::status::impatient_client;
use super::{print, print_json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Work with auxiliary services
    #[command(subcommand)]
    Aux(Aux),
}

#[derive(clap::Subcommand)]
pub enum Aux {
    /// Print what a manifest or a yarn-site.xml would run, connecting to nothing
    ///
    /// Exits 1 if the file, or any entry in it, would be refused.
    #[command(after_help = "Example:\n  yarn-sysfs aux check manifest.json")]
    Check {
        /// `-` is standard input
        file: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the services, and the state of their manifest
    #[command(after_help = "Example:\n  yarn-sysfs aux list")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Carry the events of the NodeManager's relays to the daemon
    #[command(hide = true)]
    Relay,
}

pub fn run(Command::Aux(command): Command, dirs: &Dirs, classes: &ServiceClasses) -> Result<ExitCode> {
    match command {
        Aux::Check { file, json } => return check_file(&file, json, classes),
        Aux::List { json } => {
            let status: AuxServicesStatus = impatient_client(dirs).get("/v1/aux-services")?;
            if json {
                print_json(&status)?
            } else {
                print(describe(&status))?
            }
        }
        Aux::Relay => relay(dirs)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn check_file(file: &Path, json: bool, classes: &ServiceClasses) -> Result<ExitCode> {
    let report = check::check(file, classes)?;
    let row = |service: &check::Service| {
        let partitions = service
            .partitions
            .iter()
            .map(|name| format!("{name:?}"))
            .collect::<Vec<_>>()
            .join(",");
        [
            service.name.clone(),
            versions(service),
            service.kind.to_string(),
            service.files.len().to_string(),
            if partitions.is_empty() {
                "all".into()
            } else {
                partitions
            },
            cell(service.class.as_ref().or(service.launch_command.as_ref())),
        ]
    };
    if json {
        print_json(&report)?;
    } else if report.services.is_empty() {
        print("no services would run\n")?;
    } else {
        print(table(
            ["NAME", "VERSION", "KIND", "FILES", "PARTITIONS", "RUNS"],
            report.services.iter().map(row),
        ))?;
    }
    let warnings = report
        .warnings
        .iter()
        .map(|warning| format!("warning: {warning}"));
    for message in warnings.chain(report.refused.iter().map(|refusal| refusal.error.clone())) {
        writeln!(std::io::stderr(), "yarn-sysfs: {}", cell(Some(message))).ok();
    }
    Ok(if report.refused.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn versions(service: &check::Service) -> String {
    let staged = service.staged.as_ref().map(|staged| {
        format!(
            " ({} on {} hosts and {}%)",
            cell(staged.version.as_ref()),
            staged.hosts.len(),
            staged.percent
        )
    });
    cell(service.version.as_ref()) + &staged.unwrap_or_default()
}

fn describe(
    AuxServicesStatus {
        services,
        manifest,
        relay_error,
        ..
    }: &AuxServicesStatus,
) -> String {
    let time = |ms: u64| humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + Duration::from_millis(ms));
    let rows = services.iter().map(|service| {
        [
            service.name.clone(),
            cell(service.version.as_ref()),
            service.state.to_string(),
            cell(service.kind),
            cell(service.pid),
            service.restarts.to_string(),
            cell(service.started_at.map(time)),
        ]
    });
    let mut notes = Vec::new();
    for service in services {
        let drain = service.draining_apps.zip(service.drain_deadline);
        let drain =
            drain.map(|(apps, deadline)| format!("applications left: {apps}; stops by {}", time(deadline)));
        notes.extend(
            [service.error.clone(), service.warning.clone(), drain].map(|note| (&*service.name, note)),
        );
    }
    let loaded = manifest.source.as_ref().zip(manifest.loaded_at);
    let loaded = loaded.map_or("none loaded".into(), |(source, at)| {
        format!("{source}, loaded {}", time(at))
    });
    notes.extend([
        ("manifest", Some(loaded)),
        ("manifest error", manifest.error.clone()),
    ]);
    notes.extend([
        ("manifest warning", manifest.warning.clone()),
        ("relays", relay_error.clone()),
    ]);
    let notes = notes.into_iter().filter(|(_, note)| note.is_some());
    let notes: String = notes
        .map(|(subject, note)| format!("{subject}: {}\n", cell(note)))
        .collect();
    format!(
        "{}\n{notes}",
        table(
            ["NAME", "VERSION", "STATE", "KIND", "PID", "RESTARTS", "STARTED"],
            rows
        )
    )
}

/// Answers each line with `ok`, with `retry REASON` if sending it again may help, or with `refused REASON`.
fn relay(dirs: &Dirs) -> Result<()> {
    let client = dirs.client();
    for line in std::io::stdin().lines() {
        print(
            match client.call_raw(Method::Put, "/v1/aux-services/events", line?.as_bytes()) {
                Ok(_) => "ok\n".into(),
                // The daemon has it in memory. A retry would hold back the secrets of every later job.
                Err(ClientError::Api { code, .. }) if code == codes::STORAGE_FAILED => "ok\n".into(),
                Err(
                    error @ ClientError::Api {
                        status: 400 | 413, ..
                    },
                ) => {
                    format!("refused {}\n", cell(Some(error)))
                }
                Err(error) => format!("retry {}\n", cell(Some(error))),
            },
        )?;
    }
    Ok(())
}
