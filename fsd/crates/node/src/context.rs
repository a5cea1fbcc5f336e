//! What all changes to the node share.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, broadcast};
use yarn_sysfs_base::{lock, memory_cap};
use yarn_sysfs_client::AppId;
use yarn_sysfs_store::Store;

use crate::app::NodeEvent;
use crate::error::NodeError;
use crate::limits::NodeLimits;
use crate::sink::TreeSink;
use crate::state::{Entry, State};

/// An operator may set a memory cap on a running daemon.
const CAP_INTERVAL: Duration = Duration::from_secs(2);

pub struct Context {
    pub store: Store,
    pub sink: Box<dyn TreeSink>,
    pub events: broadcast::Sender<NodeEvent>,
    /// Wakes the task that repairs views.
    pub repair: Notify,
    state: Mutex<State>,
    configured_limits: NodeLimits,
    /// The limits in force, and when the memory cap was last read.
    limits: Mutex<(NodeLimits, Instant)>,
}

impl Context {
    /// It blocks.
    pub fn load(limits: NodeLimits, store: Store, sink: Box<dyn TreeSink>) -> Result<Self, NodeError> {
        let context = Self {
            state: Mutex::new(State::load(&store)?),
            store,
            sink,
            events: broadcast::channel(256).0,
            repair: Notify::new(),
            configured_limits: limits,
            limits: Mutex::new((limits, Instant::now())),
        };
        context.read_memory_cap();
        Ok(context)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn limits(&self) -> NodeLimits {
        lock(&self.limits).0
    }

    /// It blocks.
    pub fn follow_memory_cap(&self) {
        let is_due = lock(&self.limits).1.elapsed() > CAP_INTERVAL;
        if is_due {
            self.read_memory_cap();
        }
    }

    fn read_memory_cap(&self) {
        let before = self.limits();
        // A cap that cannot be read now has not been lifted.
        let fitted = memory_cap::read().map_or(before, |cap| self.configured_limits.fitted_to(cap));
        *lock(&self.limits) = (fitted, Instant::now());
        if fitted != before {
            tracing::info!(limits = ?fitted, "the limits follow the daemon's memory cap");
        }
    }

    pub fn with_entry<T>(&self, id: &AppId, access: impl FnOnce(&mut Entry) -> T) -> Result<T, NodeError> {
        self.state()
            .apps
            .get_mut(id)
            .map(access)
            .ok_or_else(|| NodeError::NoSuchApp(id.clone()))
    }

    pub fn notify(&self, event: NodeEvent) {
        // It fails only if nobody listens.
        let _ = self.events.send(event);
    }

    pub fn mark_dirty(&self, id: &AppId) {
        if let Some(entry) = self.state().apps.get_mut(id) {
            entry.is_dirty = true;
        }
        self.repair.notify_one();
    }
}
