//! The changes that sources and routes make to applications. Each checks and acts under one hold of the lock.

use std::time::Instant;

use bytes::Bytes;
use yarn_sysfs_client::AppId;
use yarn_sysfs_store::DocumentHeader;

use crate::app::{App, Precondition, Publication, Version, origin};
use crate::caller::Writer;
use crate::document;
use crate::error::NodeError;
use crate::locked_app::LockedApp;
use crate::membership::Membership;
use crate::node::Node;
use crate::owner::Owner;
use crate::state::Content;
use crate::warning::Warning;

/// A new `service.json`, and what it expects to find.
#[derive(Clone)]
pub struct Publish {
    pub writer: Writer,
    pub body: Bytes,
    pub precondition: Precondition,
    /// With this, a missing application is added, but only for a document that is accepted.
    /// One that belongs to another ordinary user is refused.
    pub owner: Option<Owner>,
}

impl Publish {
    /// A copy from YARN or a peer, which must not overwrite what was published after `seen`.
    pub fn copy(body: Bytes, seen: Option<Version>) -> Self {
        Self {
            writer: Writer::Yarn,
            body,
            precondition: Precondition::unchanged_since(seen),
            owner: None,
        }
    }
}

impl Node {
    /// Adds an empty view. An application that exists is returned, unless it is another user's.
    pub async fn add_app(
        &self,
        writer: Writer,
        id: &AppId,
        owner: Owner,
        origin: &'static str,
    ) -> Result<App, NodeError> {
        let add = move |app: &LockedApp| {
            app.claim(&owner, origin)?;
            let content = app.content()?;
            app.sync_view()?;
            Ok(content.snapshot())
        };
        self.workers.with_app_lock(writer, id, add).await
    }

    /// Gives an application to the owner that YARN names. Another ordinary user's is replaced.
    pub async fn claim_app(&self, id: &AppId, owner: Owner) -> Result<App, NodeError> {
        self.add_app(Writer::Yarn, id, owner, origin::YARN).await
    }

    /// Returns whether there was such an application.
    pub async fn remove_app(&self, writer: Writer, id: &AppId) -> Result<bool, NodeError> {
        Ok(self.remove_where(writer, id, |_| true).await? == Some(true))
    }

    /// Asks `unwanted` and removes under one hold of the lock. Returns whether the application is gone.
    pub async fn remove_app_if(
        &self,
        id: &AppId,
        unwanted: impl FnOnce(&App) -> bool + Send + 'static,
    ) -> Result<bool, NodeError> {
        Ok(self.remove_where(Writer::Admin, id, unwanted).await? != Some(false))
    }

    /// Whether it removed the application. `None` if there was none.
    async fn remove_where(
        &self,
        writer: Writer,
        id: &AppId,
        unwanted: impl FnOnce(&App) -> bool + Send + 'static,
    ) -> Result<Option<bool>, NodeError> {
        let remove = move |app: &LockedApp| {
            if !unwanted(&app.content()?.snapshot()) {
                return Ok(None);
            }
            let removal = app.remove();
            app.sync_view().map(|()| Some(removal))
        };
        let removal = match self.workers.with_app_lock(writer, id, remove).await {
            Ok(Some(removal)) => removal,
            Ok(None) => return Ok(Some(false)),
            Err(NodeError::NoSuchApp(_)) => return Ok(None),
            Err(error) => return Err(error),
        };
        for write in removal {
            write.stored().await.map_err(NodeError::NotDurable)?;
        }
        Ok(Some(true))
    }

    /// Sets `service.json`.
    pub async fn publish(&self, id: &AppId, publish: Publish) -> Result<Publication, NodeError> {
        let began = Instant::now();
        let outcome = self
            .workers
            .with_app_lock(publish.writer, id, |app| publish.apply(app))
            .await;
        self.counters().record(outcome.as_ref(), began.elapsed());
        outcome
    }

    /// Does all of a publish but the last step, which is another node's. Returns the document as UTF-8.
    pub async fn admit(&self, id: &AppId, publish: Publish) -> Result<Bytes, NodeError> {
        let writer = publish.writer;
        let admit = |app: &LockedApp| {
            let (document, ..) = publish.admit(app)?;
            app.sync_view().map(|()| document)
        };
        self.workers.with_app_lock(writer, id, admit).await
    }

    /// The current `service.json`, with its version.
    pub async fn document(&self, writer: Writer, id: &AppId) -> Result<Option<(Bytes, Version)>, NodeError> {
        let read = |app: &LockedApp| match app.content() {
            Ok(content) => Ok(app.read_document()?.zip(content.version())),
            Err(NodeError::NoSuchApp(_)) => Ok(None),
            Err(error) => Err(error),
        };
        self.workers.with_app_lock(writer, id, read).await
    }
}

impl Publish {
    fn apply(self, app: &LockedApp) -> Result<Publication, NodeError> {
        let (document, membership, warnings) = self.admit(app)?;
        let changed = app.replace_document(document, membership);
        // An application that was added for a document that then failed still gets its view.
        let changed = changed.inspect_err(|_| app.context.repair.notify_one())?;
        Ok(Publication {
            changed,
            version: app.content()?.version(),
            warnings,
        })
    }

    /// Checks the document and the precondition, and adds the application if need be.
    fn admit(self, app: &LockedApp) -> Result<(Bytes, Membership, Vec<Warning>), NodeError> {
        let limits = app.context.limits();
        let document = document::admit(self.body, &limits)?;
        let table = app
            .find()
            .map(|content| content.record.table.clone())
            .unwrap_or_default();
        let mut membership = Membership::of(&document, &table, &limits)?;
        let warnings = std::mem::take(&mut membership.warnings);
        let present = match app.content() {
            Err(NodeError::NoSuchApp(_)) if self.owner.is_some() => None,
            found => Some(found?),
        };
        if !self
            .precondition
            .holds(present.as_ref().and_then(Content::version))
        {
            return Err(NodeError::VersionMismatch(app.id.clone()));
        }
        if let Some(intended) = &self.owner {
            if present.is_none() {
                let new = Content {
                    document: Some(DocumentHeader {
                        bytes: document.len() as u64,
                        ..DocumentHeader::default()
                    }),
                    derived_bytes: membership.cost(),
                    ..Content::new(app.new_record(intended.clone(), origin::API))
                };
                app.context.state().check_room(self.writer, &new, &limits)?;
            }
            app.claim(intended, origin::API)?;
            let owner = app.content()?.record.owner();
            if !owner.may_hold_for(intended) {
                return Err(NodeError::OtherOwner(app.id.clone(), owner.user));
            }
        }
        let claimed = app.content()?.record.table.clone();
        if claimed != table {
            // The view has passed to its real owner, without the members of the one before.
            membership = Membership::of(&document, &claimed, &limits)?;
        }
        Ok((document, membership, warnings))
    }
}
