//! Reads the kernel's small files, and tells one that is absent from one that could not be read.

use std::path::Path;
use std::{fs, io};

/// `None` if the file, or the cgroup or process that it belongs to, does not exist.
pub(crate) fn read(path: &Path) -> io::Result<Option<String>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(io::Error::new(
            error.kind(),
            format!("cannot read {}: {error}", path.display()),
        )),
    }
}

pub(crate) fn words(path: &Path) -> io::Result<Vec<String>> {
    Ok(read(path)?
        .iter()
        .flat_map(|text| text.split_whitespace())
        .map(String::from)
        .collect())
}

/// `None` also for what the kernel writes in place of a limit: `max` or `-1`.
pub(crate) fn number(path: &Path) -> io::Result<Option<u64>> {
    Ok(read(path)?.and_then(|text| text.trim().parse().ok()))
}

/// The directory's entries. One that does not exist has none.
pub(crate) fn entries(dir: &Path) -> io::Result<Vec<fs::DirEntry>> {
    match fs::read_dir(dir).and_then(Iterator::collect) {
        Err(error) if is_absent(&error) => Ok(Vec::new()),
        listed => listed,
    }
}

/// A cgroup that goes while it is open gives ENODEV, and a process ESRCH.
fn is_absent(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::ENOENT | libc::ENODEV | libc::ESRCH)
    )
}
