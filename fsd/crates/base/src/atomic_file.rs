//! Replaces a file so that a reader, a crash or a power cut finds the old content or the new, whole.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Ends the name of a file that is still being written.
pub const DRAFT_SUFFIX: char = '~';

/// Writes `path` durably, with exactly this mode. It blocks. Only one writer of a path may run at a time.
pub fn replace(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    let mut draft = Draft::create(path, mode)?;
    draft.file().write_all(bytes)?;
    draft.commit().map(|_file| ())
}

/// The next content of a file, written beside it. Unless it is committed or kept, it is removed.
#[must_use]
pub struct Draft {
    target: PathBuf,
    /// `None` once the draft is no longer ours to remove.
    file: Option<File>,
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
        })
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
        if self.file.is_some() {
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
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    File::open(parent.unwrap_or(Path::new(".")))?.sync_all()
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
