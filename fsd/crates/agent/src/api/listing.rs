//! Builds a reply that grows with the node, so that the runtime's thread stays free.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_node::Caller;

use crate::daemon::Daemon;

pub async fn reply<T: Serialize>(
    daemon: &Arc<Daemon>,
    caller: Caller,
    build: impl FnOnce(&Daemon) -> T + Send + 'static,
) -> Response {
    let (share, daemon) = (daemon.listings.acquire(caller.party()).await, daemon.clone());
    off_thread(move || {
        let _share = share;
        Json(build(&daemon)).into_response()
    })
    .await
}
