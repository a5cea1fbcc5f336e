//! Routes for containers.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use utoipa_axum::routes;
use yarn_sysfs_base::task::to_completion;
use yarn_sysfs_client::wire::containers::{
    ContainerInfo, ContainerList, ExitReport, Limits, NewContainer, OwnHosts, SignalContainer, Started,
    StopContainer,
};

use super::{ApiError, Body, Identified, Path, Routes, listing};
use crate::daemon::Daemon;

type Shared = State<Arc<Daemon>>;
type Reply<T> = Result<Json<T>, ApiError>;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_containers, start_container))
        .routes(routes!(get_container))
        .routes(routes!(update_limits))
        .routes(routes!(set_own_hosts))
        .routes(routes!(stop_container))
        .routes(routes!(announce_stop))
        .routes(routes!(signal_container))
        .routes(routes!(report_exit, wait_for_container))
}

/// The running and recently exited containers that the caller may see
#[utoipa::path(get, path = "/v1/containers", responses((status = OK, body = ContainerList)))]
async fn list_containers(State(daemon): Shared, Identified(caller): Identified) -> Response {
    let list = move |daemon: &Daemon| ContainerList {
        containers: daemon.containers.visible_to(caller),
    };
    listing::reply(&daemon, caller, list).await
}

/// Make a process a container
#[utoipa::path(post, path = "/v1/containers", request_body = NewContainer, responses((status = OK, body = Started)))]
async fn start_container(
    State(daemon): Shared,
    Identified(caller): Identified,
    Body(request): Body<NewContainer>,
) -> Reply<Started> {
    Ok(Json(
        to_completion(async move { daemon.containers.admit(caller, request).await }).await?,
    ))
}

/// One container, with its usage and its unready members
#[utoipa::path(get, path = "/v1/containers/{id}", params(("id" = String, Path)), responses((status = OK, body = ContainerInfo)))]
async fn get_container(
    State(daemon): Shared,
    Identified(caller): Identified,
    Path(id): Path<String>,
) -> Reply<ContainerInfo> {
    let mut info = daemon.containers.get_as(caller, &id).await?;
    info.unready_members = daemon.members.unready(&caller);
    let app = info.app.as_ref().map(|app| app.as_str());
    info.unready_members
        .retain(|member| member.container.as_ref() == Some(&id) && Some(&*member.app) == app);
    Ok(Json(info))
}

/// Change the limits that the body names
#[utoipa::path(
    put, path = "/v1/containers/{id}/limits", params(("id" = String, Path)),
    request_body = Limits, responses((status = OK, body = ContainerInfo))
)]
async fn update_limits(
    State(daemon): Shared,
    Identified(caller): Identified,
    Path(id): Path<String>,
    Body(change): Body<Limits>,
) -> Reply<ContainerInfo> {
    Ok(Json(
        to_completion(async move { daemon.containers.update_as(caller, &id, change).await }).await?,
    ))
}

/// Give the container an `etc-hosts` of its own: this text, and then the members
#[utoipa::path(
    put, path = "/v1/containers/{id}/hosts", params(("id" = String, Path)),
    request_body = OwnHosts, responses((status = NO_CONTENT))
)]
async fn set_own_hosts(
    State(daemon): Shared,
    Identified(caller): Identified,
    Path(id): Path<String>,
    Body(hosts): Body<OwnHosts>,
) -> Result<StatusCode, ApiError> {
    to_completion(async move { daemon.containers.set_hosts_as(caller, &id, hosts.text).await }).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Send TERM, then KILL, and wait until the container has gone
#[utoipa::path(
    post, path = "/v1/containers/{id}/stop", params(("id" = String, Path)),
    request_body = StopContainer, responses((status = OK, body = ContainerInfo))
)]
async fn stop_container(
    State(daemon): Shared,
    Identified(caller): Identified,
    Path(id): Path<String>,
    Body(request): Body<StopContainer>,
) -> Reply<ContainerInfo> {
    let grace = request.grace_seconds.map(Duration::from_secs);
    Ok(Json(
        to_completion(async move { daemon.containers.stop_as(caller, &id, grace).await }).await?,
    ))
}

/// Make the container's members unready, before sending it TERM in another way
#[utoipa::path(put, path = "/v1/containers/{id}/stopping", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn announce_stop(
    State(daemon): Shared,
    Identified(caller): Identified,
    Path(id): Path<String>,
) -> Result<StatusCode, ApiError> {
    to_completion(async move { daemon.containers.announce_stop_as(caller, &id).await }).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Signal the first process
#[utoipa::path(
    post, path = "/v1/containers/{id}/signal", params(("id" = String, Path)),
    request_body = SignalContainer, responses((status = OK, body = ContainerInfo))
)]
async fn signal_container(
    State(daemon): Shared,
    Identified(caller): Identified,
    Path(id): Path<String>,
    Body(request): Body<SignalContainer>,
) -> Reply<ContainerInfo> {
    Ok(Json(
        daemon.containers.signal_as(caller, &id, request.signal).await?,
    ))
}

/// Report how the first process ended, and wait for the clean-up
#[utoipa::path(
    put, path = "/v1/containers/{id}/exit", params(("id" = String, Path)),
    request_body = ExitReport, responses((status = OK, body = ContainerInfo))
)]
async fn report_exit(
    State(daemon): Shared,
    Identified(caller): Identified,
    Path(id): Path<String>,
    Body(report): Body<ExitReport>,
) -> Reply<ContainerInfo> {
    Ok(Json(
        to_completion(async move { daemon.containers.report_exit(caller, &id, report).await }).await?,
    ))
}

/// Wait until the container has ended
#[utoipa::path(get, path = "/v1/containers/{id}/exit", params(("id" = String, Path)), responses((status = OK, body = ContainerInfo)))]
async fn wait_for_container(
    State(daemon): Shared,
    Identified(caller): Identified,
    Path(id): Path<String>,
) -> Reply<ContainerInfo> {
    daemon.containers.get_as(caller, &id).await?;
    // Answer after 20 s even if it still runs, so that the caller can tell a long wait from a dead daemon.
    let _ = tokio::time::timeout(Duration::from_secs(20), daemon.containers.wait(&id)).await;
    Ok(Json(daemon.containers.get_as(caller, &id).await?))
}
