//! The routes for auxiliary services: our own, and Hadoop's.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use utoipa_axum::routes;
use yarn_sysfs_aux::{Event, ServiceName};
use yarn_sysfs_base::task::to_completion;
use yarn_sysfs_client::wire::aux_services::AuxServicesStatus;
use yarn_sysfs_client::wire::codes;

use super::{ApiError, Body, Identified, Routes, read_body};
use crate::daemon::Daemon;

pub(crate) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_aux_services))
        .routes(routes!(relay_aux_event))
        .routes(routes!(hadoop_list_aux_services, hadoop_put_aux_services))
}

/// The auxiliary services and their manifest, as in `aux-services.json`
#[utoipa::path(get, path = "/v1/aux-services", responses((status = OK, body = AuxServicesStatus)))]
async fn list_aux_services(State(daemon): State<Arc<Daemon>>, _: Identified) -> Json<AuxServicesStatus> {
    Json(daemon.services.status())
}

#[derive(Deserialize)]
struct Relayed {
    /// Whom the service data is for.
    service: Option<ServiceName>,
    #[serde(flatten)]
    event: Event,
}

/// Pass on one of the NodeManager's events, as its relay does
///
/// The body is a line of a service's events file, with `service` beside any `data`. It is safe to repeat.
/// After `storage_failed` the services have been told, and the event is stored when the disk allows.
#[utoipa::path(put, path = "/v1/aux-services/events", request_body = Object, responses((status = OK, description = "Stored")))]
async fn relay_aux_event(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
    Body(body): Body<Value>,
) -> Result<(), ApiError> {
    caller.require_admin("send events to auxiliary services")?;
    // The parser's message could quote service data.
    let Relayed { service, event } = serde_json::from_value(body)
        .map_err(|_| ApiError::invalid("this is not an application or container event"))?;
    Ok(daemon.services.relay(event, service).await?)
}

/// The auxiliary services that are up, in Hadoop's shape
#[utoipa::path(get, path = "/ws/v1/node/auxiliaryservices", responses((status = OK, body = Object)))]
async fn hadoop_list_aux_services(State(daemon): State<Arc<Daemon>>, _: Identified) -> Json<Value> {
    Json(daemon.services.hadoop_status())
}

/// Put a manifest in force, until the manifest file next changes
///
/// The reply does not wait for the services to start.
#[utoipa::path(put, path = "/ws/v1/node/auxiliaryservices", request_body = Object, responses((status = OK, description = "Stored")))]
async fn hadoop_put_aux_services(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
    body: axum::body::Body,
) -> Result<(), ApiError> {
    caller.require_admin("change the auxiliary services")?;
    let limit = daemon.services.config().max_manifest_size;
    let too_large = || {
        let message = format!("the manifest is larger than aux_services.max_manifest_size ({limit})");
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, codes::LIMIT_EXCEEDED, message)
    };
    let manifest = read_body(body, limit.0, too_large).await?;
    // A caller that hangs up must not leave the manifest stored but not applied.
    Ok(to_completion(async move { daemon.services.put_manifest(&manifest).await }).await?)
}
