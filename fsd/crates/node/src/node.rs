//! The node's handle, and what can be read from it without waiting.

use std::sync::Arc;

use tokio::sync::broadcast;
use yarn_sysfs_base::json;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::wire::{NodeInfo, NodeState};
use yarn_sysfs_client::{Address, AppId};
use yarn_sysfs_store::Store;

use crate::app::{App, NodeEvent, Sharing, Version};
use crate::caller::Caller;
use crate::context::Context;
use crate::counters::PublishCounters;
use crate::drain::Drain;
use crate::error::NodeError;
use crate::limits::NodeLimits;
use crate::sink::TreeSink;
use crate::state::Content;
use crate::workers::Workers;

pub const NODE_FILE: &str = "node.json";

/// Cheap to clone.
#[derive(Clone)]
pub struct Node {
    pub(crate) host: Arc<str>,
    pub(crate) context: Arc<Context>,
    pub(crate) workers: Arc<Workers>,
    /// Held while the root's own files are announced.
    pub(crate) root_lock: Arc<tokio::sync::Mutex<()>>,
    counters: PublishCounters,
}

impl Node {
    /// Loads what is stored. Call [`Node::start`] once every source has given its files.
    pub async fn open(
        host: String,
        limits: NodeLimits,
        store: Store,
        sink: impl TreeSink,
    ) -> Result<Self, NodeError> {
        let context = Arc::new(off_thread(move || Context::load(limits, store, Box::new(sink))).await?);
        let node = Self {
            host: host.into(),
            workers: Workers::new(context.clone()).into(),
            context,
            root_lock: Arc::default(),
            counters: PublishCounters::default(),
        };
        node.set_node_file(NODE_FILE, json(&node.info())).await?;
        Ok(node)
    }

    /// The limits in force, which a memory cap may have lowered.
    pub fn limits(&self) -> NodeLimits {
        self.context.limits()
    }

    pub fn counters(&self) -> &PublishCounters {
        &self.counters
    }

    pub fn subscribe(&self) -> broadcast::Receiver<NodeEvent> {
        self.context.events.subscribe()
    }

    pub fn app(&self, id: &AppId) -> Option<App> {
        let content = self.context.state().apps.get(id)?.content.clone();
        Some(content.snapshot())
    }

    /// `None` for an application that is unknown here, or that an ordinary user added under a YARN id.
    pub fn sharing(&self, id: &AppId) -> Option<Sharing> {
        let state = self.context.state();
        let record = Some(&state.apps.get(id)?.content.record).filter(|record| !record.unverified)?;
        let name = record.replica.as_ref().map(|_| record.table.here().clone());
        Some(Sharing {
            incarnation: record.incarnation,
            name,
        })
    }

    /// Marks every view as current, for a daemon that no longer replicates. Call it before [`Node::start`].
    pub fn forget_staleness(&self) {
        let mut state = self.context.state();
        for entry in state
            .apps
            .values_mut()
            .filter(|entry| entry.content.record.stale_since.is_some())
        {
            Arc::make_mut(&mut entry.content.record).stale_since = None;
        }
    }

    pub fn document_version(&self, id: &AppId) -> Option<Version> {
        self.context.state().apps.get(id)?.content.version()
    }

    pub fn app_count(&self) -> usize {
        self.context.state().apps.len()
    }

    pub fn apps(&self) -> Vec<App> {
        self.apps_visible_to(Caller::trusted())
    }

    pub fn apps_visible_to(&self, caller: Caller) -> Vec<App> {
        let contents: Vec<_> = {
            let state = self.context.state();
            let all = state.apps.values().map(|entry| &entry.content);
            all.filter(|content| caller.may_act_as(content.record.uid))
                .cloned()
                .collect()
        };
        contents.iter().map(Content::snapshot).collect()
    }

    /// Empty for an unknown application.
    pub fn addresses(&self, id: &AppId) -> Vec<Address> {
        self.app(id).map(|app| app.addresses).unwrap_or_default()
    }

    pub fn drain(&self) -> Option<Drain> {
        self.context.state().drain.clone()
    }

    /// The content of `node.json`.
    pub fn info(&self) -> NodeInfo {
        self.info_during(self.drain().as_ref())
    }

    pub(crate) fn info_during(&self, drain: Option<&Drain>) -> NodeInfo {
        NodeInfo {
            state: if drain.is_some() {
                NodeState::Draining
            } else {
                NodeState::Running
            },
            host: self.host.to_string(),
            drain_deadline: drain.and_then(|drain| drain.deadline),
        }
    }
}
