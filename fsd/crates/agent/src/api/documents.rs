//! Routes for an application's service document, Hadoop's own among them.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, header};
use axum::response::{AppendHeaders, IntoResponse};
use bytes::Bytes;
use utoipa_axum::routes;
use yarn_sysfs_client::AppId;
use yarn_sysfs_client::wire::Published;
use yarn_sysfs_node::{NodeError, Owner, Precondition, Publication, Publish, Version};

use super::apps::{OwnerQuery, intended_owner, owned};
use super::hangup::Hangup;
use super::{ApiError, Identified, Path, Query, Routes, read_body};
use crate::daemon::Daemon;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_document, publish))
        .routes(routes!(hadoop_publish))
}

/// The current service.json, with its version as the ETag
#[utoipa::path(get, path = "/v1/apps/{app}/service", params(("app" = String, Path)), responses((status = OK, body = Object)))]
async fn get_document(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
    Path(id): Path<AppId>,
) -> Result<impl IntoResponse, ApiError> {
    owned(&daemon, caller, &id)?;
    let document = daemon.node.document(caller.writer(), &id).await?;
    let (bytes, version) =
        document.ok_or_else(|| ApiError::not_found(format!("{id} has no document yet")))?;
    Ok((
        [(header::CONTENT_TYPE, "application/json")],
        entity_tag(Some(version)),
        bytes,
    ))
}

/// Set service.json, adding the application if need be
///
/// With `If-Match` it replaces only that version, and with `If-None-Match: *` it replaces none.
/// Otherwise the reply is `precondition_failed`.
#[utoipa::path(
    put, path = "/v1/apps/{app}/service", params(("app" = String, Path), OwnerQuery),
    request_body = Object, responses((status = OK, body = Published))
)]
async fn publish(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
    Path(id): Path<AppId>,
    Query(query): Query<OwnerQuery>,
    headers: HeaderMap,
    hangup: Hangup,
    body: Body,
) -> Result<impl IntoResponse, ApiError> {
    let precondition = precondition(&headers)?;
    let owner = Some(intended_owner(&daemon, caller, &id, query.user.as_deref()).await?);
    let body = read_document(&daemon, body).await?;
    let publish = Publish {
        writer: caller.writer(),
        body,
        precondition,
        owner,
    };
    let Publication {
        changed,
        version,
        warnings,
    } = hangup.cancels(daemon.tables.publish(&id, publish)).await?;
    let warnings = warnings.iter().map(ToString::to_string).collect();
    Ok((entity_tag(version), Json(Published { changed, warnings })))
}

/// Set service.json, as Hadoop's service ApplicationMaster does
#[utoipa::path(
    put, path = "/ws/v1/node/yarn/sysfs/{user}/{appId}", params(("user" = String, Path), ("appId" = String, Path)),
    request_body = Object, responses((status = OK))
)]
async fn hadoop_publish(
    State(daemon): State<Arc<Daemon>>,
    Identified(caller): Identified,
    Path((user, id)): Path<(String, AppId)>,
    body: Body,
) -> Result<(), ApiError> {
    let owner = match Owner::named(&user, caller.uid).await {
        Ok(owner) if !caller.may_act_as(owner.uid) => {
            return Err(ApiError::forbidden(format!("you are not {user:?}")));
        }
        Ok(owner) => owner,
        // Under Hadoop's default executor a submitter needs no account.
        Err(NodeError::UnknownUser(_)) if caller.is_admin => Owner {
            user,
            uid: caller.uid,
        },
        Err(error) => return Err(error.into()),
    };
    let body = read_document(&daemon, body).await?;
    let publish = Publish {
        writer: caller.writer(),
        body,
        precondition: Precondition::None,
        owner: Some(owner),
    };
    // This route's reply is empty, so the log is the only place for warnings.
    for warning in daemon.tables.publish(&id, publish).await?.warnings {
        tracing::warn!(app = %id, place = warning.place, "part of a document was skipped");
    }
    Ok(())
}

async fn read_document(daemon: &Daemon, body: Body) -> Result<Bytes, ApiError> {
    let limits = daemon.node.limits();
    let too_large = || {
        limits
            .exceeded("the document", limits.document_size, "document_size")
            .into()
    };
    // The limit is on UTF-8. UTF-16 takes twice the room, and two bytes for its mark.
    read_body(
        body,
        limits.document_size.0.saturating_mul(2).saturating_add(3),
        too_large,
    )
    .await
}

fn entity_tag(version: Option<Version>) -> AppendHeaders<Option<(HeaderName, String)>> {
    AppendHeaders(version.map(|Version(number)| (header::ETAG, format!("\"{number}\""))))
}

fn precondition(headers: &HeaderMap) -> Result<Precondition, ApiError> {
    let tags = |name| -> Vec<_> {
        let lists = headers.get_all(name).iter();
        lists
            .flat_map(|list| list.as_bytes().split(|byte| *byte == b','))
            .map(<[u8]>::trim_ascii)
            .collect()
    };
    // A tag that this daemon did not make matches no version.
    let version = |tag: &&[u8]| {
        str::from_utf8(tag)
            .ok()?
            .trim_matches('"')
            .parse()
            .ok()
            .map(Version)
    };
    match (&tags(header::IF_MATCH)[..], &tags(header::IF_NONE_MATCH)[..]) {
        ([], []) => Ok(Precondition::None),
        ([], [b"*"]) => Ok(Precondition::NoDocument),
        ([b"*"], []) => Ok(Precondition::AnyDocument),
        (tags, []) => Ok(Precondition::OneOf(tags.iter().filter_map(version).collect())),
        _ => Err(ApiError::invalid(
            "If-None-Match must be *, and cannot be sent with If-Match",
        )),
    }
}
