//! `cluster`: every node that the ResourceManager lists, from one machine.

mod access;
mod report;
mod roll;

use std::io::Write;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use access::Access;
pub use access::{Defaults, ReadDefaults};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use yarn_sysfs_aux::probe;
use yarn_sysfs_base::output::{print, print_json};
use yarn_sysfs_base::span::Span;

use crate::Pace;
use crate::checks::Findings;
use crate::manifest_progress::{ManifestProgress, Wait};
use crate::overview::Overview;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Work with all of a cluster's nodes at once
    #[command(subcommand)]
    Cluster(Cluster),
}

#[derive(clap::Subcommand)]
pub enum Cluster {
    /// Show the releases, services, drains and problems of all nodes
    ///
    /// Exits 1 if a node is silent or has stale views, or lacks its NodeManager, its tree, its state disk or a service that jobs need.
    #[command(
        after_help = "Example:\n  yarn-sysfs cluster status --hadoop-conf /etc/hadoop/conf --token-file token"
    )]
    Status(Survey),
    /// Have every daemon check its set-up
    ///
    /// Exits 1 if a node is silent, or a check fails.
    #[command(after_help = "Example:\n  yarn-sysfs cluster doctor")]
    #[command(mut_arg("timeout", |it| it.default_value("2m")), mut_arg("parallel", |it| it.default_value("64")))]
    Doctor(Survey),
    /// Work with the auxiliary services of all nodes
    #[command(subcommand)]
    Aux(Aux),
    /// Run a command on this machine for each node, a batch at a time
    ///
    /// It takes one node first, and goes on only when a batch is healthy again. It halts at the first
    /// failure. Run it again to go on from there.
    #[command(
        after_help = "Example:\n  yarn-sysfs cluster roll --batch 10 -- ssh {host} sudo apt-get -y install yarn-sysfs"
    )]
    Roll(roll::Args),
}

#[derive(clap::Subcommand)]
pub enum Aux {
    /// Show each service's versions, and which nodes have applied the manifest
    ///
    /// Exits 1 unless every node has applied it.
    #[command(after_help = "Example:\n  yarn-sysfs cluster aux list --wait 15m")]
    List {
        /// The manifest that the nodes should have, or a copy [default: the config's, or the one that a node loaded last]
        #[arg(long, env = "YARN_SYSFS_MANIFEST", value_name = "URI")]
        manifest: Option<String>,
        /// Wait this long for every node to apply it, or until one fails
        #[arg(long, value_name = "TIME")]
        wait: Option<Span>,
        /// How long the services must then run, with no restart
        #[arg(long, value_name = "TIME", default_value = "5s")]
        settle: Span,
        #[command(flatten)]
        survey: Survey,
    },
}

#[derive(clap::Args)]
pub struct Survey {
    /// How long the nodes have to answer, all together
    #[arg(long, value_name = "TIME", default_value = "10s")]
    timeout: Span,
    /// How many nodes are asked at once
    #[arg(long, value_name = "N", default_value = "256")]
    parallel: NonZeroUsize,
    /// Print JSON, with every node
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    access: access::Args,
}

impl Survey {
    fn resolve(self, read_defaults: ReadDefaults<'_>) -> Result<(Access, Pace, bool)> {
        Ok((
            self.access.resolve(read_defaults)?,
            Pace {
                at_once: self.parallel.get(),
                timeout: self.timeout.0,
            },
            self.json,
        ))
    }
}

pub fn run(Command::Cluster(command): Command, read_defaults: ReadDefaults<'_>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Cluster::Status(survey) => {
                let (access, pace, json) = survey.resolve(read_defaults)?;
                let overview = Overview::of(&access.fleet, pace).await?;
                conclude(&overview, json, report::overview, overview.is_whole())
            }
            Cluster::Doctor(survey) => {
                let (access, pace, json) = survey.resolve(read_defaults)?;
                let findings = Findings::of(&access.fleet, pace).await?;
                conclude(&findings, json, report::findings, !findings.has_failed())
            }
            Cluster::Aux(Aux::List {
                manifest,
                wait,
                settle,
                survey,
            }) => {
                let wait = wait.map(|timeout| Wait {
                    timeout: timeout.0,
                    settle: settle.0,
                });
                let (access, pace, json) = survey.resolve(read_defaults)?;
                let progress = list_services(access, pace, manifest, wait).await?;
                conclude(&progress, json, report::progress, progress.is_complete())
            }
            Cluster::Roll(args) => roll::run(args, read_defaults).await.map(|()| ExitCode::SUCCESS),
        }
    });
    // A name look-up that hangs has left a thread behind.
    runtime.shutdown_background();
    outcome
}

async fn list_services(
    access: Access,
    pace: Pace,
    manifest: Option<String>,
    wait: Option<Wait>,
) -> Result<ManifestProgress> {
    let Access {
        fleet,
        mut aux_services,
        site,
        hadoop,
    } = access;
    aux_services.manifest = manifest.or(aux_services.manifest);
    let id = probe::manifest_id(
        &aux_services,
        probe::Site {
            conf: &site,
            client: &hadoop,
        },
    )
    .await;
    let id = id.context("cannot read the manifest that the nodes should have")?;
    let (Some(id), Some(wait)) = (&id, wait) else {
        // Just after an edit, every node still agrees on the manifest before it.
        ensure!(
            wait.is_none(),
            "--wait needs to know the manifest; name it or a copy of it with --manifest"
        );
        return ManifestProgress::of(&fleet, pace, id).await;
    };
    let mut shown = None;
    let show_progress = |now: &ManifestProgress| {
        if shown.replace(now.applied.len()) != Some(now.applied.len()) {
            writeln!(
                std::io::stderr(),
                "applied on {} of {} nodes",
                now.applied.len(),
                now.nodes.len()
            )
            .ok();
        }
    };
    ManifestProgress::wait(&fleet, pace, id, wait, show_progress).await
}

fn conclude<T: Serialize>(
    report: &T,
    json: bool,
    describe: fn(&T) -> String,
    is_good: bool,
) -> Result<ExitCode> {
    let printed = if json {
        print_json(report)
    } else {
        print(describe(report))
    };
    // A reader that has had enough, such as `head`, must not turn a failure into a success.
    if is_good {
        printed.map(|()| ExitCode::SUCCESS)
    } else {
        Ok(ExitCode::FAILURE)
    }
}
