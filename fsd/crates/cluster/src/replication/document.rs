//! An application's document, which travels beside the table's entries.
//!
//! The leader's stored document is the true one. A follower says which it has, and gets the leader's
//! with the next entries, as a delta where it can. It stores the document before those entries.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use bytes::Bytes;
use tokio::time::Instant;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::ApplicationId;
use yarn_sysfs_node::table::{Listed, Outcome, RefusalKind};
use yarn_sysfs_node::{NodeError, Precondition, Publication, Publish, Version, Writer};

use super::contact::HEARTBEAT;
use super::context::Context;
use super::delta;
use crate::peers::{DocumentHead, Frame, Holding};
use crate::replica::{Expected, Reply};

/// How soon a document that could not be stored is asked for again.
const RETRY_AFTER: Duration = Duration::from_secs(10);

pub(super) struct Document {
    context: Arc<Context>,
    app: ApplicationId,
    /// The one that this node has stored, and its digest.
    stored: Option<(Version, String)>,
    /// The digest of the last one that came from a leader.
    pub taken: Option<String>,
    /// When it was last published here, past the leader.
    pushed_at: Option<Instant>,
    declined: Option<Declined>,
    /// Why this node does not have the application's latest document. It then passes its own to nobody.
    pub missing: Option<String>,
    /// What a new leader took over, and has not been able to store yet. Its own is older.
    inherited: Option<(String, Option<Bytes>)>,
    listed: Option<Arc<Listed>>,
}

struct Declined {
    digest: String,
    until: Instant,
}

/// A document from a peer, with its digest. It has no bytes if it is past this node's limit.
pub(super) type Received = (String, Option<Bytes>);

impl Document {
    pub fn new(
        context: Arc<Context>,
        app: ApplicationId,
        taken: Option<String>,
        missing: Option<String>,
    ) -> Self {
        Self {
            context,
            app,
            stored: None,
            taken,
            pushed_at: None,
            declined: None,
            missing,
            inherited: None,
            listed: None,
        }
    }

    pub fn digest(&self) -> Option<&String> {
        self.stored.as_ref().map(|(_, digest)| digest)
    }

    fn version(&self) -> Option<Version> {
        self.stored.as_ref().map(|(version, _)| *version)
    }

    /// Picks up a document that was stored without going through this task. Returns whether there was one.
    pub async fn refresh(&mut self) -> Result<bool, NodeError> {
        let version = self.context.node.document_version(&self.app.into());
        if version == self.version() {
            return Ok(false);
        }
        let before = self.digest().cloned();
        self.read().await?;
        let has_changed = self.digest() != before.as_ref();
        if has_changed {
            (self.pushed_at, self.inherited, self.missing) = (Some(Instant::now()), None, None);
        }
        Ok(has_changed)
    }

    /// Empty if this node has none.
    pub async fn read(&mut self) -> Result<Bytes, NodeError> {
        let Some((bytes, version)) = self.context.node.document(Writer::Yarn, &self.app.into()).await? else {
            self.note_stored(None);
            return Ok(Bytes::new());
        };
        if Some(version) != self.version() {
            self.note_stored(Some((version, digest(bytes.clone()).await)));
        }
        Ok(bytes)
    }

    fn forget_shortfall(&mut self) {
        (self.declined, self.missing, self.inherited) = (None, None, None);
    }

    fn note_stored(&mut self, stored: Option<(Version, String)>) {
        (self.stored, self.listed) = (stored, None);
    }

    /// Keeps the present one as a base for deltas, and returns its digest and bytes.
    pub async fn remember(&mut self) -> Result<Option<(String, Bytes)>, NodeError> {
        let known = self
            .digest()
            .and_then(|digest| self.context.history.get(self.app, digest));
        let bytes = match known {
            Some(bytes) => bytes,
            None => self.read().await?,
        };
        let Some(digest) = self.digest().cloned() else {
            return Ok(None);
        };
        self.context.history.remember(self.app, &digest, &bytes);
        Ok(Some((digest, bytes)))
    }

    pub async fn listed(&mut self) -> Result<&Listed, NodeError> {
        let listed = match self.listed.take() {
            Some(listed) => listed,
            None => self.context.node.listed(&self.app.into()).await?,
        };
        Ok(self.listed.insert(listed))
    }

    /// A YARN service pushes its document to each node, so this node's may be newer than the leader's. During
    /// that time, ask for the leader's document only if it changes.
    pub fn holding(&self, is_service: bool) -> Holding {
        let declined = self
            .declined
            .as_ref()
            .filter(|it| Instant::now() < it.until)
            .map(|it| &it.digest);
        let may_be_ahead =
            is_service && (self.pushed_until().is_some() || !self.context.feed.fetches_services());
        let own = if may_be_ahead {
            self.taken.as_ref()
        } else {
            self.digest()
        };
        Holding {
            known: declined.or(own).cloned(),
            base: self.digest().cloned(),
        }
    }

    /// When the leader will have learnt of the last push, unless it has by now.
    fn pushed_until(&self) -> Option<Instant> {
        let until = self.pushed_at? + self.context.feed.service_lag();
        (Instant::now() < until).then_some(until)
    }

    /// Adds the document to `frame`, unless its receiver has it.
    pub async fn attach(&mut self, frame: &mut Frame, holds: &Holding) -> Result<(), NodeError> {
        if self.missing.is_some() || self.digest().is_none_or(|own| Some(own) == holds.known.as_ref()) {
            return Ok(());
        }
        let Some((digest, bytes)) = self.remember().await? else {
            return Ok(());
        };
        let delta = self
            .context
            .history
            .delta(self.app, holds.base.as_deref(), &digest)
            .await;
        let (is_delta, base) = (
            delta.is_some(),
            delta.as_ref().and_then(|delta| delta.base.clone()),
        );
        frame.envelope.document = Some(DocumentHead {
            digest,
            is_delta,
            base,
        });
        frame.body = Some(delta.map_or(bytes, |delta| delta.zstd));
        Ok(())
    }

    /// What `frame` carries. An error means that it does not fit this node's document: ask again.
    pub async fn unpack(&mut self, frame: &Frame) -> anyhow::Result<Option<Received>> {
        let Some(DocumentHead {
            digest: wanted,
            is_delta,
            base,
        }) = frame.envelope.document.clone()
        else {
            return Ok(None);
        };
        let Some(mut bytes) = frame.body.clone() else {
            return Ok(Some((wanted, None)));
        };
        if is_delta {
            let limit = self.context.node.limits().document_size.0;
            if delta::unpacked_size(&bytes)? > limit {
                return Ok(Some((wanted, None)));
            }
            let prefix = if base.is_some() {
                self.read().await?
            } else {
                Bytes::new()
            };
            anyhow::ensure!(
                base.is_none() || base.as_ref() == self.digest(),
                "its base is another"
            );
            bytes = off_thread(move || delta::apply(&prefix, &bytes, limit as usize))
                .await?
                .into();
        }
        anyhow::ensure!(
            digest(bytes.clone()).await == wanted,
            "the document fails its digest"
        );
        Ok(Some((wanted, Some(bytes))))
    }

    /// Stores the leader's document. If it cannot, the table goes on, and the view is called stale.
    pub async fn take(&mut self, (digest, bytes): Received, is_service: bool) {
        self.forget_shortfall();
        if self.digest() == Some(&digest) {
            self.taken = Some(digest);
        } else if let Some(until) = self.pushed_until().filter(|_| is_service) {
            self.declined = Some(Declined { digest, until });
        } else if let Err(error) = self.store(&digest, bytes).await {
            self.missing = Some(error.to_string());
            self.declined = Some(Declined {
                digest,
                until: Instant::now() + RETRY_AFTER,
            });
        } else {
            self.taken = Some(digest);
        }
    }

    /// The leader sent no document. That means that this node has the leader's, unless it has declined that one.
    pub fn confirm(&mut self) {
        if self
            .declined
            .as_ref()
            .is_none_or(|declined| declined.until + HEARTBEAT <= Instant::now())
        {
            self.forget_shortfall();
        }
    }

    async fn store(&mut self, digest: &str, bytes: Option<Bytes>) -> Result<(), NodeError> {
        let node = &self.context.node;
        let Some(bytes) = bytes else {
            let limits = node.limits();
            return Err(limits.exceeded("the document", limits.document_size, "document_size"));
        };
        let publication = node
            .publish(&self.app.into(), Publish::copy(bytes, self.version()))
            .await?;
        self.note_stored(publication.version.map(|version| (version, digest.into())));
        Ok(())
    }

    /// For a new leader: takes the document of the copy that it took over. `None` if it has the same.
    pub async fn inherit(&mut self, received: Option<Received>, is_service: bool) {
        self.forget_shortfall();
        if let Some(received) = received {
            self.take(received.clone(), is_service).await;
            self.inherited = self.missing.is_some().then_some(received);
        }
    }

    pub async fn retry_inheritance(&mut self, is_service: bool) {
        if let Some(received) = self.inherited.take() {
            self.inherit(Some(received), is_service).await;
        }
    }

    /// Translates a caller's precondition for the leader, since version numbers mean nothing on another node.
    pub fn expected(&self, precondition: &Precondition) -> Option<Expected> {
        match precondition {
            Precondition::None => Some(Expected::Anything),
            Precondition::NoDocument => Some(Expected::NoDocument),
            Precondition::AnyDocument => Some(Expected::AnyDocument),
            Precondition::OneOf(versions) => {
                let (_, digest) = self
                    .stored
                    .as_ref()
                    .filter(|(version, _)| versions.contains(version))?;
                Some(Expected::Digest(digest.clone()))
            }
        }
    }

    /// For the leader: carries out a request from any node.
    pub async fn publish(&mut self, expected: Expected, body: Bytes) -> Reply {
        let app = self.app.into();
        let precondition = match expected {
            Expected::Anything => Precondition::None,
            Expected::NoDocument => Precondition::NoDocument,
            Expected::AnyDocument => Precondition::AnyDocument,
            Expected::Digest(digest) if self.digest() == Some(&digest) => {
                Precondition::unchanged_since(self.version())
            }
            Expected::Digest(_) => {
                return Err(RefusalKind::Precondition.because(NodeError::VersionMismatch(app)));
            }
        };
        let publish = Publish {
            writer: Writer::Yarn,
            body: body.clone(),
            precondition,
            owner: None,
        };
        let publication = self.context.node.publish(&app, publish).await;
        let Publication {
            changed,
            warnings,
            version,
        } = publication.map_err(NodeError::into_refusal)?;
        // The node that asked has made it plain UTF-8, so these are the bytes that were stored.
        let digest = digest(body.clone()).await;
        self.context.history.remember(self.app, &digest, &body);
        self.note_stored(version.map(|version| (version, digest)));
        self.forget_shortfall();
        Ok(Outcome::Published { changed, warnings })
    }
}

async fn digest(bytes: Bytes) -> String {
    const SMALL_BYTES: usize = 64 << 10;
    let is_small = bytes.len() <= SMALL_BYTES;
    let hash = move || BASE64.encode(ring::digest::digest(&ring::digest::SHA256, &bytes));
    if is_small { hash() } else { off_thread(hash).await }
}
