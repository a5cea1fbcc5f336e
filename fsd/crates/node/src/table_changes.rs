//! Changes to an application's table: made here, or copied from the node that leads it.

use std::sync::Arc;

use serde_json::Value;
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_client::AppId;
use yarn_sysfs_store::{Durability, PendingWrite};

use crate::app::NodeEvent;
use crate::caller::Writer;
use crate::error::NodeError;
use crate::locked_app::LockedApp;
use crate::membership::{self, Membership};
use crate::node::Node;
use crate::record::{APP_RECORDS, StoredReplica};
use crate::state::Content;
use crate::table::{Change, Listed, Outcome, Rules, Table};
use crate::view::Part;

/// This node's copy of a table that several nodes share.
#[derive(Clone, Default)]
pub struct TableCopy {
    pub table: Arc<Table>,
    /// What replication has to remember beside the table. `None` if it has never had this table.
    pub replica: Option<Value>,
    /// For `sync.json`, in milliseconds since the epoch.
    pub stale_since: Option<u64>,
}

impl Node {
    /// Changes the table of an application that this node has alone.
    ///
    /// `is_alone` is asked under the application's lock. If it says no, the result is `None`.
    pub async fn change_table(
        &self,
        writer: Writer,
        id: &AppId,
        change: Change,
        is_alone: impl FnOnce() -> bool + Send + 'static,
    ) -> Result<Option<Outcome>, NodeError> {
        let is_of_address = change.is_of_address();
        let make = move |app: &LockedApp| is_alone().then(|| app.change_table(&change)).transpose();
        let Some((outcome, write)) = self.workers.with_app_lock(writer, id, make).await? else {
            return Ok(None);
        };
        if let Some(write) = write
            && let Err(error) = write.stored().await
        {
            if is_of_address {
                return Err(NodeError::NotDurable(error));
            }
            // No process outlives a power cut, and the store's spare copy outlives a crash.
            // So a bad disk fails no job.
            tracing::warn!(app = %id, %error, "a change of members is not stored yet");
        }
        Ok(Some(outcome))
    }

    /// Waits for the changes that are in progress.
    pub async fn table_copy(&self, id: &AppId) -> Result<TableCopy, NodeError> {
        let read = |app: &LockedApp| {
            let record = app.content()?.record;
            Ok(TableCopy {
                table: record.table.clone(),
                replica: record.replica_state(),
                stale_since: record.stale_since,
            })
        };
        self.workers.with_app_lock(Writer::Yarn, id, read).await
    }

    /// Shows a copy, and stores it when the disk allows. No limit applies: the leader has accepted it.
    ///
    /// `incarnation` keeps it out of a view that was removed and added again.
    pub async fn store_table_copy(
        &self,
        id: &AppId,
        incarnation: u64,
        copy: TableCopy,
    ) -> Result<PendingWrite, NodeError> {
        let store = move |app: &LockedApp| {
            let mut content = app.content()?;
            if content.record.incarnation != incarnation {
                return Err(NodeError::NoSuchApp(app.id.clone()));
            }
            let record = Arc::make_mut(&mut content.record);
            record.replica = copy.replica.map(|state| StoredReplica {
                table_crc32: copy.table.checksum(),
                state,
            });
            record.table = copy.table;
            record.stale_since = copy.stale_since;
            let (write, shown) = app.commit_table(content, |content| {
                app.context.state().set(content);
                Ok(())
            })?;
            if let Err(error) = shown {
                tracing::warn!(app = %app.id, %error, "cannot update a view; trying again");
            }
            Ok(write)
        };
        self.workers.with_app_lock(Writer::Yarn, id, store).await
    }

    /// Whether `writer` may make `change`, and this node's memory has room for what it would add.
    pub fn check_room_for(&self, writer: Writer, id: &AppId, change: &Change) -> Result<(), NodeError> {
        let content = self.context.with_entry(id, |entry| entry.content.clone())?;
        if matches!(writer, Writer::User(uid) if uid != content.record.uid) {
            return Err(NodeError::NotOwner(id.clone()));
        }
        let derived_bytes = content.derived_bytes + crate::budget::growth_by(&content.record.table, change);
        let grown = Content {
            derived_bytes,
            ..content
        };
        self.context.state().check_room(writer, &grown, &self.limits())
    }

    /// The instances that the application's document lists.
    pub async fn listed(&self, id: &AppId) -> Result<Listed, NodeError> {
        self.workers
            .with_app_lock(Writer::Yarn, id, LockedApp::listed)
            .await
    }
}

impl LockedApp {
    fn listed(&self) -> Result<Listed, NodeError> {
        self.read_document()?
            .map_or(Ok(Listed::default()), |document| membership::listed(&document))
    }

    /// The write, if there is one, is the caller's to wait for.
    fn change_table(&self, change: &Change) -> Result<(Outcome, Option<PendingWrite>), NodeError> {
        let mut content = self.content()?;
        let listed = match change {
            Change::Join { .. } => self.listed()?,
            _ => Listed::default(),
        };
        let limits = self.context.limits();
        let rules = Rules {
            app: &self.id,
            now: now_ms(),
            max_members: limits.members,
            max_addresses: limits.addresses,
            listed: &listed,
        };
        let before = content.record.table.clone();
        let (outcome, edits) = before.decide(before.here(), change, &rules)?;
        let is_set = matches!(change, Change::SetAddress(_) | Change::MasterAddress(_));
        // An address may be there although its sync has failed.
        let is_unsaved = is_set && self.context.store.is_unsaved(APP_RECORDS, self.id.as_str());
        if edits.is_empty() && !is_unsaved {
            return self.sync_view().map(|()| (outcome, None));
        }

        let record = Arc::make_mut(&mut content.record);
        record.replica = None;
        let table = Arc::make_mut(&mut record.table);
        edits.iter().for_each(|edit| table.apply(edit));
        if is_set {
            // An address can be refused, so it takes effect only if the disk takes it.
            return self.replace_addresses(content).map(|()| (outcome, None));
        }
        let (write, shown) = self.commit_table(content, |content| {
            self.reserve(content)?.commit();
            Ok(())
        })?;
        shown.map(|()| (outcome, Some(write)))
    }

    /// Takes effect at once, and is stored when the disk allows: a death must not wait for a sync.
    ///
    /// The inner result tells whether the view shows it yet.
    fn commit_table(
        &self,
        content: Content,
        set: impl FnOnce(Content) -> Result<(), NodeError>,
    ) -> Result<(PendingWrite, Result<(), NodeError>), NodeError> {
        let (before, record) = (self.content()?.record, content.record.clone());
        set(content)?;
        let write = self
            .context
            .store
            .put(APP_RECORDS, self.id.as_str(), &*record, Durability::Eventual);
        self.context.notify(NodeEvent::Table(self.id.clone()));
        let announce = || {
            if !record.table.rows().eq(before.table.rows()) {
                let membership = Membership::of_stored(self.read_document()?.as_deref(), &record.table)?;
                self.count_derived(&membership);
                self.announce(Part::Members(membership))?;
            }
            if !record.table.addresses().eq(before.table.addresses()) {
                self.announce(Part::Addresses)?;
            }
            // Last, so that a view is never called current before its files are.
            if record.stale_since != before.stale_since {
                self.announce(Part::Sync)?;
            }
            Ok(())
        };
        Ok((
            write,
            announce().inspect_err(|_| self.context.mark_dirty(&self.id)),
        ))
    }
}
