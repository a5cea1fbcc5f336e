//! `status`, once or live.

mod report;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::table::plain;
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_client::Client;
use yarn_sysfs_client::wire::Status;

use super::{print, print_json};

const REFRESH: Duration = Duration::from_secs(1);
/// A daemon that works answers far sooner, even with a stalled disk.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// Follow it live, through restarts of the daemon
    #[arg(long, short)]
    watch: bool,
    /// Print JSON; with --watch, one line for each change
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, dirs: &Dirs) -> Result<ExitCode> {
    if args.watch {
        return watch(dirs, args.json).map(|()| ExitCode::SUCCESS);
    }
    let status = impatient_client(dirs).status()?;
    if args.json {
        print_json(&status)?;
    } else {
        print(report::render(&status, now_ms()))?;
    }
    // Jobs that need such a service fail on this node.
    if status.aux_services.unserved.is_empty() {
        Ok(ExitCode::SUCCESS)
    } else {
        Ok(ExitCode::FAILURE)
    }
}

/// For the commands that an operator runs to see whether the daemon works.
pub(super) fn impatient_client(dirs: &Dirs) -> Client {
    dirs.client().with_timeout(ANSWER_TIMEOUT)
}

fn watch(dirs: &Dirs, json: bool) -> Result<()> {
    let client = impatient_client(dirs);
    let mut shown = None;
    loop {
        let status = client
            .status()
            .map_err(|error| format!("{:#}", anyhow::Error::new(error)));
        let (essence, output) = match (status, screen_size()) {
            (Ok(status), _) if json => {
                let line = serde_json::to_string(&status)? + "\n";
                (serde_json::to_string(&without_clocks(status))?, line)
            }
            (Err(error), _) if json => (
                error.clone(),
                format!("{}\n", serde_json::json!({ "error": error })),
            ),
            (status, size) => {
                let text =
                    status.map_or_else(|error| plain(error) + "\n", |now| report::render(&now, now_ms()));
                let output = size.map_or_else(|| format!("{text}\n"), |size| redraw(&text, size));
                (format!("{size:?}{text}"), output)
            }
        };
        if shown.as_ref() != Some(&essence) {
            print(output)?;
            shown = Some(essence);
        }
        std::thread::sleep(REFRESH);
    }
}

/// Blanks what moves by itself, and so is no news.
fn without_clocks(mut status: Status) -> Status {
    for usage in status
        .containers
        .iter_mut()
        .filter_map(|container| container.usage.as_mut())
    {
        usage.sampled_at = 0;
    }
    let peers = status.cluster.iter_mut().flat_map(|cluster| &mut cluster.peers);
    for source in status
        .yarn
        .iter_mut()
        .flat_map(|yarn| &mut yarn.sources)
        .chain(peers)
    {
        (source.requests, source.stale_seconds) = (0, None);
    }
    status
}

/// Rows and columns, if standard output is a terminal.
fn screen_size() -> Option<(usize, usize)> {
    let output = Some(std::io::stdout()).filter(IsTerminal::is_terminal)?;
    let size = rustix::termios::tcgetwinsize(output)
        .ok()
        .filter(|size| size.ws_row > 2 && size.ws_col > 1)?;
    Some((size.ws_row.into(), size.ws_col.into()))
}

/// Overwrites the screen from the top. It changes no mode, so Ctrl-C leaves nothing to restore.
fn redraw(text: &str, (rows, columns): (usize, usize)) -> String {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    if lines.len() >= rows {
        let hidden = lines.drain(rows - 2..).count();
        lines.push(format!("... {hidden} more lines"));
    }
    let fitted = |line: &String| line.chars().take(columns - 1).collect::<String>() + "\x1b[K\n";
    format!("\x1b[H{}\x1b[J", lines.iter().map(fitted).collect::<String>())
}
