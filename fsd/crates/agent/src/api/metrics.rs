//! The route for Prometheus.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_node::Caller;

use super::status::status_for;
use super::{ApiError, Identified, Routes};
use crate::daemon::Daemon;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_metrics))
}

/// The metrics, in OpenMetrics text format
#[utoipa::path(get, path = "/v1/metrics", responses((status = OK, body = String, content_type = "application/openmetrics-text")))]
async fn get_metrics(
    daemon: State<Arc<Daemon>>,
    Identified(caller): Identified,
) -> Result<Response, ApiError> {
    caller.require_admin("read the metrics, which name every container")?;
    Ok(scrape(daemon).await)
}

pub async fn scrape(State(daemon): State<Arc<Daemon>>) -> Response {
    daemon.store.inspect().await;
    let render = move || {
        let status = status_for(&daemon, Caller::trusted());
        crate::metrics::render(
            status,
            daemon.node.counters(),
            &daemon.store,
            daemon.started.elapsed(),
        )
    };
    // It reads files of each container's cgroups.
    ([(CONTENT_TYPE, OPEN_METRICS)], off_thread(render).await).into_response()
}
