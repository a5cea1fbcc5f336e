//! Takes a service that has left the manifest out of use, once its applications have ended.

use yarn_sysfs_base::time::now_ms;

use super::record::{ServiceDrain, ServiceRecord};
use super::state::ServiceController;
use crate::plan::Goal;
use crate::service::Audience;

impl ServiceController {
    /// Does nothing if a drain has begun already.
    pub async fn begin_drain(&mut self) {
        if self.record.drain.is_some() {
            return;
        }
        let audience = self.record.audience.unwrap_or(Audience::None);
        if audience != Audience::None {
            self.backend.follow_events();
        }
        let apps = self.shared.router.table().close(&self.name, audience);
        tracing::info!(service = %self.name, applications = apps.len(), "draining a service");
        self.record.drain = Some(ServiceDrain {
            apps,
            since: now_ms(),
            ..ServiceDrain::default()
        });
        self.save().await;
    }

    pub async fn cancel_drain(&mut self) {
        if self.record.drain.take().is_some() {
            self.shared.router.table().reopen(&self.name);
            self.save().await;
        }
    }

    pub fn is_drained(&self) -> bool {
        let is_over = |deadline| self.awaited_apps() == 0 || deadline <= now_ms();
        self.goal == Goal::Leave && self.drain_deadline().is_some_and(is_over)
    }

    pub fn drain_deadline(&self) -> Option<u64> {
        let timeout = self.shared.timeouts.drain.as_millis() as u64;
        Some(self.record.drain.as_ref()?.since.saturating_add(timeout))
    }

    pub fn awaited_apps(&self) -> usize {
        let Some(drain) = self.record.drain.as_ref().filter(|drain| !drain.apps.is_empty()) else {
            return 0;
        };
        self.backend.follow_events();
        self.shared.router.table().count_present(&drain.apps)
    }

    pub async fn remove(&mut self) {
        self.stop().await;
        self.backend.remove().await;
        // Run numbers go on, in case the name comes straight back.
        self.record = ServiceRecord {
            runs: self.record.runs,
            ..ServiceRecord::default()
        };
        self.run_error = None;
        self.restart_backoff.reset();
        tracing::info!(service = %self.name, "removed a service");
    }
}
