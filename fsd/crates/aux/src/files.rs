//! Fetches a version's files into a directory of its own, which appears whole or not at all.
//!
//! A version that does not work is retried for as long as the manifest asks for it. Each retry only
//! checks whether its source files have changed, so that a cluster does not download them over and over.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::task::off_thread;

use crate::archive::{self, ArchiveLimits};
use crate::context::AuxContext;
use crate::dirs::{make_dir, remove_tree};
use crate::manifest::{FileKind, ServiceFile, Spec};
use crate::storage::{Location, Sink, Stat};

/// For a download that broke off part way.
const DOWNLOAD_BACKOFF: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_secs(3600));

/// Remembers one service's last download.
#[derive(Default)]
pub(crate) struct Fetcher {
    last: Option<Download>,
}

struct Download {
    dir: PathBuf,
    stamps: Vec<Stamp>,
    failure: Option<(String, Retry)>,
    backoff: Backoff,
}

#[derive(Clone, Copy, PartialEq)]
enum Retry {
    /// Nothing was transferred, so trying again is cheap.
    AtOnce,
    AfterBackoff,
    /// The fault is in the bytes.
    WhenChanged,
}

/// Differs whenever a source file does.
#[derive(PartialEq)]
enum Stamp {
    Local {
        inode: u64,
        length: u64,
        changed: (i64, i64),
    },
    Remote(Stat),
    /// The download will say what is wrong.
    Unreadable,
}

impl Fetcher {
    /// The files of the version that `has_run` are used as they are, so its restart needs no HDFS.
    pub async fn fetch(
        &mut self,
        context: &AuxContext,
        spec: &Spec,
        dir: &Path,
        has_run: bool,
    ) -> Result<()> {
        check_classpath(context, spec).await?;
        let exists = tokio::fs::try_exists(dir).await;
        let exists = exists.with_context(|| format!("cannot read {}", dir.display()))?;
        if exists && has_run {
            return Ok(());
        }
        let sources = locate(context, spec)?;
        let stamps = stamp_all(context, &sources).await?;
        let last = self
            .last
            .take()
            .filter(|last| last.dir == dir && last.stamps == stamps);
        let is_current = exists && last.as_ref().is_some_and(|last| last.failure.is_none());
        let fresh = || Download {
            dir: dir.into(),
            stamps,
            failure: None,
            backoff: DOWNLOAD_BACKOFF,
        };
        let last = self.last.insert(last.unwrap_or_else(fresh));
        match &last.failure {
            None if is_current => return Ok(()),
            Some((error, Retry::WhenChanged)) => return Err(anyhow!("{error}")),
            Some((error, Retry::AfterBackoff)) if !last.backoff.is_due() => return Err(anyhow!("{error}")),
            _ => {}
        }
        // Mark it as failed for now. If the caller gives up half way, the older download must not look current.
        last.failure = Some((String::new(), Retry::AtOnce));
        let mut retry = Retry::AtOnce;
        let outcome = download(context, &sources, dir, &mut retry).await;
        last.failure = outcome.as_ref().err().map(|error| (format!("{error:#}"), retry));
        if outcome.is_err() && retry == Retry::AfterBackoff {
            last.backoff.fail();
        }
        outcome
    }
}

async fn check_classpath(context: &AuxContext, spec: &Spec) -> Result<()> {
    for entry in &spec.classpath {
        let path = Path::new(entry.strip_suffix('*').unwrap_or(entry));
        let place = || format!("classpath entry {entry}");
        // Like Java, pass over an entry that is not there.
        if tokio::fs::try_exists(path).await.with_context(place)? {
            context
                .storage
                .check_local(path.into())
                .await
                .with_context(place)?;
        }
    }
    Ok(())
}

fn locate<'a>(context: &AuxContext, spec: &'a Spec) -> Result<Vec<(&'a ServiceFile, Location)>> {
    let locate = |file: &'a ServiceFile| {
        Ok((
            file,
            context.storage.locate(&file.source, context.manifest.as_ref())?,
        ))
    };
    spec.files.iter().map(locate).collect()
}

async fn stamp_all(context: &AuxContext, sources: &[(&ServiceFile, Location)]) -> Result<Vec<Stamp>> {
    let mut stamps = Vec::new();
    for (_, location) in sources {
        stamps.push(match location {
            Location::Local(path) => {
                tokio::fs::metadata(path)
                    .await
                    .map_or(Stamp::Unreadable, |file| Stamp::Local {
                        inode: file.ino(),
                        length: file.len(),
                        changed: (file.ctime(), file.ctime_nsec()),
                    })
            }
            Location::Remote(..) => {
                let stat = context.storage.stat_remote(location).await;
                stat.with_context(|| format!("cannot fetch {location}"))?
                    .map_or(Stamp::Unreadable, Stamp::Remote)
            }
        });
    }
    Ok(stamps)
}

/// Keeps `retry` up to date as it goes, so that after a failure it says when to try again.
async fn download(
    context: &AuxContext,
    sources: &[(&ServiceFile, Location)],
    dir: &Path,
    retry: &mut Retry,
) -> Result<()> {
    let draft = dir.with_extension("draft");
    let path = draft.clone();
    off_thread(move || remove_tree(&path).and_then(|()| make_dir(&path, 0o700, None))).await?;
    for (file, location) in sources {
        let fetched = download_one(context, file, location, &draft, retry).await;
        fetched.with_context(|| format!("cannot fetch {location}"))?;
    }
    let dir = dir.to_owned();
    let has_files = !sources.is_empty();
    off_thread(move || {
        make_dir(&draft, 0o755, None)?;
        if has_files {
            sync_tree(&draft).with_context(|| format!("cannot write {}", draft.display()))?;
        }
        remove_tree(&dir)?;
        fs::rename(&draft, &dir).with_context(|| format!("cannot create {}", dir.display()))
    })
    .await
}

async fn download_one(
    context: &AuxContext,
    file: &ServiceFile,
    location: &Location,
    dir: &Path,
    retry: &mut Retry,
) -> Result<()> {
    let config = &context.config;
    let limits = ArchiveLimits {
        bytes: config.max_archive_size.0,
        entries: config.max_archive_entries,
    };
    let target = dir.join(file.file_name());
    let mut out = match file.kind {
        FileKind::Static => tokio::fs::File::create_new(&target).await?,
        FileKind::Archive => {
            let dir = dir.to_owned();
            off_thread(|| tempfile::tempfile_in(dir)).await?.into()
        }
    };
    let copied = context
        .storage
        .copy(location, Sink::new(&mut out, limits.bytes, "max_archive_size"))
        .await;
    if out.metadata().await?.len() > 0 {
        *retry = Retry::AfterBackoff;
    }
    copied?;
    if file.kind == FileKind::Static {
        // HDFS has no useful execute bit, and a file may be the program itself.
        return Ok(out.set_permissions(Permissions::from_mode(0o755)).await?);
    }
    let mut out = out.into_std().await;
    out.rewind()?;
    let unpacked = off_thread(move || archive::unpack(out, &target, limits)).await;
    if unpacked
        .as_ref()
        .is_err_and(|error| !is_fault_of_this_node(error))
    {
        *retry = Retry::WhenChanged;
    }
    unpacked
}

fn is_fault_of_this_node(error: &anyhow::Error) -> bool {
    use libc::{EACCES, EDQUOT, EIO, EMFILE, ENFILE, ENOMEM, ENOSPC, EROFS};
    let mut codes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    codes.any(|code| [EACCES, EDQUOT, EIO, EMFILE, ENFILE, ENOMEM, ENOSPC, EROFS].contains(&code))
}

/// Without this, a power cut could leave a version's directory in place and its files empty.
fn sync_tree(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        match entry.file_type()? {
            kind if kind.is_dir() => sync_tree(&entry.path())?,
            kind if kind.is_file() => File::open(entry.path())?.sync_all()?,
            _ => {}
        }
    }
    File::open(dir)?.sync_all()
}
