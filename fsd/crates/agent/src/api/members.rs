//! Routes by which a process joins its application.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use utoipa_axum::routes;

use yarn_sysfs_client::wire::members::{Join, Readiness};
use yarn_sysfs_client::{AppId, Member};

use super::caller::Asking;
use super::hangup::Hangup;
use super::{ApiError, Body, Path, Routes};
use crate::daemon::Daemon;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(join))
        .routes(routes!(set_ready))
        .routes(routes!(leave))
}

/// Make a process a member until it ends
#[utoipa::path(
    post, path = "/v1/apps/{app}/members", params(("app" = String, Path)),
    request_body = Join, responses((status = OK, body = Member))
)]
async fn join(
    State(daemon): State<Arc<Daemon>>,
    Asking(requester): Asking,
    hangup: Hangup,
    Path(app): Path<AppId>,
    Body(wanted): Body<Join>,
) -> Result<Json<Member>, ApiError> {
    Ok(Json(
        hangup
            .cancels(daemon.members.join(&requester, &app, wanted))
            .await?,
    ))
}

/// Say whether a member on this node is ready
#[utoipa::path(
    put, path = "/v1/apps/{app}/members/{instance}/ready", params(("app" = String, Path), ("instance" = String, Path)),
    request_body = Readiness, responses((status = NO_CONTENT))
)]
async fn set_ready(
    State(daemon): State<Arc<Daemon>>,
    Asking(requester): Asking,
    Path((app, instance)): Path<(AppId, String)>,
    Body(readiness): Body<Readiness>,
) -> Result<StatusCode, ApiError> {
    daemon
        .members
        .set_ready(&requester, &app, &instance, readiness)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// End the membership of a process on this node, or drop a stopped member
#[utoipa::path(
    delete, path = "/v1/apps/{app}/members/{instance}", params(("app" = String, Path), ("instance" = String, Path)),
    responses((status = NO_CONTENT))
)]
async fn leave(
    State(daemon): State<Arc<Daemon>>,
    Asking(requester): Asking,
    Path((app, instance)): Path<(AppId, String)>,
) -> Result<StatusCode, ApiError> {
    daemon.members.leave(&requester, &app, &instance).await?;
    Ok(StatusCode::NO_CONTENT)
}
