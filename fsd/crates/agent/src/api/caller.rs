//! Tells a route who is calling.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use yarn_sysfs_client::wire::codes;
use yarn_sysfs_cluster::members::Requester;
use yarn_sysfs_node::Caller;

use super::ApiError;

/// The caller, as the listener that took the connection has identified them.
pub struct Identified(pub Caller);

impl<S: Sync> FromRequestParts<S> for Identified {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let unknown = || {
            ApiError::new(
                StatusCode::UNAUTHORIZED,
                codes::UNAUTHENTICATED,
                "the caller is not known",
            )
        };
        parts.extensions.get().copied().map(Self).ok_or_else(unknown)
    }
}

/// The caller, and on the containers' socket the view that it has.
pub struct Asking(pub Requester);

impl<S: Sync> FromRequestParts<S> for Asking {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let Identified(caller) = Identified::from_request_parts(parts, state).await?;
        Ok(Self(Requester {
            caller,
            view: parts.extensions.get().cloned(),
        }))
    }
}
