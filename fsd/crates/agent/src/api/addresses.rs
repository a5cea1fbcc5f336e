//! Routes for an application's addresses.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;
use yarn_sysfs_base::task::to_completion;
use yarn_sysfs_client::wire::members::AddressOptions;
use yarn_sysfs_client::wire::{AddressList, SetAddress};
use yarn_sysfs_client::{Address, AddressName, AppId, Endpoint};
use yarn_sysfs_node::{Owner, origin};

use super::caller::Asking;
use super::{ApiError, Body, Identified, Path, Query, Routes, apps};
use crate::daemon::Daemon;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_addresses))
        .routes(routes!(set_address, remove_address))
}

/// An application's addresses
#[utoipa::path(get, path = "/v1/apps/{app}/addresses", params(("app" = String, Path)), responses((status = OK, body = AddressList)))]
async fn list_addresses(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
    Path(id): Path<AppId>,
) -> Result<Json<AddressList>, ApiError> {
    Ok(Json(AddressList {
        addresses: apps::owned(&daemon, caller, &id)?.addresses,
    }))
}

/// Register an address, adding the application if need be
///
/// The higher attempt wins, then the later timestamp. A stale one gets `stale_address`.
#[utoipa::path(
    put, path = "/v1/apps/{app}/addresses/{name}", params(("app" = String, Path), ("name" = String, Path), AddressOptions),
    request_body = SetAddress, responses((status = OK, body = Address))
)]
async fn set_address(
    State(daemon): State<Arc<Daemon>>,
    Asking(requester): Asking,
    Path((app_id, name)): Path<(AppId, AddressName)>,
    Query(options): Query<AddressOptions>,
    Body(wanted): Body<SetAddress>,
) -> Result<Json<Address>, ApiError> {
    let caller = requester.caller;
    let Endpoint { host, port } = Endpoint::new(&wanted.host, wanted.port).map_err(ApiError::invalid)?;
    let app = match daemon.node.app(&app_id) {
        Some(app) if !app.is_unverified => app,
        _ => {
            daemon
                .node
                .add_app(
                    caller.writer(),
                    &app_id,
                    Owner::of_uid(caller.uid).await,
                    origin::API,
                )
                .await?
        }
    };
    let current = app.addresses.iter().find(|address| address.name == name);
    let attempt_id = wanted
        .attempt_id
        .or(current.map(|current| current.attempt_id))
        .unwrap_or_default();
    // Without a timestamp the caller means "now", even if the clock has been set back.
    let after_current = current
        .filter(|current| current.attempt_id == attempt_id)
        .map_or(0, |current| current.timestamp.saturating_add(1));
    let timestamp = wanted
        .timestamp
        .unwrap_or_else(|| yarn_sysfs_base::time::now_ms().max(after_current));
    let address = Address {
        name,
        app_id,
        attempt_id,
        host,
        port,
        timestamp,
    };
    let new = address.clone();
    to_completion(async move { daemon.members.set_address(&requester, new, options).await }).await?;
    Ok(Json(address))
}

/// Remove an address
#[utoipa::path(
    delete, path = "/v1/apps/{app}/addresses/{name}", params(("app" = String, Path), ("name" = String, Path)),
    responses((status = NO_CONTENT))
)]
async fn remove_address(
    State(daemon): State<Arc<Daemon>>,
    Asking(requester): Asking,
    Path((app, name)): Path<(AppId, AddressName)>,
) -> Result<StatusCode, ApiError> {
    to_completion(async move { daemon.members.remove_address(&requester, &app, name).await }).await?;
    Ok(StatusCode::NO_CONTENT)
}
