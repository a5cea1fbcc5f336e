//! Builds a reply that grows with the node, so that the runtime's thread stays free.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tokio::time::sleep;
use yarn_sysfs_base::quota::Party;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_node::Caller;

use super::fairness::THREAD_PARTS;
use crate::daemon::Daemon;

/// A list that took longer was waiting, and not working.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// A user's next list waits, so that a loop of them takes only its share of a processor.
pub async fn reply<T: Serialize>(
    daemon: &Arc<Daemon>,
    caller: Caller,
    build: impl FnOnce(&Daemon) -> T + Send + 'static,
) -> Response {
    let (share, daemon) = (daemon.listings.acquire(caller.party()).await, daemon.clone());
    let (response, mut share, cost) = off_thread(move || {
        let started = Instant::now();
        (Json(build(&daemon)).into_response(), share, started.elapsed())
    })
    .await;
    if let Party::User(_) = caller.party() {
        share.release_common();
        tokio::spawn(async move {
            sleep((cost * (THREAD_PARTS - 1)).min(LONGEST_PAUSE)).await;
            drop(share);
        });
    }
    response
}
