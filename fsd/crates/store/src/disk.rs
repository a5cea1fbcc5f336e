//! The writes to the state directory. Each blocks, and survives a crash or a power cut at any point.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use yarn_sysfs_base::atomic_file::{Draft, draft_path, sync_parent};
use yarn_sysfs_base::lock;
use yarn_sysfs_base::unless_missing;

use crate::error::{StoreError, failed};
use crate::files::{self, Content};
use crate::health::Health;

pub(crate) const DAMAGED: &str = "damaged";

/// What a test can make fail or stall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Read,
    Write,
    Sync,
    Remove,
}

pub(crate) type Faults = Arc<dyn Fn(Operation, &Path) -> io::Result<()> + Send + Sync>;

pub(crate) struct Disk {
    pub root: PathBuf,
    pub health: Health,
    pub faults: Mutex<Option<Faults>>,
}

impl Disk {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.into(),
            health: Health::default(),
            faults: Mutex::default(),
        }
    }

    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, StoreError> {
        self.injected(Operation::Read, path)
            .map_err(failed("read", path))?;
        files::read_if_present(path)
    }

    pub fn store(&self, path: &Path, content: &Content) -> Result<(), StoreError> {
        match content {
            Some(parts) => self.commit(path, self.write_draft(path, parts)?),
            None => self.delete(path),
        }
    }

    pub fn write_draft(&self, path: &Path, parts: &[Bytes]) -> Result<Draft, StoreError> {
        self.step(Operation::Write, path, || {
            let mut draft = files::open_draft(path)?;
            files::fill(&mut draft, parts)?;
            Ok(draft)
        })
    }

    pub fn commit(&self, path: &Path, draft: Draft) -> Result<(), StoreError> {
        self.step(Operation::Sync, path, || draft.commit())?;
        self.health.mark_working();
        Ok(())
    }

    /// The file then survives a crash of the daemon. [`Disk::sync`] makes it survive a power cut.
    pub fn store_unsynced(&self, path: &Path, parts: &[Bytes]) -> Result<fs::File, StoreError> {
        let draft = self.write_draft(path, parts)?;
        self.step(Operation::Write, path, || draft.commit_unsynced())
    }

    pub fn sync(&self, path: &Path, file: &fs::File) -> Result<(), StoreError> {
        self.step(Operation::Sync, path, || {
            file.sync_data().and_then(|()| sync_parent(path))
        })
    }

    /// Creates the next draft of `path` now, so that readers of the next version need not wait for that.
    pub fn prepare_draft(&self, path: &Path) {
        // Without one, the next write creates it.
        let _ = self
            .health
            .observe(|| Ok(files::open_draft(path).map(|mut draft| draft.keep())));
    }

    fn delete(&self, path: &Path) -> Result<(), StoreError> {
        self.step(Operation::Remove, path, || {
            unless_missing(fs::remove_file(draft_path(path)))?;
            unless_missing(fs::remove_file(path))?;
            // Also if the file was missing: an earlier attempt may have removed it, and failed to sync.
            unless_missing(sync_parent(path)).map(drop)
        })
    }

    pub fn set_aside(&self, path: &Path, why: &str) -> Result<(), StoreError> {
        let name = path
            .strip_prefix(&self.root)
            .unwrap_or(path)
            .to_string_lossy()
            .replace('/', "-");
        let directory = self.root.join(DAMAGED);
        let target = directory.join(format!("{}-{name}", yarn_sysfs_base::time::now_ms()));
        let rename = || files::make_dir(&directory).and_then(|()| fs::rename(path, &target));
        self.health
            .observe(|| rename().map_err(failed("set aside", path)))?;
        tracing::error!(record = ?path, moved_to = ?target, why, "a damaged record was set aside");
        Ok(())
    }

    /// Finds out whether the disk takes writes, and leaves no file.
    pub fn probe(&self) -> Result<(), StoreError> {
        let path = self.root.join("probe");
        let file = self.step(Operation::Write, &path, || {
            let mut file = Draft::reuse(&path)?.keep();
            fs::remove_file(draft_path(&path))?;
            file.write_all(&[0; 4096])?;
            Ok(file)
        })?;
        self.sync(&path, &file)?;
        self.health.mark_working();
        Ok(())
    }

    fn step<T>(
        &self,
        operation: Operation,
        path: &Path,
        work: impl FnOnce() -> io::Result<T>,
    ) -> Result<T, StoreError> {
        let action = if operation == Operation::Remove {
            "remove"
        } else {
            "write"
        };
        self.health.observe(|| {
            self.injected(operation, path)
                .and_then(|()| work())
                .map_err(failed(action, path))
        })
    }

    fn injected(&self, operation: Operation, path: &Path) -> io::Result<()> {
        let faults = lock(&self.faults).clone();
        faults.map_or(Ok(()), |faults| faults(operation, path))
    }
}
