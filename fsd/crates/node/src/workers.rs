//! Runs changes on threads that may block, one at a time for each application, and within each user's share.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use yarn_sysfs_base::quota::{Party, Semaphores, Shares};
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::AppId;

use crate::caller::Writer;
use crate::context::Context;
use crate::error::NodeError;
use crate::locked_app::LockedApp;
use crate::view::{self, Part};

/// A change has this long to start, and this long again to finish. A hung server is replaced well within it.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Workers {
    context: Arc<Context>,
    app_locks: Semaphores<AppId>,
    /// Only one change of each party waits for an application's lock at a time. So a blocked view ties up
    /// only one of that party's threads, and nobody queues behind another party's backlog.
    queues: Semaphores<(Party, AppId)>,
    threads: Shares,
    /// The same two for announcements that store nothing.
    refresh_queues: Semaphores<AppId>,
    refresh_threads: Shares,
}

impl Workers {
    pub fn new(context: Arc<Context>) -> Self {
        Self {
            context,
            app_locks: Semaphores::new(1),
            queues: Semaphores::new(1),
            threads: Shares::new(128, 2, 64),
            refresh_queues: Semaphores::new(1),
            refresh_threads: Shares::new(32, 4, 64),
        }
    }

    /// Once `change` has begun it finishes, even if the caller leaves or its time runs out.
    pub async fn with_app_lock<T: Send + 'static>(
        &self,
        writer: Writer,
        id: &AppId,
        change: impl FnOnce(&LockedApp) -> Result<T, NodeError> + Send + 'static,
    ) -> Result<T, NodeError> {
        let admission = async {
            let place = self.queues.acquire((writer.party(), id.clone())).await;
            let thread = self.threads.acquire(writer.party()).await;
            ((place, thread), self.app_locks.acquire(id.clone()).await)
        };
        let (share, lock) = timeout(CHANGE_TIMEOUT, admission)
            .await
            .map_err(|_| NodeError::Busy(id.clone()))?;
        let app = LockedApp {
            context: self.context.clone(),
            id: id.clone(),
            writer,
            _lock: lock,
        };
        let work = off_thread(move || {
            let _share = share;
            let outcome = change(&app);
            app.context.follow_memory_cap();
            outcome
        });
        timeout(CHANGE_TIMEOUT, work)
            .await
            .map_err(|_| match self.context.store.trouble() {
                Some(trouble) => NodeError::Stalled(id.clone(), trouble),
                None => NodeError::Blocked(id.clone()),
            })?
    }

    /// Makes views that the tree lacks, together. One that fails stays dirty. `ids` are in order.
    pub async fn create_views(&self, ids: &[AppId]) -> Result<(), NodeError> {
        let mut apps = Vec::new();
        for id in ids {
            let lock = self.app_locks.acquire(id.clone()).await;
            apps.push(LockedApp {
                context: self.context.clone(),
                id: id.clone(),
                writer: Writer::Admin,
                _lock: lock,
            });
        }
        let context = self.context.clone();
        off_thread(move || {
            view::create(
                &context,
                apps.iter()
                    .filter_map(|app| Some((&app.id, app.stored_service().ok()?)))
                    .collect(),
            )
        })
        .await
    }

    /// Brings a view up to date. It takes the application's lock only if it needs the document.
    pub async fn sync_view(&self, id: &AppId) -> Result<(), NodeError> {
        let clean_view_owner = {
            let state = self.context.state();
            state
                .apps
                .get(id)
                .filter(|entry| !entry.is_dirty)
                .map(|entry| entry.content.record.uid)
        };
        if let Some(uid) = clean_view_owner {
            let refresh = async {
                let place = self.refresh_queues.acquire(id.clone()).await;
                let thread = self.refresh_threads.acquire(Party::of(uid)).await;
                let (context, id) = (self.context.clone(), id.clone());
                off_thread(move || {
                    let _share = (place, thread);
                    view::announce(&context, &id, Part::Unstored)
                })
                .await
            };
            if timeout(CHANGE_TIMEOUT, refresh)
                .await
                .map_err(|_| NodeError::Blocked(id.clone()))??
            {
                return Ok(());
            }
        }
        self.with_app_lock(Writer::Admin, id, LockedApp::sync_view).await
    }
}
