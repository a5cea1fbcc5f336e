//! Routes for an application's addresses.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;

use yarn_sysfs_client::wire::members::AddressOptions;
use yarn_sysfs_client::wire::{AddressList, SetAddress};
use yarn_sysfs_client::{Address, AddressName, AppId, Endpoint};
use yarn_sysfs_node::{Owner, origin};

use super::caller::Asking;
use super::hangup::Hangup;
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
    hangup: Hangup,
    Path((app_id, name)): Path<(AppId, AddressName)>,
    Query(options): Query<AddressOptions>,
    Body(wanted): Body<SetAddress>,
) -> Result<Json<Address>, ApiError> {
    let caller = requester.caller;
    Endpoint::new(&wanted.host, wanted.port).map_err(ApiError::invalid)?;
    if daemon.node.sharing(&app_id).is_none() {
        let owner = Owner::of_uid(caller.uid).await;
        daemon
            .node
            .add_app(caller.writer(), &app_id, owner, origin::API)
            .await?;
    }
    let set = daemon
        .members
        .set_address(&requester, &app_id, name, wanted, options);
    Ok(Json(hangup.cancels(set).await?))
}

/// Remove an address
#[utoipa::path(
    delete, path = "/v1/apps/{app}/addresses/{name}", params(("app" = String, Path), ("name" = String, Path)),
    responses((status = NO_CONTENT))
)]
async fn remove_address(
    State(daemon): State<Arc<Daemon>>,
    Asking(requester): Asking,
    hangup: Hangup,
    Path((app, name)): Path<(AppId, AddressName)>,
) -> Result<StatusCode, ApiError> {
    hangup
        .cancels(daemon.members.remove_address(&requester, &app, name))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
