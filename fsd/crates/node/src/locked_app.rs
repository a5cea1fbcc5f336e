//! The changes to one application. They exist only on the guard of its lock, and they block.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;
use yarn_sysfs_base::time::now_ns;
use yarn_sysfs_client::AppId;
use yarn_sysfs_store::{DocumentHeader, Extra, PendingWrite, StoredDocument, Written, checksum};

use crate::app::NodeEvent;
use crate::caller::Writer;
use crate::context::Context;
use crate::error::NodeError;
use crate::membership::Membership;
use crate::owner::Owner;
use crate::record::{AppRecord, next_incarnation};
use crate::record_store;
use crate::state::Content;
use crate::view::{self, Part};

/// Holds the lock of one application id, whether or not that application exists.
pub struct LockedApp {
    pub context: Arc<Context>,
    pub id: AppId,
    pub writer: Writer,
    pub _lock: OwnedSemaphorePermit,
}

/// A removal that is in effect. It is durable once both writes are.
pub type Removal = [PendingWrite; 2];

impl LockedApp {
    pub fn find(&self) -> Option<Content> {
        self.context
            .state()
            .apps
            .get(&self.id)
            .map(|entry| entry.content.clone())
    }

    /// The application, if it has the owner that the writer expects.
    pub fn content(&self) -> Result<Content, NodeError> {
        let content = self.find().ok_or_else(|| NodeError::NoSuchApp(self.id.clone()))?;
        let is_expected = match self.writer {
            Writer::Admin => true,
            Writer::Yarn => !content.record.unverified,
            Writer::User(uid) => content.record.uid == uid,
        };
        if is_expected {
            Ok(content)
        } else {
            Err(NodeError::NotOwner(self.id.clone()))
        }
    }

    pub fn new_record(&self, Owner { user, uid }: Owner, origin: &str) -> AppRecord {
        AppRecord {
            id: self.id.clone(),
            user,
            uid,
            origin: origin.into(),
            unverified: matches!(self.writer, Writer::User(_)) && self.id.yarn().is_some(),
            table: Arc::default(),
            replica: None,
            stale_since: None,
            revision: None,
            incarnation: next_incarnation(),
            extra: Extra::new(),
        }
    }

    /// Makes the application exist, and leaves its view to the next announcement.
    ///
    /// Anybody can guess a YARN id. So when YARN or an admin names the owner of one that a user added
    /// in advance, that owner gets it, with nothing of the user's in it.
    pub fn claim(&self, owner: &Owner, origin: &str) -> Result<(), NodeError> {
        if let Some(present) = self.find() {
            let overrules = match self.writer {
                Writer::Yarn => true,
                Writer::Admin => present.record.unverified,
                Writer::User(_) => false,
            };
            if !overrules {
                return Ok(());
            }
            if present.record.owner().is_trusted_by(owner.uid) {
                return self.mark_verified(present);
            }
            tracing::warn!(app = %self.id, uid = present.record.uid, "replacing a view that another user had added");
            self.remove();
        }
        // Neither the directory nor the document of a former owner may be handed on.
        view::clear(&self.context, &self.id)?;
        self.context.store.documents().clear(&self.id)?;
        self.store_record(Content::new(self.new_record(owner.clone(), origin)))?;
        self.context.notify(NodeEvent::AppAdded(self.id.clone()));
        Ok(())
    }

    fn mark_verified(&self, mut content: Content) -> Result<(), NodeError> {
        if content.record.unverified {
            Arc::make_mut(&mut content.record).unverified = false;
            record_store::draft(&self.context, &content.record)?.sync()?;
            self.context.state().set(content);
        }
        Ok(())
    }

    /// Takes effect whatever the disk does. The view goes with the next [`LockedApp::sync_view`].
    pub fn remove(&self) -> Removal {
        let store = &self.context.store;
        let removal = [
            store.documents().remove_eventually(&self.id),
            record_store::remove(&self.context, &self.id),
        ];
        self.context.state().remove(&self.id);
        self.context.notify(NodeEvent::AppRemoved(self.id.clone()));
        removal
    }

    fn store_record(&self, content: Content) -> Result<(), NodeError> {
        let record = content.record.clone();
        let reservation = self.reserve(content)?;
        record_store::draft(&self.context, &record)?.sync()?;
        reservation.commit();
        Ok(())
    }

    /// Returns whether the document differs from the one before.
    pub fn replace_document(&self, document: Bytes, membership: Membership) -> Result<bool, NodeError> {
        let (store, present) = (&self.context.store, self.content()?);
        let documents = store.documents();
        let header = DocumentHeader {
            bytes: document.len() as u64,
            crc32: checksum(&document),
            // The clock keeps a version from coming back when an application is removed and added again.
            version: (now_ns() / 1000).max(present.version().map_or(0, |version| version.0 + 1)),
        };
        let may_be_equal = present
            .document
            .is_some_and(|old| (old.bytes, old.crc32) == (header.bytes, header.crc32));
        if may_be_equal
            && !documents.is_unsaved(&self.id)
            && matches!(documents.read(&self.id)?, StoredDocument::Sound(stored) if stored == document)
        {
            return self
                .announce(Part::Service(Some(document), membership))
                .map(|()| false);
        }

        let derived_bytes = membership.cost();
        let reservation = self.reserve(Content {
            document: Some(header),
            derived_bytes,
            ..present
        })?;
        let written = documents.write(&self.id, header, document.clone())?;
        let part = Part::Service(Some(document), membership);
        self.show_and_sync(reservation, written, part, NodeEvent::Document(self.id.clone()))
            .map(|()| true)
    }

    pub fn replace_addresses(&self, content: Content) -> Result<(), NodeError> {
        let record = content.record.clone();
        let reservation = self.reserve(content)?;
        let event = NodeEvent::Table(self.id.clone());
        record_store::write_table(&self.context, &record, |written| {
            self.show_and_sync(reservation, written, Part::Addresses, event)
        })
    }

    /// Readers do not wait for a healthy disk. What they have seen is then kept, even if the sync fails.
    fn show_and_sync(
        &self,
        reservation: Reservation<'_>,
        written: Written,
        part: Part,
        event: NodeEvent,
    ) -> Result<(), NodeError> {
        let must_sync_first = self.context.store.trouble().is_some() || written.follows_unsaved();
        let unsynced = if must_sync_first {
            written.sync().map(|()| None)?
        } else {
            Some(written)
        };
        reservation.commit();
        let announced = self.announce(part);
        let synced = unsynced.map_or(Ok(()), |written| written.sync_or_keep());
        self.context.notify(event);
        synced.map_err(NodeError::NotDurable)?;
        announced
    }

    /// A damaged document is set aside, and reads as none.
    pub fn read_document(&self) -> Result<Option<Bytes>, NodeError> {
        let Some(content) = self.find().filter(|content| content.document.is_some()) else {
            return Ok(None);
        };
        let documents = self.context.store.documents();
        match documents.read(&self.id)? {
            StoredDocument::Sound(document) => return Ok(Some(document)),
            StoredDocument::Damaged => documents.set_aside(&self.id, "the checksum does not match")?,
            StoredDocument::Missing => {}
        }
        self.context.state().set(Content {
            document: None,
            derived_bytes: 0,
            ..content
        });
        Ok(None)
    }

    /// Makes the tree match the state, whether the view is behind, missing or left over.
    pub fn sync_view(&self) -> Result<(), NodeError> {
        match self.find() {
            Some(_) => self.announce(Part::Unstored),
            None => view::clear(&self.context, &self.id),
        }
    }

    pub fn announce(&self, part: Part) -> Result<(), NodeError> {
        if view::announce(&self.context, &self.id, part)? {
            return Ok(());
        }
        view::announce(&self.context, &self.id, self.stored_service()?).map(drop)
    }

    pub fn stored_service(&self) -> Result<Part, NodeError> {
        let document = self.read_document()?;
        let content = self.find().ok_or_else(|| NodeError::NoSuchApp(self.id.clone()))?;
        let membership = Membership::of_stored(document.as_deref(), &content.record.table)?;
        self.count_derived(&membership);
        Ok(Part::Service(document, membership))
    }

    fn count_derived(&self, membership: &Membership) {
        if let Some(content) = self.find() {
            self.context.state().set(Content {
                derived_bytes: membership.cost(),
                ..content
            });
        }
    }

    pub fn reserve(&self, content: Content) -> Result<Reservation<'_>, NodeError> {
        let limits = self.context.limits();
        self.context.state().reserve(self.writer, &content, &limits)?;
        Ok(Reservation {
            context: &self.context,
            content,
        })
    }
}

/// Room in the budget for content that is being stored. Nobody else sees that content yet.
pub struct Reservation<'a> {
    context: &'a Context,
    content: Content,
}

impl Reservation<'_> {
    pub fn commit(self) {
        self.context.state().set(self.content.clone());
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.context.state().end_reservation(&self.content.record.id);
    }
}
