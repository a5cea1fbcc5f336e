//! The store, and its JSON records.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, io};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use yarn_sysfs_base::atomic_file::DRAFT_SUFFIX;
use yarn_sysfs_base::lock;
use yarn_sysfs_base::task::off_thread;

use crate::backlog::{Backlog, PendingWrite, WRITE_TIMEOUT};
use crate::disk::{Disk, Operation};
use crate::error::{StoreError, failed, timed_out};
use crate::files::{self, Content};
use crate::health::DiskTrouble;
use crate::inspection::Inspector;
use crate::written::{self, Written};
use crate::{documents, format};

/// The fields of a record that this release does not know.
pub type Extra = serde_json::Map<String, serde_json::Value>;

/// Bounds the threads that a stalled disk can take from the runtime's pool.
const MAX_THREADS: usize = 32;

/// What a write has achieved when [`PendingWrite::stored`] succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Survives a power cut. Use it for a change that can be refused: it is written only while somebody waits for it.
    Synced,
    /// Like `Synced`, but it returns before the sync. It survives a crash at once, and a power cut a moment later.
    Written,
    /// For a fact that is already true. Reads find it at once, and it is synced when the disk allows,
    /// whether or not anybody waits.
    Eventual,
}

/// Cheap to clone. Callers keep writes to one key in order.
#[derive(Clone)]
pub struct Store {
    backlog: Arc<Backlog>,
    inspector: Arc<Inspector>,
    threads: Arc<Semaphore>,
}

struct SetOnDrop(Arc<AtomicBool>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

impl Store {
    /// Creates or migrates the state in `root`. State of a newer major format is refused untouched.
    ///
    /// Opening sound state waits for no write, so it works on a full, read-only or stalled disk.
    pub fn open(root: &Path) -> anyhow::Result<Self> {
        Self::open_with_spare(root, None)
    }

    /// Writes that `root` does not take are copied to the directory `spare`, where the next agent finds them.
    pub fn open_with_spare(root: &Path, spare: Option<&Path>) -> anyhow::Result<Self> {
        let found = format::check_format(root)?;
        files::make_dir(root).map_err(failed("create the state directory", root))?;
        if fs::metadata(root)
            .map_err(failed("protect", root))?
            .permissions()
            .mode()
            & 0o777
            != 0o700
        {
            fs::set_permissions(root, fs::Permissions::from_mode(0o700)).map_err(failed("protect", root))?;
        }
        let disk = Disk::new(root);
        let new_marker = format::bring_up_to_date(&disk, found)?;
        let backlog = Backlog::open(disk, spare)?;
        if let Some((path, content)) = new_marker {
            backlog.add(path, content);
        }
        documents::Documents(backlog.clone()).recover()?;
        Ok(Self {
            backlog,
            inspector: Arc::default(),
            threads: Semaphore::new(MAX_THREADS).into(),
        })
    }

    pub fn documents(&self) -> documents::Documents {
        documents::Documents(self.backlog.clone())
    }

    /// Writes a record. It does not block.
    pub fn put(
        &self,
        kind: &'static str,
        key: &str,
        record: &impl Serialize,
        durability: Durability,
    ) -> PendingWrite {
        let write = self.serialize(kind, key, record);
        self.write(write.map(|(path, bytes)| (path, Some(vec![bytes]))), durability)
    }

    /// Removes a record, when the disk allows. A missing one is no error.
    pub fn remove(&self, kind: &'static str, key: &str) -> PendingWrite {
        self.write(
            self.record_path(kind, key).map(|path| (path, None)),
            Durability::Eventual,
        )
    }

    /// A write in two steps, for a thread that may block. Load such a kind only after [`Store::recover`].
    pub fn draft(
        &self,
        kind: &'static str,
        key: &str,
        record: &impl Serialize,
    ) -> Result<Written, StoreError> {
        let (path, bytes) = self.serialize(kind, key, record)?;
        Written::new(&self.backlog, &path, vec![bytes])
    }

    /// Takes up the records that were written, and that a crash kept from being synced.
    pub fn recover<T: DeserializeOwned>(&self, kind: &'static str) -> Result<(), StoreError> {
        let directory = self.backlog.disk.root.join(kind);
        written::recover(&self.backlog, &directory, |file| {
            serde_json::from_slice::<T>(file).is_ok()
        })
    }

    /// One record, if it exists and is sound.
    pub fn get<T: DeserializeOwned>(&self, kind: &'static str, key: &str) -> Result<Option<T>, StoreError> {
        self.read(&self.record_path(kind, key)?)
    }

    /// Every sound record of a kind, with its key. Call it before any write to that kind.
    pub fn load<T: DeserializeOwned>(&self, kind: &'static str) -> Result<Vec<(String, T)>, StoreError> {
        let paths = self.backlog.list(&self.backlog.disk.root.join(kind))?;
        let mut records = Vec::new();
        for path in &paths {
            let name = files::name(path);
            if let Some(key) = name.strip_suffix(".json") {
                records.extend(self.read(path)?.map(|record| (key.to_owned(), record)));
            } else if let Some(target) = name
                .strip_suffix(DRAFT_SUFFIX)
                .map(|name| path.with_file_name(name))
                && paths.binary_search(&target).is_err()
            {
                // A crash cut off the record's first write.
                self.backlog.add(target, None);
            }
        }
        Ok(records)
    }

    /// What is wrong with the disk, as far as writes have shown. It does no I/O.
    pub fn trouble(&self) -> Option<DiskTrouble> {
        self.backlog
            .disk
            .health
            .trouble()
            .or_else(|| self.backlog.failure().map(DiskTrouble::Failing))
    }

    pub fn is_unsaved(&self, kind: &str, key: &str) -> bool {
        self.record_path(kind, key)
            .is_ok_and(|path| self.backlog.waiting_for(&path).is_some())
    }

    /// Returns whether the record has reached the disk within `limit`. It blocks.
    pub fn wait_until_saved(&self, kind: &str, key: &str, limit: Duration) -> bool {
        self.record_path(kind, key)
            .is_ok_and(|path| self.backlog.wait_until_saved(&path, limit))
    }

    /// How many records wait for the disk.
    pub fn unsaved(&self) -> usize {
        self.backlog.count()
    }

    /// Brings [`Store::trouble`] and [`Store::problems`] up to date. A stalled disk delays it for a second at most.
    pub async fn inspect(&self) {
        self.inspector.inspect(&self.backlog).await;
    }

    /// Tries a real write, whatever is known of the disk.
    pub async fn probe(&self) -> Result<(), StoreError> {
        self.write_off_thread(self.backlog.disk.root.clone(), |disk, _| disk.probe())
            .await
    }

    /// Lines for an operator: the disk's trouble, and each record in `damaged/`. It does no I/O.
    pub fn problems(&self) -> Vec<String> {
        self.trouble_line()
            .into_iter()
            .chain(self.inspector.findings())
            .collect()
    }

    pub fn trouble_line(&self) -> Option<String> {
        self.trouble().map(|trouble| match self.unsaved() {
            0 => trouble.to_string(),
            count => format!("{trouble}; changes that are in effect but not stored yet: {count}"),
        })
    }

    /// For tests: `faults` runs before each operation on the disk, and may fail it or block.
    pub fn inject_faults(&self, faults: impl Fn(Operation, &Path) -> io::Result<()> + Send + Sync + 'static) {
        *lock(&self.backlog.disk.faults) = Some(Arc::new(faults));
    }

    /// A write that times out, or whose caller leaves, may still land, but never after a later write of the same file.
    async fn write_off_thread<T: Send + 'static>(
        &self,
        path: PathBuf,
        write: impl FnOnce(&Disk, &Path) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let sequence = self.backlog.next_sequence();
        let given_up = Arc::new(AtomicBool::new(false));
        let _give_up = SetOnDrop(given_up.clone());
        let work = async {
            let permit = self.threads.clone().acquire_owned().await;
            let (backlog, path, given_up) = (self.backlog.clone(), path.clone(), given_up.clone());
            off_thread(move || {
                let _permit = permit;
                let file = backlog.lock(&path)?;
                if given_up.load(Ordering::SeqCst) {
                    return Err(timed_out(&path));
                }
                let written = write(&backlog.disk, &path)?;
                backlog.supersede(&file, sequence).map(|()| written)
            })
            .await
        };
        tokio::time::timeout(WRITE_TIMEOUT, work)
            .await
            .unwrap_or_else(|_| Err(timed_out(&path)))
    }

    fn write(&self, write: Result<(PathBuf, Content), StoreError>, durability: Durability) -> PendingWrite {
        let (path, content) = match write {
            Ok(write) => write,
            Err(error) => {
                tracing::error!(%error, "a record cannot be stored");
                return PendingWrite::new(async { Err(error) });
            }
        };
        let store = self.clone();
        match (durability, content) {
            (Durability::Eventual, content) => self.backlog.add(path, content),
            (Durability::Written, Some(parts)) => PendingWrite::new(async move {
                let write = move |disk: &Disk, path: &Path| disk.store_unsynced(path, &parts);
                let file = store.write_off_thread(path.clone(), write).await?;
                // A failure shows in the disk's health.
                tokio::task::spawn_blocking(move || store.backlog.disk.sync(&path, &file));
                Ok(())
            }),
            (_, content) => PendingWrite::new(async move {
                store
                    .write_off_thread(path, move |disk, path| disk.store(path, &content))
                    .await
            }),
        }
    }

    fn record_path(&self, kind: &str, key: &str) -> Result<PathBuf, StoreError> {
        let directory = self.backlog.disk.root.join(kind);
        if key.is_empty() || key.contains('/') {
            return Err(failed("keep a record in", &directory)(io::Error::other(format!(
                "bad key {key:?}"
            ))));
        }
        Ok(directory.join(format!("{key}.json")))
    }

    fn serialize(
        &self,
        kind: &str,
        key: &str,
        record: &impl Serialize,
    ) -> Result<(PathBuf, Bytes), StoreError> {
        let path = self.record_path(kind, key)?;
        let bytes = serde_json::to_vec(record).map_err(|error| failed("write", &path)(error.into()))?;
        Ok((path, bytes.into()))
    }

    fn read<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>, StoreError> {
        let Some(bytes) = self.backlog.read(path)? else {
            return Ok(None);
        };
        let error = match serde_json::from_slice(&bytes) {
            Ok(record) => return Ok(Some(record)),
            Err(error) => error,
        };
        // serde's own message can quote a value, which may be a secret.
        let why = format!("unreadable at line {}, column {}", error.line(), error.column());
        if let Err(error) = self.backlog.disk.set_aside(path, &why) {
            tracing::error!(%error, why, "a damaged record was skipped");
        }
        Ok(None)
    }
}
