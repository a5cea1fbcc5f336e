//! The one shape of every refusal.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use yarn_sysfs_aux::PutError;
use yarn_sysfs_client::wire::{ErrorBody, codes};
use yarn_sysfs_cluster::members::MemberError;

use yarn_sysfs_containers::ContainerError;
use yarn_sysfs_node::NodeError;
use yarn_sysfs_node::table::RefusalKind;
use yarn_sysfs_store::StoreError;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub status: StatusCode,
    /// One of [`codes`], or a documented addition.
    pub code: &'static str,
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self {
            status,
            code,
            message: message.to_string(),
        }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, codes::INVALID_REQUEST, message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, codes::FORBIDDEN, message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, codes::NOT_FOUND, message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, codes::UNAVAILABLE, message)
    }

    pub fn conflict(message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, codes::CONFLICT, message)
    }
}

impl From<NodeError> for ApiError {
    fn from(error: NodeError) -> Self {
        let (status, code) = match error {
            NodeError::NoSuchApp(_) => (StatusCode::NOT_FOUND, codes::NOT_FOUND),
            NodeError::NotOwner(_) | NodeError::AdminOnly(_) => (StatusCode::FORBIDDEN, codes::FORBIDDEN),
            NodeError::OtherOwner(..) => (StatusCode::CONFLICT, codes::CONFLICT),
            NodeError::UnknownUser(_) => (StatusCode::BAD_REQUEST, codes::INVALID_REQUEST),
            NodeError::InvalidDocument(_) => (StatusCode::BAD_REQUEST, codes::INVALID_DOCUMENT),
            NodeError::VersionMismatch(_) => (StatusCode::PRECONDITION_FAILED, codes::PRECONDITION_FAILED),
            NodeError::Limit { .. } | NodeError::Share { .. } => {
                (StatusCode::PAYLOAD_TOO_LARGE, codes::LIMIT_EXCEEDED)
            }
            NodeError::Refused(ref refusal) => status_of(refusal.kind),
            NodeError::Store(_) | NodeError::NotDurable(_) => {
                (StatusCode::INSUFFICIENT_STORAGE, codes::STORAGE_FAILED)
            }
            NodeError::Blocked(_)
            | NodeError::Stalled(..)
            | NodeError::Busy(_)
            | NodeError::Announce(_)
            | NodeError::Lookup(_) => (StatusCode::SERVICE_UNAVAILABLE, codes::UNAVAILABLE),
        };
        Self::new(status, code, error)
    }
}

fn status_of(kind: RefusalKind) -> (StatusCode, &'static str) {
    match kind {
        RefusalKind::Invalid => (StatusCode::BAD_REQUEST, codes::INVALID_REQUEST),
        RefusalKind::InvalidDocument => (StatusCode::BAD_REQUEST, codes::INVALID_DOCUMENT),
        RefusalKind::NotFound => (StatusCode::NOT_FOUND, codes::NOT_FOUND),
        RefusalKind::Taken => (StatusCode::CONFLICT, codes::CONFLICT),
        RefusalKind::StaleAddress => (StatusCode::CONFLICT, codes::STALE_ADDRESS),
        RefusalKind::Limit => (StatusCode::PAYLOAD_TOO_LARGE, codes::LIMIT_EXCEEDED),
        RefusalKind::Precondition => (StatusCode::PRECONDITION_FAILED, codes::PRECONDITION_FAILED),
        RefusalKind::Storage => (StatusCode::INSUFFICIENT_STORAGE, codes::STORAGE_FAILED),
        RefusalKind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, codes::UNAVAILABLE),
    }
}

impl From<ContainerError> for ApiError {
    fn from(error: ContainerError) -> Self {
        let (status, code) = match error {
            ContainerError::Node(error) => return error.into(),
            ContainerError::NoSuchContainer(_) => (StatusCode::NOT_FOUND, codes::NOT_FOUND),
            ContainerError::Invalid(_) => (StatusCode::BAD_REQUEST, codes::INVALID_REQUEST),
            ContainerError::Forbidden(_) => (StatusCode::FORBIDDEN, codes::FORBIDDEN),
            ContainerError::Conflict(_) => (StatusCode::CONFLICT, codes::CONFLICT),
            ContainerError::TooMany { .. } => (StatusCode::PAYLOAD_TOO_LARGE, codes::LIMIT_EXCEEDED),
            ContainerError::Draining => (StatusCode::CONFLICT, codes::DRAINING),
            ContainerError::Unenforceable(_) => (StatusCode::UNPROCESSABLE_ENTITY, codes::UNENFORCEABLE),
            ContainerError::Failed(_) => (StatusCode::INTERNAL_SERVER_ERROR, codes::INTERNAL),
        };
        Self::new(status, code, error)
    }
}

impl From<MemberError> for ApiError {
    fn from(error: MemberError) -> Self {
        match error {
            MemberError::Invalid(_) => Self::invalid(error),
            MemberError::Forbidden(_) => Self::forbidden(error),
            MemberError::NotFound(_) => Self::not_found(error),
            MemberError::TooMany(_) => Self::new(StatusCode::PAYLOAD_TOO_LARGE, codes::LIMIT_EXCEEDED, error),
            MemberError::OddReply | MemberError::Inspect(..) | MemberError::NoPort(_) => {
                Self::unavailable(error)
            }
            MemberError::Node(error) => error.into(),
        }
    }
}

impl From<PutError> for ApiError {
    fn from(error: PutError) -> Self {
        match error {
            PutError::Refused(_) | PutError::Partial(_) => Self::invalid(error),
            PutError::NotStored(error) => error.into(),
        }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        NodeError::from(error).into()
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            codes::INTERNAL,
            format!("{error:#}"),
        )
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        if self.status.is_server_error() {
            tracing::warn!(code = self.code, error = ?self.message, "a request failed");
        }
        let body = ErrorBody {
            code: self.code.into(),
            message: self.message,
            release: crate::release().into(),
        };
        (self.status, Json(body)).into_response()
    }
}
