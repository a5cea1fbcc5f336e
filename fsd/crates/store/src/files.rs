//! File operations that tell a missing file from a failure, and create directories as they go.

use std::fs::{self, DirBuilder};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use yarn_sysfs_base::atomic_file::{Draft, sync_parent};
use yarn_sysfs_base::unless_missing;

use crate::error::{StoreError, failed};

/// What a file should hold, in parts. `None` means that it should not exist.
pub(crate) type Content = Option<Vec<Bytes>>;

pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, StoreError> {
    unless_missing(fs::read(path)).map_err(failed("read", path))
}

pub(crate) fn list(directory: &Path) -> Result<Vec<PathBuf>, StoreError> {
    let paths = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    Ok(unless_missing(paths)
        .map_err(failed("list", directory))?
        .unwrap_or_default())
}

pub(crate) fn name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

pub(crate) fn make_dir(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    sync_parent(path)
}

/// Opens the draft of `path`, which may have been made in advance.
pub(crate) fn open_draft(path: &Path) -> io::Result<Draft> {
    match Draft::reuse(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            make_dir(path.parent().unwrap_or(path))?;
            Draft::reuse(path)
        }
        opened => opened,
    }
}

/// Overwrites first and cuts afterwards, so that writing the same bytes again never loses them.
pub(crate) fn fill(draft: &mut Draft, parts: &[Bytes]) -> io::Result<()> {
    let file = draft.file();
    let former_length = file.metadata()?.len();
    let mut buffered = BufWriter::new(&*file);
    parts.iter().try_for_each(|part| buffered.write_all(part))?;
    buffered.flush()?;
    drop(buffered);
    let length = parts.iter().map(|part| part.len() as u64).sum();
    // Truncating takes a journal transaction even when there is nothing to cut.
    if former_length > length {
        file.set_len(length)
    } else {
        Ok(())
    }
}
