//! `--out` and `--check`: where a rendering goes, and what it must pass first.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::fs::{MemfdFlags, memfd_create};
use tempfile::NamedTempFile;
use yarn_sysfs_base::atomic_file::Rewrite;
use yarn_sysfs_base::lock;
use yarn_sysfs_base::output::print;

use super::jinja::MayPass;
use crate::program::run_check;

const CHECK_TIMEOUT: Duration = Duration::from_secs(30);
/// How much of a failed check's output is shown.
const SHOWN_BYTES: u64 = 4096;

/// The new content, until it is in place or refused. An exit takes the lock, and so leaves no such file behind.
pub(super) type Draft = Arc<Mutex<Option<DraftFile>>>;

pub(super) enum DraftFile {
    /// It will replace the real file.
    Beside(Rewrite),
    /// Only for the check.
    Copy(NamedTempFile),
}

pub(super) struct OutFile {
    /// `None` is standard output.
    pub path: Option<PathBuf>,
    pub check: Option<String>,
    pub draft: Draft,
}

impl OutFile {
    /// `None` for standard output, a pipe or a device, which can be neither read back nor replaced.
    fn regular_file(&self) -> Option<&Path> {
        let is_stream = |path: &Path| {
            path.metadata().is_ok_and(|file| {
                // `/dev/stdout` leads to a regular file when that is where the output was redirected.
                let is_ours = [rustix::fs::fstat(io::stdout()), rustix::fs::fstat(io::stderr())]
                    .iter()
                    .flatten()
                    .any(|ours| (ours.st_dev, ours.st_ino) == (file.dev(), file.ino()));
                !file.is_file() || is_ours
            })
        };
        self.path.as_deref().filter(|path| !is_stream(path))
    }

    pub fn holds(&self, text: &str) -> bool {
        self.regular_file().is_some_and(|path| {
            let has_its_size = path.metadata().is_ok_and(|file| file.len() == text.len() as u64);
            has_its_size && std::fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes())
        })
    }

    pub fn write(&self, text: &str) -> Result<()> {
        let outcome = self.try_to_write(text);
        *lock(&self.draft) = None;
        outcome
    }

    fn try_to_write(&self, text: &str) -> Result<()> {
        let cannot_write = || match &self.path {
            Some(path) => format!("cannot write {}", path.display()),
            None => "cannot write a file for --check".into(),
        };
        let draft = self.write_draft(text).with_context(cannot_write)?;
        if let Some((line, draft)) = self.check.as_ref().zip(draft) {
            check(line, &draft)?;
        }
        match (&self.path, self.regular_file()) {
            (None, _) => print(text),
            (Some(stream), None) => append(stream, text).with_context(cannot_write),
            (_, Some(file)) => self.replace(file, text).with_context(cannot_write),
        }
    }

    fn write_draft(&self, text: &str) -> io::Result<Option<PathBuf>> {
        let mut draft = lock(&self.draft);
        *draft = match self
            .regular_file()
            .map(|file| Rewrite::new(file, 0o666, text.as_bytes()))
        {
            Some(Ok(rewrite)) => Some(DraftFile::Beside(rewrite)),
            Some(Err(error)) if !is_unreplaceable(&error) => return Err(error),
            _ if self.check.is_none() => None,
            _ => {
                let mut copy = NamedTempFile::new()?;
                copy.write_all(text.as_bytes())?;
                Some(DraftFile::Copy(copy))
            }
        };
        Ok(draft.as_ref().map(|draft| match draft {
            DraftFile::Beside(rewrite) => rewrite.path().to_owned(),
            DraftFile::Copy(copy) => copy.path().to_owned(),
        }))
    }

    fn replace(&self, path: &Path, text: &str) -> io::Result<()> {
        let mut draft = lock(&self.draft);
        if let Some(DraftFile::Beside(rewrite)) = draft.take() {
            match rewrite.commit() {
                Err(error) if is_unreplaceable(&error) => {}
                outcome => return outcome,
            }
        }
        // It is cut last, so that no reader finds it empty.
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?;
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)
    }
}

fn check(line: &str, draft: &Path) -> Result<()> {
    let mut output = File::from(memfd_create("check", MemfdFlags::CLOEXEC)?);
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", line, "check"])
        .arg(draft)
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?);
    let verdict = match run_check(&mut command, CHECK_TIMEOUT).context("cannot run --check")? {
        Some(status) if status.success() => return Ok(()),
        Some(status) => format!("failed ({status})"),
        None => format!("took more than {} s", CHECK_TIMEOUT.as_secs()),
    };
    let mut said = Vec::new();
    output.rewind()?;
    output.take(SHOWN_BYTES).read_to_end(&mut said)?;
    // The draft has gone by the time that anybody reads this.
    let said = String::from_utf8_lossy(&said).replace(&*draft.to_string_lossy(), "$1");
    let colon = if said.trim().is_empty() { "" } else { ": " };
    bail!(MayPass(format!("--check {verdict}{colon}{}", said.trim())))
}

/// A file can only be overwritten if it is a mount point, or another user's, or in a directory that we cannot write.
fn is_unreplaceable(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::ResourceBusy | ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem
    )
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    File::options()
        .append(true)
        .open(path)?
        .write_all(text.as_bytes())
}
