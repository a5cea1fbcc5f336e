//! Routes for draining the node.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use utoipa_axum::routes;
use yarn_sysfs_base::task::to_completion;
use yarn_sysfs_client::wire::drain::{DrainReport, DrainRequest};

use super::{ApiError, Body, Identified, Routes};
use crate::daemon::Daemon;

type Shared = State<Arc<Daemon>>;
type Reply<T> = Result<Json<T>, ApiError>;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_drain, start_drain, end_drain))
}

/// Whether the node drains, and what is left
#[utoipa::path(get, path = "/v1/drain", responses((status = OK, body = DrainReport)))]
async fn get_drain(State(daemon): Shared, Identified(caller): Identified) -> Json<DrainReport> {
    Json(daemon.drainer.report(caller).await)
}

/// Refuse new containers
#[utoipa::path(post, path = "/v1/drain", request_body = DrainRequest, responses((status = OK, body = DrainReport)))]
async fn start_drain(
    State(daemon): Shared,
    Identified(caller): Identified,
    Body(request): Body<DrainRequest>,
) -> Reply<DrainReport> {
    Ok(Json(
        to_completion(async move { daemon.drainer.drain(caller, request).await }).await?,
    ))
}

/// Take containers again
#[utoipa::path(delete, path = "/v1/drain", responses((status = OK, body = DrainReport)))]
async fn end_drain(State(daemon): Shared, Identified(caller): Identified) -> Reply<DrainReport> {
    Ok(Json(
        to_completion(async move { daemon.drainer.undrain(caller).await }).await?,
    ))
}
