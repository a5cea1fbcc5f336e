//! Passes over many views, which keep the tree in step with the state, also after a crash.

use std::time::Duration;

use futures_util::StreamExt;
use yarn_sysfs_base::task::{Tasks, off_thread};
use yarn_sysfs_client::AppId;

use crate::error::NodeError;
use crate::node::Node;
use crate::render;
use crate::state::Entry;

/// How long one view may hold up those behind it in a pass. Its change still lands.
const VIEW_TIMEOUT: Duration = Duration::from_secs(2);
const VIEWS_AT_ONCE: usize = 4;
/// Small enough to keep an announcement's buffers in the heap.
const BATCH_BYTES: u64 = 256 << 10;
const VIEWS_PER_BATCH: u64 = 48;
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Which views a pass brings up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Views {
    All,
    WithContainers,
    /// The views that are not due for a full rendering. After a restart, all views are due.
    Clean,
}

impl Views {
    fn includes(self, entry: &Entry) -> bool {
        match self {
            Self::All => true,
            Self::WithContainers => !entry.containers.is_empty(),
            Self::Clean => !entry.is_dirty,
        }
    }
}

impl Node {
    /// Brings the tree up to date with the stored state, and keeps it so.
    ///
    /// It waits only for views that must appear or go. The others, which a crash can have left
    /// one change behind, are checked in the background, so that a restart stalls no caller.
    pub async fn start(&self, tasks: &Tasks) -> Result<(), NodeError> {
        let context = self.context.clone();
        let names = off_thread(move || context.sink.list(render::APPS)).await?;
        let in_tree = names.iter().filter_map(|name| name.parse().ok()).collect();
        let different = self.context.state().compare_with_tree(&in_tree);
        self.create_views(&different).await;
        self.sync_each(different, VIEWS_AT_ONCE).await;
        tasks.spawn("repair views", self.clone().keep_repairing());
        Ok(())
    }

    /// After a cold start every view is missing. Whatever fails here is tried again alone, and reported then.
    async fn create_views(&self, ids: &[AppId]) {
        let (mut batches, mut bytes) = (Vec::<Vec<AppId>>::new(), 0);
        for id in ids {
            let Ok(document) = self.context.with_entry(id, |entry| entry.content.document) else {
                continue;
            };
            let size = document
                .map_or(0, |header| header.bytes)
                .max(BATCH_BYTES / VIEWS_PER_BATCH);
            match batches.last_mut().filter(|_| bytes + size <= BATCH_BYTES) {
                Some(batch) => {
                    batch.push(id.clone());
                    bytes += size;
                }
                None => {
                    batches.push(vec![id.clone()]);
                    bytes = size;
                }
            }
        }
        let create = async |batch: Vec<AppId>| {
            drop(tokio::time::timeout(VIEW_TIMEOUT, self.workers.create_views(&batch)).await)
        };
        futures_util::stream::iter(batches)
            .for_each_concurrent(VIEWS_AT_ONCE, create)
            .await;
    }

    /// Waits until these views and the root are up to date. A view that is blocked follows later.
    pub async fn sync_views(&self, views: Views) -> Result<(), NodeError> {
        self.sync_each(self.views_behind(views), VIEWS_AT_ONCE).await;
        self.sync_root().await
    }

    /// Views with containers come first, since those have readers.
    fn views_behind(&self, views: Views) -> Vec<AppId> {
        let state = self.context.state();
        let mut behind: Vec<_> = state
            .apps
            .iter()
            .filter(|(_, entry)| state.is_behind(entry) && views.includes(entry))
            .collect();
        behind.sort_by_key(|(_, entry)| entry.containers.is_empty());
        behind.into_iter().map(|(id, _)| id.clone()).collect()
    }

    async fn keep_repairing(self) {
        loop {
            let mut behind = self.views_behind(Views::All);
            behind.extend(self.context.state().removed.keys().cloned());
            let is_idle = behind.is_empty();
            self.sync_each(behind, 1).await;
            match self.sync_root().await {
                Ok(()) if is_idle => self.context.repair.notified().await,
                Ok(()) => tokio::time::sleep(RETRY_DELAY).await,
                Err(error) => {
                    tracing::warn!(%error, "cannot update the root of the tree; trying again");
                    tokio::time::sleep(RETRY_DELAY).await;
                }
            }
        }
    }

    async fn sync_root(&self) -> Result<(), NodeError> {
        let (root_lock, context) = (self.root_lock.clone().lock_owned().await, self.context.clone());
        let (generation, files) = {
            let state = context.state();
            if state.root_generation == state.generation {
                return Ok(());
            }
            (state.generation, render::root(&state.node_files))
        };
        off_thread(move || {
            let _root_lock = root_lock;
            context.sink.apply(files)?;
            context.state().root_generation = generation;
            Ok(())
        })
        .await
    }

    async fn sync_each(&self, apps: Vec<AppId>, at_once: usize) {
        let visit = |id: AppId| async move {
            let is_behind = {
                let state = self.context.state();
                state.apps.get(&id).is_none_or(|entry| state.is_behind(entry))
            };
            if !is_behind {
                return;
            }
            match tokio::time::timeout(VIEW_TIMEOUT, self.workers.sync_view(&id)).await {
                Ok(Ok(()) | Err(NodeError::NoSuchApp(_))) => return,
                Ok(Err(error)) => tracing::warn!(app = %id, %error, "cannot update a view; trying again"),
                Err(_) => {}
            }
            self.context.repair.notify_one();
        };
        futures_util::stream::iter(apps)
            .for_each_concurrent(at_once, visit)
            .await;
    }
}
