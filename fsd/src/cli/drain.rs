//! `drain` and `undrain`.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::output::warn;
use yarn_sysfs_base::table::{first_few, plain};
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_client::wire::drain::{DrainReport, DrainRequest};
use yarn_sysfs_client::{Client, Method};

use super::{print, print_json};

const ROUTE: &str = "/v1/drain";
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// After the deadline, how long the command waits for a YARN that does not confirm the drain.
const YARN_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Refuse new containers, and wait until the node is empty
    ///
    /// Only --timeout ever ends a container. With YARN attached, the node is empty when YARN says so.
    #[command(after_help = "Example, before stopping a node:\n  yarn-sysfs drain --wait-applications")]
    Drain(DrainArgs),
    /// Take containers again
    #[command(after_help = "Example:\n  yarn-sysfs undrain")]
    Undrain {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
pub struct DrainArgs {
    /// Stop the containers that are left after this long [default: wait for them]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
    /// Return at once; the drain and its deadline go on
    #[arg(long)]
    no_wait: bool,
    /// Also wait for the applications that may still fetch shuffle data from this node
    #[arg(long, conflicts_with = "no_wait")]
    wait_applications: bool,
    /// Close the last or largest node to YARN, even if running applications' requests then fail
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(command: Command, dirs: &Dirs) -> Result<ExitCode> {
    match command {
        Command::Drain(args) => drain(&dirs.client(), &args)?,
        Command::Undrain { json } => undrain(&dirs.client(), json)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn drain(client: &Client, args: &DrainArgs) -> Result<()> {
    let request = DrainRequest {
        timeout_seconds: args.timeout,
        force: args.force,
        owner: None,
    };
    let mut report = client.drain(&request)?;
    let mut warnings = Warnings::default();
    warnings.print_new(&report);
    if !args.no_wait {
        report = follow(client, args, report, &mut warnings)?;
    }
    if args.json { print_json(&report) } else { Ok(()) }
}

fn undrain(client: &Client, json: bool) -> Result<()> {
    let report: DrainReport = client.call(Method::Delete, ROUTE, &())?;
    Warnings::default().print_new(&report);
    if json {
        print_json(&report)?;
    }
    ensure!(
        report.yarn_answered != Some(false),
        "the drain has ended here, but YARN has not confirmed that; the daemon keeps trying"
    );
    Ok(())
}

fn follow(
    client: &Client,
    args: &DrainArgs,
    mut report: DrainReport,
    warnings: &mut Warnings,
) -> Result<DrainReport> {
    let mut printed = None;
    let mut unconfirmed_since = None;
    loop {
        ensure!(report.draining, "the drain was ended before the node was empty");
        let is_done = report.empty && (!args.wait_applications || report.application_count == Some(0));
        // Only the countdown changes by itself, and that is no reason for another line.
        let state = Some(progress(&report, is_done, 0));
        if !args.json && state != printed {
            print(progress(&report, is_done, now_ms()))?;
            printed = state;
        }
        if is_done {
            return Ok(report);
        }
        unconfirmed_since =
            only_yarn_is_missing(&report).then(|| unconfirmed_since.unwrap_or_else(Instant::now));
        if unconfirmed_since.is_some_and(|since| since.elapsed() > YARN_TIMEOUT) {
            bail!(
                "the deadline has passed, but YARN has not confirmed that the node is empty; the drain goes on"
            );
        }
        std::thread::sleep(POLL_INTERVAL);
        report = client
            .get(ROUTE)
            .context("cannot follow the drain, which goes on when the daemon is back")?;
        warnings.print_new(&report);
    }
}

fn only_yarn_is_missing(report: &DrainReport) -> bool {
    let is_overdue = report.deadline.is_some_and(|deadline| deadline <= now_ms());
    is_overdue && report.remaining.is_empty() && report.warning.is_some()
}

fn progress(report: &DrainReport, is_done: bool, now_ms: u64) -> String {
    if !report.empty {
        return containers_left(report, now_ms) + "\n";
    }
    let applications = match report.application_count {
        Some(0) => return "drained: no container is left\n".into(),
        None if report.yarn_answered.is_none() => return "drained: no container is left\n".into(),
        None => "it is not known which applications may still fetch data from this node".into(),
        Some(count) => format!(
            "applications that may still fetch data from this node: {count}{}",
            names(&report.applications)
        ),
    };
    match is_done {
        true => format!("{applications}; see --wait-applications\ndrained: no container is left\n"),
        false => format!("draining: no container is left; {applications}\n"),
    }
}

fn containers_left(report: &DrainReport, now_ms: u64) -> String {
    let mut line = format!(
        "draining: {} left{}",
        report.remaining.len(),
        names(&report.remaining)
    );
    if let Some(count) = report.yarn_containers {
        line += &format!(", {count} by YARN's count");
    }
    if report.yarn_answered == Some(false) {
        line += ", no word from YARN";
    }
    match report
        .deadline
        .map(|deadline| deadline.saturating_sub(now_ms).div_ceil(1000))
    {
        None => line,
        Some(0) => line + ", past the deadline",
        Some(seconds) => format!("{line}, {seconds} s to the deadline"),
    }
}

/// The first few, in brackets. `--json` has them all.
fn names(all: &[impl Display]) -> String {
    if all.is_empty() {
        String::new()
    } else {
        format!(" ({})", first_few(all))
    }
}

/// Those that have been printed.
#[derive(Default)]
struct Warnings(BTreeSet<String>);

impl Warnings {
    fn print_new(&mut self, report: &DrainReport) {
        for warning in report.warning.iter().chain(&report.notices) {
            if self.0.insert(warning.clone()) {
                warn(plain(warning));
            }
        }
    }
}
