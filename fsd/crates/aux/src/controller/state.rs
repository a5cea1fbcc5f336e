//! What a controller knows, and what follows from that without any I/O.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::time::now_ms;

use super::backend::{Backend, Shared};
use super::record::{Rejection, ServiceRecord};
use crate::instance::Instance;
use crate::manifest::{ServiceName, Spec, Target, fingerprint};
use crate::plan::Goal;

pub(super) struct ServiceController {
    pub name: ServiceName,
    pub shared: Shared,
    pub backend: Box<dyn Backend>,
    pub goals: watch::Receiver<Goal>,
    pub goal: Goal,
    pub record: ServiceRecord,
    pub live: Option<LiveRun>,
    /// Paces restarts of the proven version.
    pub restart_backoff: Backoff,
    /// Paces attempts at a version that has not run yet.
    pub candidate_backoff: Backoff,
    /// Why the proven version is down.
    pub run_error: Option<String>,
    /// Why the wanted version is not in use.
    pub candidate_error: Option<String>,
    pub is_starting: bool,
}

/// A run that has become ready.
pub(super) struct LiveRun {
    pub instance: Instance,
    pub since: Instant,
}

impl ServiceController {
    pub fn new(
        name: ServiceName,
        shared: Shared,
        backend: Box<dyn Backend>,
        goals: watch::Receiver<Goal>,
        record: ServiceRecord,
    ) -> Self {
        let goal = goals.borrow().clone();
        Self {
            name,
            shared,
            backend,
            goals,
            goal,
            record,
            live: None,
            restart_backoff: Backoff::default(),
            candidate_backoff: Backoff::default(),
            run_error: None,
            candidate_error: None,
            is_starting: false,
        }
    }

    pub fn target(&self) -> Option<&Target> {
        match &self.goal {
            Goal::Run(target) => Some(target),
            _ => None,
        }
    }

    pub fn wanted(&self) -> Option<&Spec> {
        self.target().map(|target| &target.spec)
    }

    pub fn rejection(&self) -> Option<&Rejection> {
        let wanted = fingerprint(self.wanted()?);
        self.record
            .rejected
            .as_ref()
            .filter(|rejection| rejection.entry == wanted)
    }

    /// The entry to try in place of the proven one.
    pub fn candidate(&self) -> Option<&Spec> {
        let wanted = self.wanted()?;
        let Some(proven) = &self.record.proven else {
            return Some(wanted);
        };
        let is_new = wanted.replaces(proven) && self.rejection().is_none();
        // A service that stays down has nothing to lose, so try any edit, even one with the same version.
        let is_edited = wanted.version != proven.version || !proven.differences(wanted).is_empty();
        (is_new || (self.stays_down() && is_edited)).then_some(wanted)
    }

    fn stays_down(&self) -> bool {
        self.live.is_none() && self.restart_backoff.failures > 1
    }

    /// A candidate's download can take long, so a proven version that has just died is not kept waiting for it.
    pub fn restart_comes_first(&self) -> bool {
        self.live.is_none() && self.record.proven.is_some() && self.restart_backoff.failures == 1
    }

    /// How much longer the candidate waits for this node's place in a spread.
    pub fn deferred_for(&self) -> Duration {
        match (&self.record.deferral, self.target()) {
            (Some(deferral), Some(target)) if !self.stays_down() => {
                let turn = Duration::from_millis(deferral.since).saturating_add(target.delay);
                turn.saturating_sub(Duration::from_millis(now_ms()))
            }
            _ => Duration::ZERO,
        }
    }

    pub fn note_down(&mut self, error: String) {
        tracing::warn!(service = %self.name, error, "a service is down");
        self.run_error = Some(error);
        self.restart_backoff.fail();
    }

    /// Stores what has already happened. A failure is only logged: a full disk must not stop a service that works.
    pub async fn save(&self) {
        if let Err(error) = self.backend.save(&self.record).await {
            tracing::warn!(service = %self.name, %error, "a service's state is not stored yet");
        }
    }
}
