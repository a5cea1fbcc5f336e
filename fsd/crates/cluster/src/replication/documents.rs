//! Stamps documents on the master's node, and copies them to the others.
//!
//! A follower takes only a later version than the last one it had, so a new master's node that was
//! behind cannot take the others back.

use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use tokio::time::{sleep, timeout};
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_client::ApplicationId;
use yarn_sysfs_node::{NodeError, Publish, Writer};

use super::context::{Context, Replicas};
use super::protocol::{Stamp, digest};
use super::replica::Delivery;

/// The pause before a copy that was put off, or was newer than its stamp, is tried again.
const SETTLE_TIME: Duration = Duration::from_millis(50);
const NEWS_DELAY: Duration = Duration::from_secs(1);

pub(super) async fn stamp(context: &Context, id: ApplicationId) -> Result<()> {
    let read = context.node.document(Writer::Yarn, &id.into()).await?;
    let (document, version) = read.ok_or_else(|| anyhow::anyhow!("{id} has lost its document"))?;
    let (digest, document) = off_thread(move || (digest(&document), document)).await;
    context.document_history.remember(id, &digest, &document);
    context.refresh(id);
    context.update(id, |replica| {
        replica.set_stamp(replica.next_stamp(digest, now_ms()), Some(version));
        true
    });
    Ok(())
}

/// Returns whether nothing is left to do for this delivery.
pub(super) async fn copy(
    context: &Context,
    id: ApplicationId,
    delivery: &Delivery,
    stamp: &Stamp,
) -> Result<bool> {
    let is_done = try_copy(context, id, delivery, stamp).await?;
    if !is_done {
        sleep(SETTLE_TIME).await;
    }
    Ok(is_done)
}

async fn try_copy(context: &Context, id: ApplicationId, delivery: &Delivery, stamp: &Stamp) -> Result<bool> {
    context.refresh(id);
    let lag = context
        .feed
        .service_lag(Duration::from_millis(now_ms().saturating_sub(stamp.serial)));
    let found = context.read(id, |replica| {
        let held = replica.held_stamp().map(|stamp| stamp.digest.clone());
        (
            replica.has_reached(stamp),
            replica.may_be_ahead(lag),
            replica.version,
            held,
        )
    });
    let Some((false, may_be_ahead, seen, held)) = found else {
        return Ok(true);
    };
    if may_be_ahead {
        return Ok(false);
    }
    let limit = context.node.limits().document_size.0 as usize;
    let patched = match delivery.delta.clone() {
        // A leader that crashed before it stored a stamp gives the same bytes a new one.
        _ if held.as_ref() == Some(&stamp.digest) => {
            let own = own_document(context, id).await?;
            verified(stamp, move || Ok(own)).await
        }
        Some(delta) if delta.base.is_none() || delta.base == held => {
            let base = if delta.base.is_some() {
                own_document(context, id).await?
            } else {
                Bytes::new()
            };
            verified(stamp, move || delta.apply(&base, limit).map(Bytes::from)).await
        }
        // Its base was a version that this node has skipped. Asking again gets a delta that fits.
        Some(_)
            if context.read(id, |replica| replica.location.leader() == Some(&delivery.from))
                == Some(true) =>
        {
            context.update(id, |replica| {
                // In a burst, a later delivery has taken this one's place, and builds on it.
                let base = |latest: &Delivery| latest.delta.as_ref().and_then(|delta| delta.base.clone());
                let is_unusable = |latest: &Delivery| base(latest).is_some_and(|base| Some(base) != held);
                replica.delivery.take_if(|latest| is_unusable(latest)).is_some()
                    && replica.cursor.take().is_some()
            });
            return Ok(true);
        }
        _ => None,
    };
    let copy = match patched {
        Some(document) => Some((document, stamp.clone())),
        None => download(context, id, &delivery.from, stamp, limit).await?,
    };
    let Some((document, stamp)) = copy else {
        return Ok(false);
    };
    context.stamps.save_incoming(id, &stamp).await?;
    let version = match context
        .node
        .publish(&id.into(), Publish::copy(document, seen))
        .await
    {
        Ok(publication) => publication.version,
        // A push came in meanwhile.
        Err(NodeError::VersionMismatch(_)) => return Ok(false),
        Err(error) => return Err(error.into()),
    };
    context.refresh(id);
    context.update(id, |replica| {
        replica.set_stamp(stamp.clone(), version);
        true
    });
    Ok(true)
}

/// Empty if this node has none.
async fn own_document(context: &Context, id: ApplicationId) -> Result<Bytes> {
    Ok(context
        .node
        .document(Writer::Yarn, &id.into())
        .await?
        .map(|(document, _)| document)
        .unwrap_or_default())
}

/// `None` if `make` fails, or its result fails the stamp's digest.
async fn verified(stamp: &Stamp, make: impl FnOnce() -> Result<Bytes> + Send + 'static) -> Option<Bytes> {
    let wanted = stamp.digest.clone();
    off_thread(move || make().ok().filter(|it| digest(it) == wanted)).await
}

/// The document of `stamp`, or of the leader's next news. `None` if the leader has moved past that too.
async fn download(
    context: &Context,
    id: ApplicationId,
    from: &str,
    stamp: &Stamp,
    limit: usize,
) -> Result<Option<(Bytes, Stamp)>> {
    let document = context.peers.document(from, id, &stamp.digest, limit).await?;
    let (digest, document) = off_thread(move || (digest(&document), document)).await;
    if digest == stamp.digest {
        return Ok(Some((document, stamp.clone())));
    }
    // The first release sends its present version, whose news is then on its way.
    let has_moved_on = |replicas: &Replicas| {
        let latest = replicas.get(&id).and_then(|replica| replica.delivery.as_ref());
        latest.is_none_or(|latest| latest.document.as_ref() != Some(stamp))
    };
    let moved_on = timeout(NEWS_DELAY, context.replicas.subscribe().wait_for(has_moved_on))
        .await
        .is_ok();
    ensure!(moved_on, "the document fails its digest");
    let latest = context
        .read(id, |replica| replica.delivery.as_ref()?.document.clone())
        .flatten();
    Ok(latest
        .filter(|latest| latest.digest == digest && latest > stamp)
        .map(|latest| (document, latest)))
}
