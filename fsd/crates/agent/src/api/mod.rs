//! The HTTP API. Each area adds its routes here, and the OpenAPI document is made from them.

mod addresses;
mod apps;
mod aux_services;
mod caller;
mod checks;
mod containers;
mod documents;
mod drain;
mod error;
mod extract;
mod fairness;
mod hangup;
mod health;
mod inside;
mod listing;
mod members;
mod metrics;

mod route_table;
mod server;
mod status;
mod tcp;

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::http::{Method, StatusCode, Uri};
use axum::routing::get;
use axum::{Json, Router, middleware};
use caller::Identified;
pub use error::ApiError;
pub use extract::{Body, Path, Query, read_body};
pub use inside::{listen as listen_inside, server as inside_server};
use route_table::Routes;
pub use server::Server;
pub use tcp::accept_tcp;
use utoipa::openapi::{ContentBuilder, Info, OpenApi, Ref, RefOr, ResponseBuilder, Responses};
use utoipa_axum::routes;
use yarn_sysfs_client::wire::{ErrorBody, Handshake, codes};

use crate::daemon::Daemon;

/// A route names its API version in its path, so versions are served side by side.
fn routes() -> Routes {
    Routes::new()
        .routes(routes!(handshake))
        .routes(routes!(get_openapi))
        .merge(status::routes())
        .merge(apps::routes())
        .merge(documents::routes())
        .merge(addresses::routes())
        .merge(members::routes())
        .merge(containers::routes())
        .merge(aux_services::routes())
        .merge(drain::routes())
        .merge(health::routes())
        .merge(metrics::routes())
        .merge(checks::routes())
}

pub fn router(daemon: Arc<Daemon>) -> Router {
    Router::from(routes())
        .fallback(|method, uri| unsupported(StatusCode::NOT_FOUND, method, uri))
        .method_not_allowed_fallback(|method, uri| unsupported(StatusCode::METHOD_NOT_ALLOWED, method, uri))
        .layer(middleware::from_fn_with_state(
            Arc::default(),
            fairness::share_out,
        ))
        .with_state(daemon)
}

/// What the built-in `prometheus` service serves, to anybody.
pub fn monitoring_router(daemon: Arc<Daemon>) -> Router {
    Router::new()
        .route("/metrics", get(metrics::scrape))
        .route("/health", get(health::get_health))
        .route("/ready", get(health::get_readiness))
        .with_state(daemon)
}

async fn unsupported(status: StatusCode, method: Method, uri: Uri) -> ApiError {
    let message = format!(
        "release {} does not support {method} {}",
        crate::release(),
        uri.path()
    );
    ApiError::new(status, codes::UNSUPPORTED_OPERATION, message)
}

/// The release, API versions and operations of this server
#[utoipa::path(get, path = "/handshake", responses((status = OK, body = Handshake)))]
async fn handshake() -> Json<Handshake> {
    let paths = openapi().paths.paths;
    let is_version = |prefix: &&str| {
        prefix
            .strip_prefix('v')
            .is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let versions: BTreeSet<_> = paths
        .keys()
        .filter_map(|path| path.split('/').nth(1))
        .filter(is_version)
        .collect();
    let operations = paths
        .values()
        .flat_map(|item| [&item.get, &item.put, &item.post, &item.delete])
        .flatten();
    Json(Handshake {
        release: crate::release().into(),
        api_versions: versions.into_iter().map(str::to_owned).collect(),
        operations: operations
            .filter_map(|operation| operation.operation_id.clone())
            .collect(),
        state_format: yarn_sysfs_store::FORMAT.to_string(),
    })
}

/// This document
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = OK, body = Object)))]
async fn get_openapi() -> Json<OpenApi> {
    Json(openapi())
}

pub fn openapi() -> OpenApi {
    let mut document = routes().into_openapi();
    document.info = Info::new("yarn-sysfs", env!("CARGO_PKG_VERSION"));
    let schema = <ErrorBody as utoipa::PartialSchema>::schema();
    document
        .components
        .get_or_insert_default()
        .schemas
        .insert("ErrorBody".into(), schema);
    let body = ContentBuilder::new()
        .schema(Some(Ref::from_schema_name("ErrorBody")))
        .build();
    let refusal = ResponseBuilder::new()
        .description("A refusal")
        .content("application/json", body)
        .build();
    for item in document.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.put, &mut item.post, &mut item.delete]
            .into_iter()
            .flatten()
        {
            describe_responses(&mut operation.responses);
            operation
                .responses
                .responses
                .insert("default".into(), refusal.clone().into());
        }
    }
    document
}

/// OpenAPI requires a description of each response. One that a route leaves out is its status's name.
fn describe_responses(responses: &mut Responses) {
    for (status, response) in &mut responses.responses {
        if let RefOr::T(response) = response
            && response.description.is_empty()
        {
            let name = status
                .parse::<StatusCode>()
                .ok()
                .and_then(|status| status.canonical_reason());
            response.description = name.unwrap_or(status).into();
        }
    }
}
