//! The flags of `cluster roll`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use yarn_sysfs_base::output::print;
use yarn_sysfs_base::span::Span;
use yarn_sysfs_base::table::plain;
use yarn_sysfs_hadoop::conf::HadoopConf;

use super::access::{self, ReadDefaults};
use crate::roll::{DrainOptions, IfUnfinished, Options, roll};

#[derive(clap::Args)]
pub struct Args {
    /// How many nodes of one rack to take at once, after the first
    #[arg(long, value_name = "N", default_value = "1")]
    batch: NonZeroUsize,
    /// Empty each node before the command, and undrain it once it is healthy
    #[arg(long)]
    drain: bool,
    /// Also wait for the applications that may still fetch shuffle data from the node
    #[arg(long, requires = "drain")]
    wait_applications: bool,
    /// Stop the containers that are left after this long [default: end none]
    #[arg(long, value_name = "TIME", requires = "drain")]
    drain_deadline: Option<Span>,
    /// Drain even the last or largest node, which can harm a job
    #[arg(long, requires = "drain")]
    force: bool,
    /// Halt if a node takes longer than this to drain, to run the command, or to be healthy
    #[arg(long, value_name = "TIME", default_value = "30m")]
    timeout: Span,
    /// How long a node must stay healthy, with no restart [default: 5s, or half the timeout]
    #[arg(long, value_name = "TIME")]
    settle: Option<Span>,
    /// Print the batches and the commands, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go on with an unfinished roll, though the command differs
    #[arg(long)]
    resume: bool,
    /// Roll every node, also those that an unfinished roll has done
    #[arg(long, conflicts_with = "resume")]
    restart: bool,
    /// Where the roll's progress is kept [default: in ~/.local/state/yarn-sysfs]
    #[arg(long, value_name = "FILE")]
    state_file: Option<PathBuf>,
    /// A program and its arguments; {host} stands for the node
    #[arg(last = true, required = true)]
    command: Vec<String>,
    #[command(flatten)]
    access: access::Args,
}

const SETTLE_TIME: std::time::Duration = std::time::Duration::from_secs(5);

pub async fn run(args: Args, read_defaults: ReadDefaults<'_>) -> Result<()> {
    let timeout = args.timeout.0;
    let settle = args
        .settle
        .map_or(SETTLE_TIME.min(timeout / 2), |settle| settle.0);
    ensure!(settle < timeout, "--settle must be shorter than --timeout");
    ensure!(
        args.drain_deadline.is_none_or(|deadline| deadline.0 < timeout),
        "--drain-deadline must be shorter than --timeout, or the roll halts before it"
    );
    let access = args.access.resolve(read_defaults)?;
    let options = Options {
        command: args.command,
        batch: args.batch.get(),
        drain: args.drain.then_some(DrainOptions {
            wait_applications: args.wait_applications,
            deadline: args.drain_deadline.map(|deadline| deadline.0),
            force: args.force,
        }),
        timeout,
        settle,
        dry_run: args.dry_run,
        state_file: args
            .state_file
            .map_or_else(|| usual_state_file(&access.site), Ok)?,
        if_unfinished: match (args.resume, args.restart) {
            (true, _) => IfUnfinished::Resume,
            (_, true) => IfUnfinished::Restart,
            _ => IfUnfinished::ResumeSameCommand,
        },
    };
    // A closed terminal must not stop a node half way.
    roll(&access.fleet, &options, &|line| _ = print(plain(line) + "\n")).await
}

/// One for each cluster, named after its first ResourceManager.
fn usual_state_file(site: &HadoopConf) -> Result<PathBuf> {
    let home = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|home| home.is_absolute());
    let home = home.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    let home = home.context("there is no home directory; give --state-file")?;
    let url = site
        .resource_manager_urls()?
        .into_iter()
        .min()
        .context("the site files name no ResourceManager")?;
    Ok(home
        .join("yarn-sysfs")
        .join(format!("roll-{}.json", url.authority().replace(':', "-"))))
}
