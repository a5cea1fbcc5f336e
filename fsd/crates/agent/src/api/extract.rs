//! Reads the parts of a request. Every refusal is an [`ApiError`] that names the field.

use std::time::Duration;

use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use serde::de::DeserializeOwned;
use yarn_sysfs_client::lenient::Lenient;
use yarn_sysfs_client::wire::codes;
use yarn_sysfs_client::{ByteSize, text};

use super::ApiError;

const MAX_JSON_BODY: u64 = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(15);

/// A JSON body of any content type. Unknown fields are ignored, and an empty body is `{}`.
pub struct Body<T>(pub T);

/// The parameters in the path.
pub struct Path<T>(pub T);

pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let bytes = read_body(request.into_body(), MAX_JSON_BODY, || {
            let message = format!(
                "the request body is past the limit of {}",
                ByteSize(MAX_JSON_BODY)
            );
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, codes::LIMIT_EXCEEDED, message)
        });
        let bytes = bytes.await?;
        let text = text::decode(&bytes).map_err(ApiError::invalid)?;
        let value =
            serde_json::from_str(if text.trim().is_empty() { "{}" } else { &text }).map_err(|error| {
                ApiError::invalid(format!(
                    "invalid JSON: {}",
                    text::explain_json_error(&text, &error)
                ))
            })?;
        parse(value).map(Self)
    }
}

pub fn parse<T: DeserializeOwned>(value: serde_json::Value) -> Result<T, ApiError> {
    serde_path_to_error::deserialize(Lenient(value)).map_err(ApiError::invalid)
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0))
            .map_err(|rejection| ApiError::invalid(rejection.body_text()))
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query
            .map(|query| Self(query.0))
            .map_err(|rejection| ApiError::invalid(rejection.body_text()))
    }
}

/// Reads a whole body. One that declares more than `limit` bytes is refused unread.
pub async fn read_body(
    mut body: axum::body::Body,
    limit: u64,
    too_large: impl FnOnce() -> ApiError,
) -> Result<Bytes, ApiError> {
    let declared = body.size_hint().lower();
    if declared > limit {
        return Err(too_large());
    }
    let read = async {
        let mut bytes = Vec::with_capacity(declared as usize);
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|error| ApiError::invalid(format!("the request body was cut off: {error}")))?;
            let data = frame.into_data().unwrap_or_default();
            if (bytes.len() + data.len()) as u64 > limit {
                return Err(too_large());
            }
            bytes.extend_from_slice(&data);
        }
        Ok(bytes.into())
    };
    let stalled = ApiError::new(
        StatusCode::REQUEST_TIMEOUT,
        codes::INVALID_REQUEST,
        "the request body did not arrive",
    );
    tokio::time::timeout(BODY_TIMEOUT, read)
        .await
        .unwrap_or(Err(stalled))
}
