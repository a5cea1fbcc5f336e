//! Tells listeners and requests that the agent is about to make way for its successor.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

const FINISH_TIMEOUT: Duration = Duration::from_secs(3);

/// Cheap to clone.
#[derive(Clone, Default)]
pub struct Handover(Arc<watch::Sender<bool>>);

impl Handover {
    pub async fn begun(&self) {
        self.subscribe().wait_for(|begun| *begun).await.ok();
    }

    /// [`Handover::finish`] waits until every such receiver is dropped.
    pub fn subscribe(&self) -> watch::Receiver<bool> {
        self.0.subscribe()
    }

    /// Stops the listeners, whose backlog goes to the successor, and lets the requests in progress finish.
    pub async fn finish(&self) {
        self.0.send_replace(true);
        tokio::time::timeout(FINISH_TIMEOUT, self.0.closed()).await.ok();
    }
}
