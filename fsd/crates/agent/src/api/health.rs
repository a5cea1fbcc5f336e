//! Routes for probes: whether the daemon works, and whether the node takes containers.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;
use yarn_sysfs_client::wire::health::Health;
use yarn_sysfs_client::wire::{ErrorBody, codes};
use yarn_sysfs_executor::mount_table;

use super::Routes;
use crate::daemon::Daemon;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_health))
        .routes(routes!(get_readiness))
}

/// Whether the daemon answers, and its tree is mounted
#[utoipa::path(get, path = "/v1/health", responses((status = OK, body = Health)))]
pub async fn get_health(State(daemon): State<Arc<Daemon>>) -> Response {
    if let Some(why) = mount_fault(&daemon) {
        return unavailable(codes::UNAVAILABLE, why);
    }
    Json(Health {
        release: crate::release().into(),
        follows_yarn: daemon.yarn.is_attached(),
    })
    .into_response()
}

pub(super) fn mount_fault(daemon: &Daemon) -> Option<String> {
    let mount = daemon.dirs.mount();
    match mount_table::cached_status(rustix::fs::CWD, &mount) {
        Ok(found) if (found.stx_dev_major, found.stx_dev_minor) == daemon.tree_device => None,
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Some(format!(
            "cannot find out whether {} is mounted: {error}",
            mount.display()
        )),
        _ => Some(format!(
            "{} has been unmounted; stop the daemon and start it again",
            mount.display()
        )),
    }
}

/// Whether the daemon is healthy, and the node takes new containers
#[utoipa::path(get, path = "/v1/ready", responses((status = OK, body = Health)))]
pub async fn get_readiness(State(daemon): State<Arc<Daemon>>) -> Response {
    daemon.store.inspect().await;
    if let Some(trouble) = daemon.store.trouble() {
        return unavailable(codes::STORAGE_FAILED, trouble.to_string());
    }
    if daemon.node.drain().is_some() {
        return unavailable(codes::DRAINING, "the node is draining".into());
    }
    if !daemon
        .processes
        .borrow()
        .iter()
        .any(|process| process.role == "server")
    {
        return unavailable(
            codes::UNAVAILABLE,
            "the filesystem server is being replaced".into(),
        );
    }
    get_health(State(daemon)).await
}

/// Not an `ApiError`, which would log each probe.
fn unavailable(code: &str, message: String) -> Response {
    let body = ErrorBody {
        code: code.into(),
        message,
        release: crate::release().into(),
    };
    (StatusCode::SERVICE_UNAVAILABLE, Json(body)).into_response()
}
