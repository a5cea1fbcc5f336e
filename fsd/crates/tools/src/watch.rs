//! `watch`.

use std::os::fd::AsFd;
use std::path::{Component, Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::json;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::output::{OutputClosed, print};
use yarn_sysfs_client::{Change, View, ViewError, Watcher};

use crate::reader::Source;

/// The end of a mount raises no event, so the watcher is asked this often.
const MOUNT_CHECK_INTERVAL: Timespec = Timespec {
    tv_sec: 3,
    tv_nsec: 0,
};

#[derive(clap::Args)]
pub struct Args {
    /// A file in the view, such as members or components/web
    file: Option<PathBuf>,
    /// Print this line after each version, also after an empty or a removed one
    #[arg(
        long,
        value_name = "LINE",
        requires = "file",
        allow_hyphen_values = true,
        conflicts_with = "json"
    )]
    separator: Option<String>,
    /// End each version with a NUL byte, as `read -d ''` and `xargs -0` expect
    #[arg(long, short = '0', requires = "file", conflicts_with_all = ["json", "separator"])]
    null: bool,
    #[command(flatten)]
    source: Source,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, dirs: &Dirs) -> Result<()> {
    let view = args.source.view(dirs, Some(Instant::now()))?;
    let followed = match &args.file {
        Some(file) => follow_file(&view, file, &args),
        None => follow_view(&view, args.json),
    };
    followed.or_else(|error| match error.downcast_ref() {
        Some(ViewError::Gone { .. }) => Ok(()),
        _ => Err(error),
    })
}

/// It also ends when the reader of standard output has, though nothing changes.
fn next_changes(watcher: &mut Watcher) -> Result<Vec<Change>> {
    loop {
        let changes = watcher.pending()?;
        if !changes.is_empty() {
            return Ok(changes);
        }
        let output = std::io::stdout();
        let mut sources = [
            PollFd::new(&*watcher, PollFlags::IN),
            PollFd::from_borrowed_fd(output.as_fd(), PollFlags::empty()),
        ];
        rustix::io::retry_on_intr(|| poll(&mut sources, Some(&MOUNT_CHECK_INTERVAL)))?;
        if !sources[1].revents().is_empty() {
            return Err(OutputClosed.into());
        }
    }
}

fn follow_view(view: &View, as_json: bool) -> Result<()> {
    let mut watcher = view.watch()?;
    loop {
        for change in next_changes(&mut watcher)? {
            let event = if matches!(change, Change::Removed(_)) {
                "removed"
            } else {
                "changed"
            };
            let file = change.path().to_string_lossy();
            print(if as_json {
                format!("{}\n", json!({ "event": event, "file": file }))
            } else {
                format!("{event} {file}\n")
            })?;
        }
    }
}

fn follow_file(view: &View, file: &Path, args: &Args) -> Result<()> {
    let parts = file
        .strip_prefix(view.path())
        .unwrap_or(file)
        .components()
        .filter(|part| *part != Component::CurDir);
    let inside: Option<PathBuf> = parts
        .map(|part| matches!(part, Component::Normal(_)).then_some(part))
        .collect();
    let file =
        inside.with_context(|| format!("{} is not in the view {}", file.display(), view.path().display()))?;
    let mut watcher = view.watch()?;
    let mut printed = None;
    loop {
        let content = view.read(&file)?;
        if content != printed {
            print(version(&file, content.as_deref(), args))?;
            printed = content;
        }
        // `etc-hosts` raises no event of its own, and changes with `hosts`.
        let trigger = if file == Path::new("etc-hosts") {
            Path::new("hosts")
        } else {
            &file
        };
        while next_changes(&mut watcher)?
            .iter()
            .all(|change| change.path() != trigger)
        {}
    }
}

fn version(file: &Path, content: Option<&[u8]>, args: &Args) -> Vec<u8> {
    if args.json {
        let text = content.map(String::from_utf8_lossy);
        return format!("{}\n", json!({ "file": file.to_string_lossy(), "content": text })).into();
    }
    let mut bytes = content.unwrap_or_default().to_vec();
    let is_unseparated = args.separator.is_none() && content.is_some();
    if args.null {
        bytes.push(0);
    } else if !bytes.ends_with(b"\n") && (is_unseparated || !bytes.is_empty()) {
        bytes.push(b'\n');
    }
    bytes.extend(
        args.separator
            .iter()
            .flat_map(|line| format!("{line}\n").into_bytes()),
    );
    bytes
}
