//! Benchmarks, each beside its peers in one run, and the load generator that the tests use.

mod across_nodes;
mod cluster;
mod cluster_probes;
mod crowds;
mod documents;
mod etcd;
mod fleet;
mod greedy_user;
mod grpc;
mod idle;
mod limits;
mod load;
mod members;
mod publish;
mod read;
mod replication;
mod report;
mod rig;
mod scale;
mod shuffle;
mod stand_in_yarn;
mod start;
mod watchers;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use clap::builder::PossibleValuesParser;
use report::Report;

/// Takes the daemon's binary, and adds its rows.
type Benchmark = fn(&Path, &mut Report) -> Result<()>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("read", read::run),
    ("publish", publish::run),
    ("across-nodes", across_nodes::changes),
    ("ranks", across_nodes::ranks),
    ("moves", across_nodes::moves),
    ("crowds", crowds::members),
    ("beside", crowds::beside),
    ("replication", replication::run),
    ("fleet", fleet::run),
    ("applications", scale::applications),
    ("idle", idle::run),
    ("shuffle", shuffle::run),
    ("recovery", scale::recovery),
    ("greedy-user", greedy_user::run),
    ("start", start::run),
    ("limits", limits::run),
];

#[derive(Parser)]
enum Command {
    /// Measure, and print a table
    Run {
        /// Which benchmarks [default: all]
        #[arg(value_parser = PossibleValuesParser::new(BENCHMARKS.iter().map(|(name, _)| name)))]
        names: Vec<String>,
        /// The daemon [default: the yarn-sysfs beside this program]
        #[arg(long)]
        binary: Option<PathBuf>,
        /// Also write the rows to this file
        #[arg(long, value_name = "FILE")]
        json: Option<PathBuf>,
    },
    /// Check the tree's promises on a running daemon, under load
    Load(load::Args),
    #[command(hide = true)]
    GreedyUser { binary: PathBuf, dir: PathBuf },
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Run { names, binary, json } => {
            let binary = binary.unwrap_or(std::env::current_exe()?.with_file_name("yarn-sysfs"));
            rig::enter_private_namespaces()?;
            let mut report = Report::default();
            for (name, benchmark) in BENCHMARKS {
                if names.is_empty() || names.iter().any(|wanted| wanted == name) {
                    benchmark(&binary, &mut report)?;
                }
            }
            json.map_or(Ok(()), |path| {
                Ok(std::fs::write(path, serde_json::to_vec_pretty(&report)?)?)
            })
        }
        Command::Load(args) => load::run(args),
        Command::GreedyUser { binary, dir } => greedy_user::take_everything(&binary, &dir),
    }
}
