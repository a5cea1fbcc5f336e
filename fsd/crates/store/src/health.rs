//! Whether the state disk takes writes, judged by those that were tried.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use yarn_sysfs_base::lock;

use crate::error::StoreError;

/// A disk that has kept a write waiting for this long counts as stalled.
pub(crate) const STALL_THRESHOLD: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, thiserror::Error)]
pub enum DiskTrouble {
    #[error("the state disk takes no writes: {0}")]
    Failing(StoreError),
    #[error("the state disk has stalled: a write has been waiting for {} s", .0.as_secs())]
    Stalled(Duration),
}

#[derive(Default)]
pub(crate) struct Health(Mutex<State>);

#[derive(Default)]
struct State {
    failure: Option<StoreError>,
    /// When each write in progress began, oldest first.
    in_progress: BTreeMap<u64, Instant>,
    writes_begun: u64,
}

impl Health {
    /// Runs one step of a write, and notes how long it takes and whether it fails.
    pub fn observe<T>(&self, step: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
        let number = {
            let mut state = lock(&self.0);
            state.writes_begun += 1;
            let number = state.writes_begun;
            state.in_progress.insert(number, Instant::now());
            number
        };
        let outcome = step();
        let mut state = lock(&self.0);
        state.in_progress.remove(&number);
        let began_to_fail = outcome
            .as_ref()
            .err()
            .filter(|&error| state.failure.replace(error.clone()).is_none());
        drop(state);
        if let Some(error) = began_to_fail {
            tracing::error!(%error, "the state disk takes no writes");
        }
        outcome
    }

    /// Call it only after a synced write. A full disk still removes files, and a broken one still accepts
    /// cached writes.
    pub fn mark_working(&self) {
        if lock(&self.0).failure.take().is_some() {
            tracing::info!("the state disk takes writes again");
        }
    }

    /// How long the oldest write in progress has been waiting.
    pub fn longest_wait(&self) -> Duration {
        lock(&self.0)
            .in_progress
            .values()
            .next()
            .map(Instant::elapsed)
            .unwrap_or_default()
    }

    pub fn trouble(&self) -> Option<DiskTrouble> {
        match self.longest_wait() {
            waited if waited >= STALL_THRESHOLD => Some(DiskTrouble::Stalled(waited)),
            _ => lock(&self.0).failure.clone().map(DiskTrouble::Failing),
        }
    }
}
