//! Decides a controller's next step, and waits until there is one.

use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use yarn_sysfs_base::time::now_ms;

use super::record::{Deferral, Rejection};
use super::runs::{StartError, failure};
use super::state::ServiceController;
use crate::manifest::{Spec, fingerprint};
use crate::plan::Goal;

impl ServiceController {
    /// Returns once the service has been removed.
    pub async fn run(&mut self) {
        loop {
            self.take_goal();
            match self.goal {
                Goal::Leave => self.begin_drain().await,
                Goal::Run(_) | Goal::Refused(_) => self.cancel_drain().await,
                // A drain neither ends nor is called off until the manifest is clear again.
                Goal::Hold(_) => {}
            }
            if self.is_drained() {
                return self.remove().await;
            }
            self.update_deferral().await;
            if let Some(candidate) = self.candidate().cloned()
                && self.deferred_for().is_zero()
                && !self.restart_comes_first()
                && self.candidate_backoff.is_due()
            {
                self.try_candidate(candidate).await;
            }
            if self.live.is_none()
                && let Some(proven) = self.record.proven.clone()
                && self.restart_backoff.is_due()
                && let Err(StartError::Failed(error)) = self.bring_up(&proven).await
            {
                self.note_down(format!("{} did not start: {error:#}", proven.label()));
            }
            self.report();
            self.tidy().await;
            self.wait().await;
        }
    }

    fn take_goal(&mut self) {
        let goal = self.goals.borrow_and_update().clone();
        if goal != self.goal {
            self.goal = goal;
            self.candidate_error = None;
            self.candidate_backoff.reset();
            if self.wanted().is_some() && self.rejection().is_none() {
                self.record.rejected = None;
            }
        }
    }

    /// The start of the wait is stored, so that a restart of the daemon does not move the node's place.
    async fn update_deferral(&mut self) {
        let Some(target) = self.target() else { return };
        let is_spread = !target.delay.is_zero() && self.record.proven.is_some();
        let waiting = self.candidate().filter(|_| is_spread).map(fingerprint);
        let latest_start = self.next_spread_start();
        if waiting.as_ref() != self.record.deferral.as_ref().map(|deferral| &deferral.entry) {
            self.record.deferral = waiting.map(|entry| Deferral {
                entry,
                since: now_ms(),
                ..Deferral::default()
            });
            self.save().await;
        } else if let Some(deferral) = &mut self.record.deferral {
            // An edit may have shortened the spread.
            deferral.since = deferral.since.min(latest_start);
        }
    }

    /// A start time for the spread that makes this node's turn come one whole period from now.
    fn next_spread_start(&self) -> u64 {
        let rest = self
            .target()
            .map(|target| target.spread.saturating_sub(target.delay));
        now_ms().saturating_add(rest.unwrap_or_default().as_millis() as u64)
    }

    async fn try_candidate(&mut self, candidate: Spec) {
        let was_up = self.live.is_some();
        let Err(StartError::Failed(error)) = self.bring_up(&candidate).await else {
            return;
        };
        let error = format!("{} did not start: {error:#}", candidate.label());
        tracing::warn!(service = %self.name, error, "a service's version did not start");
        // Each further attempt would interrupt the old version again.
        if was_up && self.live.is_none() {
            let entry = fingerprint(&candidate);
            self.record.rejected = Some(Rejection {
                entry,
                error: error.clone(),
                ..Rejection::default()
            });
            self.save().await;
        }
        self.candidate_error = Some(error);
        self.candidate_backoff.fail();
        self.defer_to_next_spread().await;
    }

    /// The cause, such as a missing file, may end on all nodes at once. Spread their retries out again.
    async fn defer_to_next_spread(&mut self) {
        let start = self.next_spread_start();
        if let Some(deferral) = &mut self.record.deferral {
            deferral.since = start;
            self.save().await;
        }
    }

    /// A candidate keeps its files, so that each retry does not download them again.
    async fn tidy(&self) {
        let versions: Vec<&Spec> = self.record.proven.iter().chain(self.candidate()).collect();
        self.backend
            .tidy(
                &versions,
                self.record.launched.as_ref().map(|launched| launched.run),
            )
            .await;
    }

    /// Returns when there may be something to do.
    async fn wait(&mut self) {
        let mut app_ends = self.shared.router.app_ends();
        let mut events_error = self.live.as_ref().and_then(|live| live.instance.events_error());
        self.report();
        if self.is_drained() {
            return;
        }
        let due = self.next_due();
        let error = tokio::select! {
            error = failure(self.live.as_ref()) => error,
            Ok(()) = self.goals.changed() => return,
            Ok(()) = app_ends.changed(), if self.record.drain.is_some() => return,
            _ = or_never(events_error.as_mut().map(|error| error.changed())) => return,
            () = or_never(due.map(sleep_until)) => return,
        };
        self.on_failure(error).await;
    }

    fn next_due(&self) -> Option<Instant> {
        let now = Instant::now();
        let candidate = self
            .candidate_backoff
            .next
            .unwrap_or(now)
            .max(now + self.deferred_for());
        let needs_restart = self.live.is_none() && self.record.proven.is_some();
        let drain_deadline = self.drain_deadline().filter(|_| self.goal == Goal::Leave);
        let times = [
            self.candidate()
                .filter(|_| !self.restart_comes_first())
                .map(|_| candidate),
            needs_restart.then(|| self.restart_backoff.next.unwrap_or(now)),
            drain_deadline.map(|deadline| now + Duration::from_millis(deadline.saturating_sub(now_ms()))),
        ];
        times.into_iter().flatten().min()
    }
}

async fn or_never<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}
