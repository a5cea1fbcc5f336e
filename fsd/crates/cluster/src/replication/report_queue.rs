//! The reports that wait for an application's lock, so that a crowd of them costs the leader one change.

use std::collections::BTreeMap;
use std::sync::Mutex;

use tokio::sync::oneshot;
use yarn_sysfs_base::lock;
use yarn_sysfs_client::ApplicationId;
use yarn_sysfs_node::NodeError;

use super::protocol::Report;

/// The index that a join has got.
pub(super) type Outcome = Result<Option<u32>, NodeError>;

pub(super) type Waiting = (Report, oneshot::Sender<Outcome>);

#[derive(Default)]
pub(super) struct ReportQueue(Mutex<BTreeMap<ApplicationId, Vec<Waiting>>>);

impl ReportQueue {
    pub fn push(&self, id: ApplicationId, report: Report) -> oneshot::Receiver<Outcome> {
        let (sender, outcome) = oneshot::channel();
        let mut queues = lock(&self.0);
        queues.retain(|_, queue| queue.iter().any(|(_, sender)| !sender.is_closed()));
        queues.entry(id).or_default().push((report, sender));
        outcome
    }

    /// In order of arrival. A report whose follower has hung up is dropped, since it may be out of date.
    pub fn take(&self, id: ApplicationId) -> Vec<Waiting> {
        let waiting = lock(&self.0).remove(&id).unwrap_or_default();
        waiting
            .into_iter()
            .filter(|(_, sender)| !sender.is_closed())
            .collect()
    }
}
