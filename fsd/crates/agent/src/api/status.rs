//! The routes that describe the node.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use utoipa_axum::routes;
use yarn_sysfs_base::dirs;
use yarn_sysfs_client::wire::Status;
use yarn_sysfs_client::wire::summary::{NodeSummary, count_containers};
use yarn_sysfs_node::Caller;

use super::{ApiError, Identified, Routes, apps, health, listing};
use crate::config::Flags;
use crate::daemon::Daemon;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_status))
        .routes(routes!(get_summary))
        .routes(routes!(get_flags))
}

/// The node, and the applications, containers and services that the caller may see
#[utoipa::path(get, path = "/v1/status", responses((status = OK, body = Status)))]
async fn get_status(State(daemon): State<Arc<Daemon>>, Identified(caller): Identified) -> Response {
    daemon.store.inspect().await;
    listing::reply(&daemon, caller, move |daemon| status_for(daemon, caller)).await
}

/// The node in brief, with counts in place of applications and containers
#[utoipa::path(get, path = "/v1/summary", responses((status = OK, body = NodeSummary)))]
async fn get_summary(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
) -> Result<Json<NodeSummary>, ApiError> {
    caller.require_admin("read the node's summary")?;
    daemon.store.inspect().await;
    // Read the manifest before the status, so that the services' states are at least as recent as it is.
    let wanted = daemon.services.wanted();
    let mut status = without_lists(&daemon, caller);
    let fault = health::mount_fault(&daemon).or(daemon.store.trouble_line());
    status.problems.retain(|problem| Some(problem) != fault.as_ref());
    let services = status.aux_services.services.iter();
    let unapplied_edits = services.filter_map(|it| Some((it.name.clone(), it.unapplied_edit?)));
    Ok(Json(NodeSummary {
        application_count: daemon.node.app_count() as u64,
        container_count: count_containers(&daemon.containers.list()) as u64,
        fault,
        unserved: status.aux_services.unserved.clone(),
        manifest_id: wanted.manifest_id,
        wanted_versions: wanted.versions,
        stage_selectors: wanted.stage_selectors,
        unapplied_edits: unapplied_edits.collect(),
        node_manager_started_at: daemon.yarn.node_manager_started_at(),
        status,
    }))
}

/// The config file and the flags that the daemon was started with
#[utoipa::path(get, path = "/v1/flags", responses((status = OK, body = Object)))]
async fn get_flags(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
) -> Result<Json<Flags>, ApiError> {
    caller.require_admin("read the daemon's flags")?;
    let absolute = |path: &Option<PathBuf>| path.as_deref().map(dirs::absolute);
    let flags = &daemon.config.flags;
    Ok(Json(Flags {
        config: absolute(&flags.config),
        hadoop_conf: absolute(&flags.hadoop_conf),
        ..flags.clone()
    }))
}

pub fn status_for(daemon: &Daemon, caller: Caller) -> Status {
    let mut status = without_lists(daemon, caller);
    status.apps = apps::visible(daemon, caller);
    status.containers = daemon.containers.visible_to(caller);
    status.unready_members = daemon.members.unready(&caller);
    if let Some(cluster) = status.cluster.as_mut().filter(|_| !caller.is_admin) {
        let visible: BTreeSet<_> = status.apps.iter().map(|app| app.id.as_str()).collect();
        cluster.stale_apps.retain(|stale| visible.contains(&*stale.app));
    }
    status
}

fn without_lists(daemon: &Daemon, caller: Caller) -> Status {
    // They name other users' containers.
    let stuck_containers = if caller.is_admin {
        daemon.containers.problems()
    } else {
        Vec::new()
    };
    Status {
        release: crate::release().into(),
        node: daemon.node.info(),
        mount: daemon.dirs.mount().to_string_lossy().into_owned(),
        processes: daemon.processes.borrow().clone(),
        apps: Vec::new(),
        containers: Vec::new(),
        unready_members: Vec::new(),
        aux_services: daemon.services.status(),
        yarn: daemon.yarn.status(daemon.drainer.placement()),
        cluster: daemon.tables.status(),
        problems: [
            daemon.config.warnings.clone(),
            daemon.store.problems(),
            stuck_containers,
        ]
        .concat(),
    }
}
