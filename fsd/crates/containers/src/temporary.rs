//! Removes a temporary application once no container uses it.
//!
//! A blocked view makes that wait, so none of it is awaited under a lock.

use std::collections::BTreeSet;
use std::sync::MutexGuard;
use std::time::Duration;

use tokio::sync::broadcast::error::RecvError;
use tokio::time::timeout;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::lock;
use yarn_sysfs_client::AppId;
use yarn_sysfs_executor::Process;
use yarn_sysfs_node::{NodeError, NodeEvent, origin};

use crate::containers::Containers;
use crate::record::ContainerRecord;

/// How long a blocked view may delay the end of one of its own containers.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
/// Time for a runtime that added an application just before a restart to register its container.
const SWEEP_DELAY: Duration = Duration::from_secs(60);

/// Keeps an application from being removed while a container is on its way in.
pub(crate) struct Arrival<'a>(&'a Containers, AppId);

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        let mut arriving = self.0.arriving();
        if let Some(at) = arriving.iter().position(|app| *app == self.1) {
            arriving.swap_remove(at);
        }
    }
}

impl Containers {
    /// A removal may have begun already, so take the application's lock before relying on it.
    pub(crate) fn arrive_in(&self, app: &AppId) -> Arrival<'_> {
        self.arriving().push(app.clone());
        Arrival(self, app.clone())
    }

    /// Removes `app` if it is temporary and only `leaving` uses it. Returns false if it must be tried again.
    pub(crate) async fn try_to_drop_app(&self, app: &AppId, leaving: Option<Process>) -> bool {
        !self.is_temporary(app)
            || matches!(
                timeout(REMOVAL_TIMEOUT, self.remove_unused(app, leaving)).await,
                Ok(Ok(true))
            )
    }

    /// Keeps trying in the background, until `app` is gone, or has a container whose end will remove it.
    pub(crate) fn drop_app_later(&self, app: AppId) {
        let this = self.clone();
        self.0
            .host
            .tasks
            .spawn_finite("remove a temporary application", async move {
                let mut backoff = RETRY;
                while this.is_temporary(&app) && !this.is_used(&app, None) {
                    match this.remove_unused(&app, None).await {
                        Ok(true) => return,
                        Ok(false) => backoff.sleep().await,
                        Err(error) if error.is_transient() => backoff.sleep().await,
                        Err(error) => {
                            return tracing::warn!(%app, %error, "cannot remove a temporary application");
                        }
                    }
                }
            });
    }

    /// Sees to the temporary applications that an earlier daemon left without a container.
    pub(crate) fn sweep_later(&self) {
        let (this, mut events) = (self.clone(), self.0.host.node.subscribe());
        let apps = self
            .0
            .host
            .node
            .apps()
            .into_iter()
            .filter(|app| app.origin == origin::TEMPORARY);
        let mut unused: BTreeSet<_> = apps
            .map(|app| app.id)
            .filter(|app| !self.is_used(app, None))
            .collect();
        self.0
            .host
            .tasks
            .spawn_finite("sweep temporary applications", async move {
                // Forget those that are removed meanwhile. If the name is added again, its container may
                // still be on its way.
                let strike_off_removed = async {
                    while !unused.is_empty() {
                        match events.recv().await {
                            Ok(NodeEvent::AppRemoved(app)) => drop(unused.remove(&app)),
                            Err(RecvError::Closed) => unused.clear(),
                            _ => {}
                        }
                    }
                };
                let _ = timeout(SWEEP_DELAY, strike_off_removed).await;
                unused.into_iter().for_each(|app| this.drop_app_later(app));
            });
    }

    async fn remove_unused(&self, id: &AppId, leaving: Option<Process>) -> Result<bool, NodeError> {
        let this = self.clone();
        let unwanted = move |app: &yarn_sysfs_node::App| {
            // Arrivals first: one ends only once its record is there.
            let is_awaited = this.arriving().contains(&app.id);
            app.origin == origin::TEMPORARY && !is_awaited && !this.is_used(&app.id, leaving)
        };
        self.0.host.node.remove_app_if(id, unwanted).await
    }

    fn is_temporary(&self, app: &AppId) -> bool {
        self.0
            .host
            .node
            .app(app)
            .is_some_and(|app| app.origin == origin::TEMPORARY)
    }

    fn is_used(&self, app: &AppId, leaving: Option<Process>) -> bool {
        let uses = |record: &ContainerRecord| {
            record.is_running() && record.app.as_ref() == Some(app) && Some(record.process) != leaving
        };
        self.records().values().any(uses)
    }

    fn arriving(&self) -> MutexGuard<'_, Vec<AppId>> {
        lock(&self.0.arriving)
    }
}
