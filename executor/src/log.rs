//! The setuid executor's record of what it was asked to do.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use nix::unistd::Uid;
use rustix::fs::{CWD, OFlags};

use crate::paths;

/// Room for the longest path and value that an operation can have.
const MAX_ENTRY: usize = 10_000;

/// Adds one line for each entry, in one write.
pub fn append(path: &Path, caller: Uid, entries: impl IntoIterator<Item = String>) -> io::Result<()> {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let line = |entry: String| {
        let text = entry[..entry.floor_char_boundary(MAX_ENTRY)].replace(char::is_control, " ");
        format!("time={time} pid={} caller={caller} {text}\n", std::process::id())
    };
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE | OFlags::NONBLOCK;
    let mut file = File::from(paths::open_at(CWD, path, flags)?);
    // The caller controls part of each line. It must not be able to redirect the log, or edit it.
    let status = file.metadata()?;
    if !status.is_file() || status.nlink() != 1 || status.uid() != 0 {
        return Err(io::Error::other(
            "it must be a plain file of root's, with one name",
        ));
    }
    file.write_all(entries.into_iter().map(line).collect::<String>().as_bytes())
}
