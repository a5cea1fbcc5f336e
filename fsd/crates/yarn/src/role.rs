//! Notices that Cloudera Manager has started the NodeManager from a new directory.

use std::sync::Arc;
use std::time::Duration;

use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_hadoop::conf::role_dir;

use crate::state::YarnState;

const INTERVAL: Duration = Duration::from_secs(5);

/// Calls `reload` for as long as there is a newer directory than the one that was read.
pub(super) async fn follow(state: Arc<YarnState>, reload: impl Fn()) {
    // The search is costly, so a NodeManager that has answered since it started needs only one.
    let mut searched_for = None;
    loop {
        tokio::time::sleep(INTERVAL).await;
        let started_at = {
            let tracker = state.tracker.borrow();
            tracker
                .node_manager_started_at
                .filter(|_| tracker.node_manager_ok)
        };
        let dir = state.conf_dir.clone();
        if started_at.is_some() && started_at == searched_for && dir.exists() {
            continue;
        }
        let newest = off_thread(move || role_dir::newest(&dir)).await;
        if newest == state.conf_dir {
            searched_for = started_at;
        } else {
            tracing::info!(dir = %newest.display(), "the NodeManager has a new directory; reloading");
            reload();
        }
    }
}
