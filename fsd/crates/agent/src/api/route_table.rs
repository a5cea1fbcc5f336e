//! The routes of one area, with their part of the OpenAPI document.

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

use crate::daemon::Daemon;

pub type Routes = OpenApiRouter<Arc<Daemon>>;
