//! `--log`: copies the command's output to a file, and keeps it and one predecessor within a size.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{OFlags, fcntl_setfl};

/// A pipe's default capacity.
const CHUNK: usize = 64 << 10;

pub struct Log {
    pub source: PipeReader,
    path: PathBuf,
    limit: u64,
    file: File,
}

impl Log {
    /// Also returns the end of the pipe that the command writes to.
    pub fn open(path: PathBuf, limit: u64) -> Result<(Self, PipeWriter)> {
        ensure!(
            limit >= 1024,
            "the log's size must be at least 1 KiB, and is {limit} bytes"
        );
        let file = append_to(&path).with_context(|| format!("cannot open the log {}", path.display()))?;
        let (source, sink) = io::pipe()?;
        fcntl_setfl(&source, OFlags::NONBLOCK)?;
        Ok((
            Self {
                source,
                path,
                limit,
                file,
            },
            sink,
        ))
    }

    /// Copies what is in the pipe. Returns false once every writer has closed it.
    pub fn copy(&mut self) -> bool {
        let mut chunk = vec![0; CHUNK];
        match self.source.read(&mut chunk) {
            Ok(0) => return false,
            // A full disk loses output, and must not stop the command.
            Ok(length) => drop(self.append(&chunk[..length])),
            Err(_) => {}
        }
        true
    }

    /// Another process may have rotated the file.
    pub fn reopen(&mut self) {
        if let Ok(file) = append_to(&self.path) {
            self.file = file;
        }
    }

    fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let room = self.limit.saturating_sub(self.file.metadata()?.len());
            let (now, later) = bytes.split_at(bytes.len().min(room.try_into().unwrap_or(usize::MAX)));
            self.file.write_all(now)?;
            if !later.is_empty() {
                // A deleted log is no error. Any other failure is, since the full file would stay in place.
                fs::rename(&self.path, self.path.with_added_extension("1")).or_else(|error| {
                    if error.kind() == io::ErrorKind::NotFound {
                        Ok(())
                    } else {
                        Err(error)
                    }
                })?;
                self.file = append_to(&self.path)?;
            }
            bytes = later;
        }
        Ok(())
    }
}

/// The directory may belong to the command's user, who must not steer root's writes with a link.
fn append_to(path: &Path) -> io::Result<File> {
    File::options()
        .append(true)
        .create(true)
        .mode(0o640)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path)
}
