//! What replication's tasks share.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::Instant;
use yarn_sysfs_base::quota::Semaphores;
use yarn_sysfs_client::ApplicationId;
use yarn_sysfs_node::Node;
use yarn_sysfs_yarn::feed::MasterFeed;

use super::history::History;
use super::peers::Peers;
use super::replica::Replica;
use super::report_queue::ReportQueue;
use super::stamp_store::StampStore;

pub(super) type Replicas = BTreeMap<ApplicationId, Replica>;

pub(super) struct Context {
    pub node: Node,
    pub feed: MasterFeed,
    /// Keeps an older report from undoing a join.
    pub report_locks: Semaphores<ApplicationId>,
    pub waiting_reports: ReportQueue,
    pub news_history: History,
    pub document_history: History,
    pub stamps: StampStore,
    pub peers: Arc<Peers>,
    pub replicas: watch::Sender<Replicas>,
}

impl Context {
    /// Makes the replica's present state the one that followers get.
    pub fn seal(&self, id: ApplicationId) {
        self.update(id, |replica| {
            replica.seal();
            false
        });
    }

    /// Changes a replica, if it is still here. `change` says whether there may be a new job to do.
    pub fn update(&self, id: ApplicationId, change: impl FnOnce(&mut Replica) -> bool) {
        self.replicas
            .send_if_modified(|replicas| replicas.get_mut(&id).is_some_and(change));
    }

    pub fn read<T>(&self, id: ApplicationId, read: impl FnOnce(&Replica) -> T) -> Option<T> {
        self.replicas.borrow().get(&id).map(read)
    }

    /// Drops the history of applications that have gone.
    pub fn trim_history(&self) {
        let replicas = self.replicas.borrow();
        for history in [&self.news_history, &self.document_history] {
            history.retain(|id| replicas.contains_key(&id));
        }
    }

    /// Brings one replica up to date now, without waiting for the events that would.
    pub fn refresh(&self, id: ApplicationId) {
        let (Some(location), Some(view)) = (self.feed.location(id), self.node.app(&id.into())) else {
            return;
        };
        self.update(id, |replica| {
            let has_moved = replica.set_location(location);
            replica.set_view(view.registry, view.version, Some(Instant::now())) || has_moved
        });
    }
}
