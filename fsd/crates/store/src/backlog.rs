//! Orders the writes to each file, and keeps those that must wait for the disk.
//!
//! A thread of its own works through the backlog, and ends when that has been empty for a while.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, watch};
use tokio::time::timeout;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::lock;
use yarn_sysfs_base::task::off_thread;

use crate::disk::Disk;
use crate::error::{StoreError, failed, timed_out};
use crate::files::Content;
use crate::health::STALL_THRESHOLD;
use crate::path_locks::{PathGuard, PathLocks};
use crate::spare::Spare;

/// After this long, a write that can be refused is.
pub(crate) const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
/// Changes come in runs, and starting a thread for each would delay it.
const WRITER_KEEP_ALIVE: Duration = Duration::from_secs(1);
const SPARE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Backlog {
    pub disk: Disk,
    locks: Arc<PathLocks>,
    spare: Option<Mutex<Spare>>,
    /// Held while a waiter updates the spare copies, so that a stall there costs one thread.
    copying: Arc<tokio::sync::Mutex<()>>,
    state: Mutex<State>,
    added: Condvar,
    saved: Condvar,
    sequence: AtomicU64,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<PathBuf, Entry>,
    has_writer: bool,
}

struct Entry {
    sequence: u64,
    content: Content,
    due: Instant,
    backoff: Backoff,
    last_attempt: watch::Sender<Option<Attempt>>,
    drafted: Option<oneshot::Sender<()>>,
}

#[derive(Clone)]
struct Attempt {
    sequence: u64,
    outcome: Result<(), StoreError>,
}

/// A write that has not finished.
pub struct PendingWrite {
    stored: Pin<Box<dyn Future<Output = Result<(), StoreError>> + Send>>,
    drafted: Option<oneshot::Receiver<()>>,
}

struct Ticket {
    backlog: Arc<Backlog>,
    path: PathBuf,
    sequence: u64,
    last_attempt: watch::Receiver<Option<Attempt>>,
}

impl PendingWrite {
    pub(crate) fn new(write: impl Future<Output = Result<(), StoreError>> + Send + 'static) -> Self {
        Self {
            stored: Box::pin(write),
            drafted: None,
        }
    }

    /// Waits until the write outlives a crash of the daemon, which on a sound disk is before its sync.
    ///
    /// Only for a kind whose drafts are [recovered](crate::Store::recover).
    pub async fn written(mut self) -> Self {
        if let Some(drafted) = self.drafted.take() {
            tokio::select! {
                Ok(()) = drafted => {}
                outcome = &mut self.stored => return Self::new(async { outcome }),
            }
            return self;
        }
        let outcome = self.stored.await;
        Self::new(async { outcome })
    }

    /// For an eventual write, an error means "not yet": the disk has failed or stalled.
    pub async fn stored(self) -> Result<(), StoreError> {
        self.stored.await
    }
}

impl Ticket {
    async fn stored(mut self) -> Result<(), StoreError> {
        let outcome = self.first_attempt().await;
        if outcome.is_err() {
            let backlog = self.backlog;
            let copy = async move {
                let copying = backlog.copying.clone().lock_owned().await;
                off_thread(move || {
                    let _copying = copying;
                    backlog.update_spare();
                })
                .await;
            };
            // The runtime directory may be on the stalled disk too.
            let _ = timeout(SPARE_TIMEOUT, copy).await;
        }
        outcome
    }

    async fn first_attempt(&mut self) -> Result<(), StoreError> {
        let (sequence, deadline) = (self.sequence, Instant::now() + WRITE_TIMEOUT);
        let covers_this =
            |last: &Option<Attempt>| last.as_ref().is_some_and(|last| last.sequence >= sequence);
        loop {
            let until_stalled = STALL_THRESHOLD.saturating_sub(self.backlog.disk.health.longest_wait());
            let attempt = timeout(until_stalled, self.last_attempt.wait_for(covers_this)).await;
            if let Ok(Ok(attempt)) = attempt
                && let Some(attempt) = &*attempt
            {
                return attempt.outcome.clone();
            }
            if until_stalled.is_zero() || Instant::now() >= deadline {
                return Err(timed_out(&self.path));
            }
        }
    }
}

impl Backlog {
    /// Takes up the writes that an earlier agent left in `spare`.
    pub fn open(disk: Disk, spare: Option<&Path>) -> Result<Arc<Self>, StoreError> {
        let mut spare = spare.map(|directory| Spare::new(directory, &disk.root));
        let unfinished = spare.as_mut().map(Spare::load).transpose()?;
        let backlog = Arc::new(Self {
            disk,
            locks: Arc::default(),
            spare: spare.map(Mutex::new),
            copying: Arc::default(),
            state: Mutex::default(),
            added: Condvar::new(),
            saved: Condvar::new(),
            sequence: AtomicU64::new(1),
        });
        for (path, content) in unfinished.into_iter().flatten() {
            backlog.add(path, content);
        }
        Ok(backlog)
    }

    /// Of two writes to one file, the one with the higher number wins.
    pub fn next_sequence(&self) -> u64 {
        self.sequence.fetch_add(1, Ordering::Relaxed)
    }

    /// Waits for the file's other writes. On a disk that has long been stalled, it fails at once.
    pub fn lock(&self, path: &Path) -> Result<PathGuard, StoreError> {
        let time_left = WRITE_TIMEOUT.checked_sub(self.disk.health.longest_wait());
        time_left
            .and_then(|time_left| self.locks.lock(path, time_left))
            .ok_or_else(|| timed_out(path))
    }

    /// Drops what was waiting for the file, now that a write with this sequence number has reached the disk.
    pub fn supersede(&self, file: &PathGuard, sequence: u64) -> Result<(), StoreError> {
        if !lock(&self.state).entries.contains_key(&file.path) {
            return Ok(());
        }
        let mut spare = self.spare.as_ref().map(lock);
        spare
            .as_mut()
            .map_or(Ok(()), |spare| spare.discard(&file.path, sequence))?;
        let mut state = lock(&self.state);
        if let Some(entry) = state.entries.get(&file.path) {
            entry.last_attempt.send_replace(Some(Attempt {
                sequence,
                outcome: Ok(()),
            }));
            if entry.sequence <= sequence {
                state.entries.remove(&file.path);
                self.saved.notify_all();
            }
        }
        Ok(())
    }

    pub fn add(self: &Arc<Self>, path: PathBuf, content: Content) -> PendingWrite {
        let mut state = lock(&self.state);
        let sequence = self.next_sequence();
        let earlier = state.entries.remove(&path);
        let (drafted, has_drafted) = oneshot::channel();
        // An earlier write may have a spare copy, which would win over this one's draft.
        let drafted = earlier.is_none().then_some(drafted);
        let last_attempt = earlier.map(|earlier| earlier.last_attempt).unwrap_or_default();
        let ticket = Ticket {
            backlog: self.clone(),
            path: path.clone(),
            sequence,
            last_attempt: last_attempt.subscribe(),
        };
        state.entries.insert(
            path,
            Entry {
                sequence,
                content,
                due: Instant::now(),
                backoff: RETRY,
                last_attempt,
                drafted,
            },
        );
        drop(state);
        self.added.notify_one();
        let ticket = self.ensure_writer().map(|()| ticket);
        PendingWrite {
            drafted: Some(has_drafted),
            ..PendingWrite::new(async { ticket?.stored().await })
        }
    }

    /// Returns whether nothing waits to be written to `path` any more. It blocks.
    pub fn wait_until_saved(&self, path: &Path, limit: Duration) -> bool {
        let waits = |state: &mut State| state.entries.contains_key(path);
        let (_state, outcome) = self
            .saved
            .wait_timeout_while(lock(&self.state), limit, waits)
            .unwrap_or_else(PoisonError::into_inner);
        !outcome.timed_out()
    }

    /// What is waiting to be written to `path`, if anything.
    pub fn waiting_for(&self, path: &Path) -> Option<Content> {
        lock(&self.state)
            .entries
            .get(path)
            .map(|entry| entry.content.clone())
    }

    /// The files of a directory, with those that wait to be written.
    pub fn list(&self, directory: &Path) -> Result<Vec<PathBuf>, StoreError> {
        // The backlog first: a file that leaves it has reached the directory.
        let mut paths: Vec<_> = lock(&self.state)
            .entries
            .keys()
            .filter(|path| path.parent() == Some(directory))
            .cloned()
            .collect();
        paths.extend(super::files::list(directory)?);
        paths.sort_unstable();
        paths.dedup();
        Ok(paths)
    }

    /// A file as it will be once the backlog is written.
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, StoreError> {
        match self.waiting_for(path) {
            Some(content) => Ok(content.map(|parts| parts.concat())),
            None => self.disk.read(path),
        }
    }

    pub fn count(&self) -> usize {
        lock(&self.state).entries.len()
    }

    /// Why one of the waiting writes failed, if one has.
    pub fn failure(&self) -> Option<StoreError> {
        lock(&self.state)
            .entries
            .values()
            .find_map(|entry| entry.last_attempt.borrow().clone()?.outcome.err())
    }

    pub fn ensure_writer(self: &Arc<Self>) -> Result<(), StoreError> {
        let mut state = lock(&self.state);
        if !state.has_writer && !state.entries.is_empty() {
            let backlog = self.clone();
            let started = std::thread::Builder::new()
                .name("store".into())
                .spawn(move || backlog.write_all());
            started.map_err(failed("start a thread to write", &self.disk.root))?;
            state.has_writer = true;
        }
        Ok(())
    }

    fn write_all(self: Arc<Self>) {
        while let Some(due) = self.wait_until_due() {
            let failures = due.iter().filter(|path| !self.write(path)).count();
            if failures > 0 {
                self.update_spare();
            }
        }
    }

    /// The files to write next, oldest first. `None` once there is nothing to write, or nobody to write it for.
    fn wait_until_due(self: &Arc<Self>) -> Option<Vec<PathBuf>> {
        let mut state = lock(&self.state);
        loop {
            state = self
                .added
                .wait_timeout_while(state, WRITER_KEEP_ALIVE, |state| state.entries.is_empty())
                .unwrap_or_else(PoisonError::into_inner)
                .0;
            let next = state.entries.values().map(|entry| entry.due).min();
            let Some(next) = next.filter(|_| Arc::strong_count(self) > 1) else {
                state.has_writer = false;
                return None;
            };
            let now = Instant::now();
            if next <= now {
                let mut due: Vec<_> = state
                    .entries
                    .iter()
                    .filter(|(_, entry)| entry.due <= now)
                    .collect();
                due.sort_unstable_by_key(|(_, entry)| entry.sequence);
                return Some(due.into_iter().map(|(path, _)| path.clone()).collect());
            }
            state = self
                .added
                .wait_timeout(state, next - now)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
    }

    /// Returns whether the file is written.
    fn write(&self, path: &Path) -> bool {
        let file = self.locks.lock(path, Duration::ZERO);
        let Some((sequence, content)) = self.latest(path) else {
            return true;
        };
        let outcome = file.map(|file| {
            self.store(path, sequence, &content)
                .and_then(|()| self.supersede(&file, sequence))
        });
        if let Some(Ok(())) = outcome {
            return true;
        }
        if let Some(entry) = lock(&self.state)
            .entries
            .get_mut(path)
            .filter(|entry| entry.sequence == sequence)
        {
            entry.due = Instant::now() + entry.backoff.next_delay();
            if let Some(outcome) = outcome {
                entry
                    .last_attempt
                    .send_replace(Some(Attempt { sequence, outcome }));
            }
        }
        false
    }

    fn store(&self, path: &Path, sequence: u64, content: &Content) -> Result<(), StoreError> {
        let Some(parts) = content else {
            return self.disk.store(path, content);
        };
        let draft = self.disk.write_draft(path, parts)?.outlasting_failure();
        let mut state = lock(&self.state);
        let entry = state.entries.get_mut(path).filter(|it| it.sequence == sequence);
        let drafted = entry.and_then(|entry| entry.drafted.take());
        drop(state);
        if let Some(drafted) = drafted {
            drafted.send(()).ok();
        }
        self.disk.commit(path, draft)
    }

    fn latest(&self, path: &Path) -> Option<(u64, Content)> {
        lock(&self.state)
            .entries
            .get(path)
            .map(|entry| (entry.sequence, entry.content.clone()))
    }

    pub fn update_spare(&self) {
        let Some(mut spare) = self.spare.as_ref().map(lock) else {
            return;
        };
        let paths: Vec<_> = lock(&self.state).entries.keys().cloned().collect();
        for path in paths {
            if let Some((sequence, content)) = self.latest(&path)
                && let Err(error) = spare.keep(&path, sequence, &content)
            {
                tracing::debug!(record = ?path, %error, "a record that is not stored would not survive a restart");
            }
        }
    }
}
