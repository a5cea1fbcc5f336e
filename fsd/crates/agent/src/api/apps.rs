//! Routes for applications.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use utoipa_axum::routes;
use yarn_sysfs_client::AppId;
use yarn_sysfs_client::wire::{AppInfo, AppList};
use yarn_sysfs_node::{App, Caller, NodeError, Owner, origin};

use super::{ApiError, Identified, Path, Query, Routes, listing};
use crate::daemon::Daemon;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_apps))
        .routes(routes!(get_app, add_app, remove_app))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct OwnerQuery {
    /// The account or uid that owns the application. Default: the caller.
    pub user: Option<String>,
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct LifetimeQuery {
    /// Whether a new application is removed with its last container, or by a daemon that starts and finds none.
    temporary: Option<bool>,
}

fn describe(daemon: &Daemon, app: App) -> AppInfo {
    let App {
        id,
        owner: Owner { user, uid },
        origin,
        document_bytes,
        addresses,
        ..
    } = app;
    let path = daemon.dirs.view(&id).to_string_lossy().into_owned();
    AppInfo {
        id,
        user,
        uid,
        origin,
        path,
        document_bytes,
        addresses,
    }
}

pub(super) fn visible(daemon: &Daemon, caller: Caller) -> Vec<AppInfo> {
    daemon
        .node
        .apps_visible_to(caller)
        .into_iter()
        .map(|app| describe(daemon, app))
        .collect()
}

pub(super) fn owned(daemon: &Daemon, caller: Caller, id: &AppId) -> Result<App, NodeError> {
    let app = daemon
        .node
        .app(id)
        .ok_or_else(|| NodeError::NoSuchApp(id.clone()))?;
    if caller.may_act_as(app.owner.uid) {
        Ok(app)
    } else {
        Err(NodeError::NotOwner(app.id))
    }
}

/// The application's owner, or the one to add it for.
pub(super) async fn intended_owner(
    daemon: &Daemon,
    caller: Caller,
    id: &AppId,
    user: Option<&str>,
) -> Result<Owner, ApiError> {
    match owned(daemon, caller, id) {
        Err(NodeError::NoSuchApp(_)) => Ok(caller.owner(user).await?),
        // An admin's request decides the owner, even if a user added this YARN id first.
        Ok(app) if app.is_unverified && caller.is_admin => Ok(caller.owner(user).await?),
        Ok(app)
            if user.is_some_and(|user| user != app.owner.user)
                && caller.owner(user).await?.uid != app.owner.uid =>
        {
            Err(NodeError::OtherOwner(app.id, app.owner.user).into())
        }
        found => Ok(found?.owner),
    }
}

/// The applications that the caller may see
#[utoipa::path(get, path = "/v1/apps", responses((status = OK, body = AppList)))]
async fn list_apps(State(daemon): State<Arc<Daemon>>, Identified(caller): Identified) -> Response {
    listing::reply(&daemon, caller, move |daemon| AppList {
        apps: visible(daemon, caller),
    })
    .await
}

/// One application
#[utoipa::path(get, path = "/v1/apps/{app}", params(("app" = String, Path)), responses((status = OK, body = AppInfo)))]
async fn get_app(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
    Path(id): Path<AppId>,
) -> Result<Json<AppInfo>, ApiError> {
    Ok(Json(describe(&daemon, owned(&daemon, caller, &id)?)))
}

/// Add an empty view, unless it exists
#[utoipa::path(put, path = "/v1/apps/{app}", params(("app" = String, Path), OwnerQuery, LifetimeQuery), responses((status = OK, body = AppInfo)))]
async fn add_app(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
    Path(id): Path<AppId>,
    Query(query): Query<OwnerQuery>,
    Query(lifetime): Query<LifetimeQuery>,
) -> Result<Json<AppInfo>, ApiError> {
    let origin = if lifetime.temporary == Some(true) {
        origin::TEMPORARY
    } else {
        origin::API
    };
    let owner = intended_owner(&daemon, caller, &id, query.user.as_deref()).await?;
    let app = daemon.node.add_app(caller.writer(), &id, owner, origin).await?;
    Ok(Json(describe(&daemon, app)))
}

/// Remove an application, with its view and its stored state
#[utoipa::path(delete, path = "/v1/apps/{app}", params(("app" = String, Path)), responses((status = NO_CONTENT)))]
async fn remove_app(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
    Path(id): Path<AppId>,
) -> Result<StatusCode, ApiError> {
    let removed = daemon.node.remove_app(caller.writer(), &id).await?;
    if !removed {
        return Err(NodeError::NoSuchApp(id).into());
    }
    daemon.containers.strand(&id).await;
    Ok(StatusCode::NO_CONTENT)
}
