//! The route by which `doctor` has the daemon check its own set-up.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use utoipa_axum::routes;
use yarn_sysfs_client::wire::health::CheckList;

use super::{ApiError, Identified, Routes};
use crate::daemon::Daemon;
use crate::doctor::examine_setup;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(run_checks))
}

/// Check FUSE, the executor, cgroups, YARN and HDFS, as the daemon sees them
#[utoipa::path(get, path = "/v1/checks", responses((status = OK, body = CheckList)))]
async fn run_checks(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
) -> Result<Json<CheckList>, ApiError> {
    caller.require_admin("have the daemon check its set-up")?;
    Ok(Json(CheckList {
        checks: examine_setup(&daemon.config, true).await,
    }))
}
