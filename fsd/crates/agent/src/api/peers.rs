//! The routes by which other daemons follow this one.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use bytes::Bytes;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;
use yarn_sysfs_client::ApplicationId;
use yarn_sysfs_cluster::replication::protocol::{Announcement, News, NewsRequest, Report, ReportReply};
use yarn_sysfs_cluster::replication::{AcceptError, Leader, LeaderError};
use yarn_sysfs_node::Caller;

use super::{ApiError, Body, Identified, Path, Query, Routes};
use crate::daemon::Daemon;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(peer_news))
        .routes(routes!(peer_document))
        .routes(routes!(peer_announce))
        .routes(routes!(peer_report))
}

fn admit(daemon: &Daemon, caller: Caller) -> Result<&Leader, ApiError> {
    caller.require_admin("follow this node")?;
    let leader = daemon.cluster.leader();
    leader.ok_or_else(|| ApiError::conflict("this daemon runs without --hadoop-conf or --listen"))
}

fn json(body: Bytes) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], body)
}

impl From<LeaderError> for ApiError {
    fn from(error: LeaderError) -> Self {
        match error {
            LeaderError::NoDocument(_) => Self::not_found(error),
            LeaderError::TooManyWatches | LeaderError::RepliesUnread => Self::unavailable(error),
            LeaderError::Node(error) => error.into(),
        }
    }
}

/// Wait for a change to the master, addresses or document of any of some applications
#[utoipa::path(post, path = "/v1/peer/news", request_body = NewsRequest, responses((status = OK, body = News)))]
async fn peer_news(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
    Body(request): Body<NewsRequest>,
) -> Result<impl IntoResponse, ApiError> {
    let leader = admit(&daemon, caller)?;
    Ok(json(leader.news(&request, daemon.handover.begun()).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct WantedVersion {
    /// Of a recent version. Without it, or if that has been forgotten, the reply is the present one.
    digest: Option<String>,
}

/// A YARN application's document, byte for byte
#[utoipa::path(
    get, path = "/v1/peer/apps/{app}/document", params(("app" = String, Path), WantedVersion),
    responses((status = OK, body = Object))
)]
async fn peer_document(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
    Path(id): Path<ApplicationId>,
    Query(wanted): Query<WantedVersion>,
) -> Result<impl IntoResponse, ApiError> {
    Ok(json(
        admit(&daemon, caller)?
            .document(id, wanted.digest.as_deref())
            .await?,
    ))
}

/// Tell this node where an application's new master is
#[utoipa::path(post, path = "/v1/peer/masters", request_body = Announcement, responses((status = NO_CONTENT)))]
async fn peer_announce(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
    Body(announcement): Body<Announcement>,
) -> Result<StatusCode, ApiError> {
    admit(&daemon, caller)?.learn_master(announcement);
    Ok(StatusCode::NO_CONTENT)
}

/// Tell the master's node what another node's processes have registered
#[utoipa::path(
    post, path = "/v1/peer/apps/{app}/reports", params(("app" = String, Path)),
    request_body = Report, responses((status = OK, body = ReportReply))
)]
async fn peer_report(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
    Path(id): Path<ApplicationId>,
    Body(report): Body<Report>,
) -> Result<Json<ReportReply>, ApiError> {
    match admit(&daemon, caller)?.accept_report(id, report).await {
        Ok(reply) => Ok(Json(reply)),
        Err(AcceptError::Node(error)) => Err(error.into()),
        Err(error) => Err(ApiError::unavailable(error)),
    }
}
