//! A write in two steps, so that readers need not wait for the sync.
//!
//! Readers may have seen a version before it was synced. So if a crash or a failed sync leaves a whole draft,
//! it is kept. Otherwise versions would go backwards.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use yarn_sysfs_base::atomic_file::{DRAFT_SUFFIX, Draft};

use crate::backlog::Backlog;
use crate::error::StoreError;
use crate::files;
use crate::path_locks::PathGuard;

/// A file that survives a crash of the process, but not yet one of the machine.
#[must_use]
pub struct Written {
    draft: Draft,
    parts: Vec<Bytes>,
    sequence: u64,
    backlog: Arc<Backlog>,
    /// Dropped after the draft, which may have to remove itself.
    file: PathGuard,
}

impl Written {
    pub(crate) fn new(backlog: &Arc<Backlog>, path: &Path, parts: Vec<Bytes>) -> Result<Self, StoreError> {
        let sequence = backlog.next_sequence();
        let file = backlog.lock(path)?;
        let draft = backlog.disk.write_draft(path, &parts)?;
        Ok(Self {
            draft,
            parts,
            sequence,
            backlog: backlog.clone(),
            file,
        })
    }

    /// Whether an earlier write to the file still waits. After a crash, that one would win over this draft.
    pub fn follows_unsaved(&self) -> bool {
        self.backlog.waiting_for(&self.file.path).is_some()
    }

    /// If this fails, the earlier content stays.
    pub fn sync(self) -> Result<(), StoreError> {
        let Self {
            draft,
            sequence,
            backlog,
            file,
            ..
        } = self;
        backlog.disk.commit(&file.path, draft)?;
        backlog.disk.prepare_draft(&file.path);
        backlog.supersede(&file, sequence)
    }

    /// If this fails, the store keeps the content, and writes it when the disk allows.
    pub fn sync_or_keep(self) -> Result<(), StoreError> {
        let (backlog, path, parts) = (self.backlog.clone(), self.file.path.clone(), self.parts.clone());
        self.sync().inspect_err(|_| {
            backlog.add(path, Some(parts));
            backlog.update_spare();
        })
    }
}

/// Takes up each whole draft that a crash left in `directory`.
pub(crate) fn recover(
    backlog: &Arc<Backlog>,
    directory: &Path,
    is_whole: impl Fn(&Bytes) -> bool,
) -> Result<(), StoreError> {
    for draft in files::list(directory)? {
        let Some(name) = files::name(&draft).strip_suffix(DRAFT_SUFFIX) else {
            continue;
        };
        let path = draft.with_file_name(name);
        // Most drafts are empty ones, made in advance.
        let is_empty = draft.metadata().is_ok_and(|file| file.len() == 0);
        if is_empty || backlog.waiting_for(&path).is_some() {
            continue;
        }
        if let Some(file) = files::read_if_present(&draft)?.map(Bytes::from).filter(&is_whole) {
            backlog.add(path, Some(vec![file]));
        }
    }
    Ok(())
}
