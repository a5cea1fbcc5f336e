//! Copies of what the state disk has not taken, so that a restart or an upgrade does not lose it.
//!
//! They are kept in the runtime directory, which is usually in memory, as `KIND/FILE`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use bytes::Bytes;
use yarn_sysfs_base::atomic_file::DRAFT_SUFFIX;
use yarn_sysfs_base::unless_missing;

use crate::error::{StoreError, failed};
use crate::files::{self, Content};

/// The first byte of a copy says whether the file is to be written or removed.
const WRITE: &[u8] = b"+";
const REMOVE: &[u8] = b"-";

pub(crate) struct Spare {
    directory: PathBuf,
    root: PathBuf,
    /// The sequence number of each copy, by the path of the file that it stands for.
    copies: HashMap<PathBuf, u64>,
}

impl Spare {
    pub fn new(directory: &Path, root: &Path) -> Self {
        Self {
            directory: directory.into(),
            root: root.into(),
            copies: HashMap::new(),
        }
    }

    /// What an earlier agent left.
    pub fn load(&mut self) -> Result<Vec<(PathBuf, Content)>, StoreError> {
        let mut found = Vec::new();
        for kind in files::list(&self.directory)? {
            for copy in files::list(&kind)?
                .iter()
                .filter(|copy| !files::name(copy).ends_with(DRAFT_SUFFIX))
            {
                let path = self.root.join(files::name(&kind)).join(files::name(copy));
                let bytes = Bytes::from(fs::read(copy).map_err(failed("read", copy))?);
                self.copies.insert(path.clone(), 0);
                if bytes == REMOVE {
                    found.push((path, None));
                } else if bytes.starts_with(WRITE) {
                    found.push((path, Some(vec![bytes.slice(WRITE.len()..)])));
                }
            }
        }
        Ok(found)
    }

    pub fn keep(&mut self, path: &Path, sequence: u64, content: &Content) -> io::Result<()> {
        let Some(copy) = self
            .copy_path(path)
            .filter(|_| self.copies.get(path) != Some(&sequence))
        else {
            return Ok(());
        };
        let tag = Bytes::from_static(if content.is_some() { WRITE } else { REMOVE });
        let parts: Vec<_> = [tag]
            .into_iter()
            .chain(content.iter().flatten().cloned())
            .collect();
        files::make_dir(&self.directory)?;
        let mut draft = files::open_draft(&copy)?;
        files::fill(&mut draft, &parts)?;
        draft.commit_unsynced()?;
        self.copies.insert(path.into(), sequence);
        Ok(())
    }

    /// Drops the copy, unless it is later than the write with this sequence number.
    pub fn discard(&mut self, path: &Path, sequence: u64) -> Result<(), StoreError> {
        let is_outdated = self.copies.get(path).is_some_and(|copied| *copied <= sequence);
        if let Some(copy) = self.copy_path(path).filter(|_| is_outdated) {
            unless_missing(fs::remove_file(&copy)).map_err(failed("remove", &copy))?;
            self.copies.remove(path);
        }
        Ok(())
    }

    /// `None` for a file outside any kind's directory.
    fn copy_path(&self, path: &Path) -> Option<PathBuf> {
        let relative = path.strip_prefix(&self.root).ok()?;
        (relative.components().count() == 2).then(|| self.directory.join(relative))
    }
}
