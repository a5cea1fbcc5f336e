//! Replaces a file so that a reader, a crash or a power cut finds the old content or the new, whole.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Ends the name of a file that is still being written.
pub const DRAFT_SUFFIX: char = '~';

/// Writes `path` durably, with exactly this mode. It blocks. Only one writer of a path may run at a time.
pub fn replace(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    let mut draft = Draft::create(path, mode)?;
    draft.file().write_all(bytes)?;
    draft.commit().map(|_file| ())
}

/// Replaces a file that a user named, in a directory that is not ours. It blocks.
///
/// It follows links, keeps the owner, group and mode, and touches no other file. A new file gets
/// `mode`, less the umask.
pub fn rewrite(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    Rewrite::new(path, mode, bytes)?.commit()
}

/// [`rewrite`] in two steps, so that the new content can be checked first. Dropping it changes nothing.
#[must_use]
pub struct Rewrite {
    target: PathBuf,
    draft: NamedTempFile,
}

impl Rewrite {
    pub fn new(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<Self> {
        let target = follow_links(path)?;
        let old = match fs::metadata(&target) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        // Until it has the old file's owner, the draft is private.
        let mode = if old.is_some() { 0o600 } else { mode };
        // Some programs tell a file's format by the end of its name.
        let extension = target.extension().map(|it| format!(".{}", it.display()));
        let mut draft = tempfile::Builder::new()
            .suffix(&extension.unwrap_or_default())
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(directory_of(&target))?;
        if let Some(old) = old {
            fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))?;
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        Ok(Self { target, draft })
    }

    /// Where the new content is until it is committed.
    pub fn path(&self) -> &Path {
        self.draft.path()
    }

    pub fn commit(self) -> io::Result<()> {
        self.draft.persist(&self.target)?;
        sync_parent(&self.target)
    }

    /// Fails with `AlreadyExists` instead of replacing a file.
    pub fn commit_new(self) -> io::Result<()> {
        self.draft.persist_noclobber(&self.target)?;
        sync_parent(&self.target)
    }
}

/// Unlike `canonicalize`, it also follows a link to a file that does not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        if !path.is_symlink() {
            return Ok(path);
        }
        path = directory_of(&path).join(fs::read_link(&path)?);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

fn directory_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// The next content of a file, written beside it. Unless it is committed or kept, it is removed.
#[must_use]
pub struct Draft {
    target: PathBuf,
    /// `None` once the draft is no longer ours to remove.
    file: Option<File>,
    outlasts_failure: bool,
}

impl Draft {
    /// Starts a new file with exactly this mode. It follows no link that was planted under the draft's name.
    pub fn create(target: &Path, mode: u32) -> io::Result<Self> {
        let path = draft_path(target);
        let create = || {
            File::options()
                .append(true)
                .create_new(true)
                .mode(mode)
                .open(&path)
        };
        let file = match create() {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                fs::remove_file(&path).and_then(|()| create())
            }
            created => created,
        }?;
        let mut draft = Self {
            target: target.into(),
            file: Some(file),
            outlasts_failure: false,
        };
        draft.file().set_permissions(Permissions::from_mode(mode))?;
        Ok(draft)
    }

    /// Takes up the draft that is there, or starts an empty one. Only for a directory that nobody else can write.
    pub fn reuse(target: &Path) -> io::Result<Self> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(draft_path(target))?;
        Ok(Self {
            target: target.into(),
            file: Some(file),
            outlasts_failure: false,
        })
    }

    /// For a whole draft that others have been told of. It stays if its commit fails.
    pub fn outlasting_failure(mut self) -> Self {
        self.outlasts_failure = true;
        self
    }

    pub fn file(&mut self) -> &mut File {
        self.file
            .as_mut()
            .expect("only a method that consumes the draft takes its file")
    }

    /// Makes the draft the file, durably, and returns it still open.
    pub fn commit(mut self) -> io::Result<File> {
        self.file().sync_data()?;
        let target = self.target.clone();
        let file = self.commit_unsynced()?;
        sync_parent(&target)?;
        Ok(file)
    }

    /// Makes the draft the file without waiting for the disk. A power cut may leave it empty.
    pub fn commit_unsynced(mut self) -> io::Result<File> {
        fs::rename(draft_path(&self.target), &self.target)?;
        Ok(self.keep())
    }

    /// Leaves the draft where it is.
    pub fn keep(&mut self) -> File {
        self.file.take().expect("a draft is kept once")
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.file.is_some() && !self.outlasts_failure {
            // The next writer replaces a draft that stays.
            let _ = fs::remove_file(draft_path(&self.target));
        }
    }
}

pub fn draft_path(target: &Path) -> PathBuf {
    let mut name = target.as_os_str().to_owned();
    name.push(DRAFT_SUFFIX.to_string());
    name.into()
}

pub fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(directory_of(path))?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_draft_leaves_the_file_as_it_was() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        replace(&path, 0o640, b"old").unwrap();
        Draft::create(&path, 0o640)
            .unwrap()
            .file()
            .write_all(b"new")
            .unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }

    #[test]
    fn a_rewrite_follows_links_and_keeps_the_mode() {
        let dir = tempfile::tempdir().unwrap();
        let (link, file) = (dir.path().join("link"), dir.path().join("file"));
        std::os::unix::fs::symlink("file", &link).unwrap();
        rewrite(&link, 0o600, b"first").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
        rewrite(&link, 0o600, b"second").unwrap();
        assert!(
            Rewrite::new(&link, 0o600, b"third")
                .unwrap()
                .commit_new()
                .is_err()
        );
        assert_eq!(fs::read(&file).unwrap(), b"second");
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o640);
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);
    }

    #[test]
    fn a_planted_link_is_not_followed() {
        let dir = tempfile::tempdir().unwrap();
        let (path, victim) = (dir.path().join("file"), dir.path().join("victim"));
        fs::write(&victim, "untouched").unwrap();
        std::os::unix::fs::symlink(&victim, draft_path(&path)).unwrap();
        replace(&path, 0o600, b"new").unwrap();
        assert_eq!(
            (fs::read(&path).unwrap(), fs::read(&victim).unwrap()),
            (b"new".into(), b"untouched".into())
        );
    }
}
