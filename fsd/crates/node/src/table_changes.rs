//! Changes to an application's table: made here, or copied from the node that leads it.

use std::sync::Arc;

use futures_util::StreamExt;
use tokio::sync::oneshot;
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_client::AppId;
use yarn_sysfs_store::PendingWrite;

use crate::app::{NodeEvent, Version};
use crate::caller::Writer;
use crate::error::NodeError;
use crate::locked_app::LockedApp;
use crate::membership::{self, Derivation};
use crate::node::Node;
use crate::record::{AppRecord, ReplicaState};
use crate::record_store;
use crate::state::Content;
use crate::table::{Change, Listed, Outcome, Rules, Table};
use crate::view::Part;

/// This node's copy of a table that several nodes share.
#[derive(Clone, Default)]
pub struct TableCopy {
    pub table: Arc<Table>,
    /// `None` if replication has never had this table.
    pub replica: Option<ReplicaState>,
    /// For `sync.json`, in milliseconds since the epoch.
    pub stale_since: Option<u64>,
}

impl TableCopy {
    fn of(record: &AppRecord) -> Self {
        Self {
            table: record.table.clone(),
            replica: record.replica_state(),
            stale_since: record.stale_since,
        }
    }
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
            // A disk error fails no job: the store's spare copy survives a crash, and a power cut ends the
            // members anyway.
            tracing::warn!(app = %id, %error, "a change of members is not stored yet");
        }
        Ok(Some(outcome))
    }

    /// Waits for the changes that are in progress.
    pub async fn table_copy(&self, id: &AppId) -> Result<TableCopy, NodeError> {
        let read = |app: &LockedApp| Ok(TableCopy::of(&app.content()?.record));
        self.workers.with_app_lock(Writer::Yarn, id, read).await
    }

    /// Shows a copy, and stores it when the disk allows. No limit applies: the leader has accepted it.
    ///
    /// `incarnation` keeps it out of a view that was removed and added again.
    /// `begun` gets the write at once, so that the caller can follow it while the view changes.
    pub async fn store_table_copy(
        &self,
        id: &AppId,
        incarnation: u64,
        copy: TableCopy,
        begun: oneshot::Sender<PendingWrite>,
    ) -> Result<(), NodeError> {
        let store = move |app: &LockedApp| {
            let mut content = app.content()?;
            if content.record.incarnation != incarnation {
                return Err(NodeError::NoSuchApp(app.id.clone()));
            }
            let record = Arc::make_mut(&mut content.record);
            let before = TableCopy::of(record);
            record.set_replica_state(copy.replica);
            record.table = copy.table;
            record.stale_since = copy.stale_since;
            let record = content.record.clone();
            app.context.state().set(content);
            begun.send(app.store_table(&record)).ok();
            if let Err(error) = app.show_table(&before, &record) {
                tracing::warn!(app = %app.id, %error, "cannot update a view; trying again");
            }
            Ok(())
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
    pub async fn listed(&self, id: &AppId) -> Result<Arc<Listed>, NodeError> {
        self.workers
            .with_app_lock(Writer::Yarn, id, LockedApp::listed)
            .await
    }

    /// Stores every table whole from now on, as the last release reads them. Call it before the agent ends.
    pub async fn close(&self) {
        let in_parts: Vec<_> = {
            let mut state = self.context.state();
            state.is_closing = true;
            // One that has only a base may be about to store a change, under its lock.
            let apps = state
                .apps
                .iter()
                .filter(|(_, entry)| entry.on_disk.has_changes || entry.on_disk.base.is_some());
            apps.map(|(id, _)| id.clone()).collect()
        };
        let store_whole = async |id: AppId| {
            let put = |app: &LockedApp| Ok(record_store::put_table(&app.context, &app.content()?.record));
            // If this fails, the parts are still there.
            if let Ok(write) = self.workers.with_app_lock(Writer::Admin, &id, put).await {
                write.stored().await.ok();
            }
        };
        futures_util::stream::iter(in_parts)
            .for_each_concurrent(None, store_whole)
            .await;
    }
}

impl LockedApp {
    fn listed(&self) -> Result<Arc<Listed>, NodeError> {
        let Some(mut derivation) = self.take_derivation()? else {
            return Ok(membership::listed(self.read_document()?.as_deref())?.into());
        };
        let version = self.content()?.version();
        let listed = derivation.listed(|| self.read_document())?;
        self.keep_derivation(derivation, version).map(|()| listed)
    }

    fn take_derivation(&self) -> Result<Option<Box<Derivation>>, NodeError> {
        self.context.with_entry(&self.id, |entry| entry.derivation.take())
    }

    /// It is dropped if the document of that version has since turned out to be damaged.
    fn keep_derivation(
        &self,
        derivation: Box<Derivation>,
        version: Option<Version>,
    ) -> Result<(), NodeError> {
        let content = self.content()?;
        if content.version() != version {
            self.context.mark_dirty(&self.id);
            return Ok(());
        }
        self.context.state().set(Content {
            derived_bytes: derivation.membership().cost(),
            kept_bytes: derivation.cost(),
            ..content
        });
        self.context
            .with_entry(&self.id, |entry| entry.derivation = Some(derivation))
    }

    /// The write, if there is one, is the caller's to wait for.
    fn change_table(&self, change: &Change) -> Result<(Outcome, Option<PendingWrite>), NodeError> {
        let listed = match change {
            Change::Join { .. } => self.listed()?,
            _ => Arc::default(),
        };
        let mut content = self.content()?;
        let limits = self.context.limits();
        let rules = Rules {
            app: &self.id,
            now: now_ms(),
            max_members: limits.members,
            max_addresses: limits.addresses,
            listed: &listed,
        };
        let before = TableCopy::of(&content.record);
        let (outcome, edits) = before.table.decide(before.table.here(), change, &rules)?;
        let is_set = matches!(change, Change::SetAddress(_) | Change::MasterAddress(_));
        // An address may be there although its sync has failed.
        let is_unsaved = is_set && record_store::is_unsaved(&self.context.store, &self.id);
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
        let record = content.record.clone();
        self.reserve(content)?.commit();
        let write = self.store_table(&record);
        self.show_table(&before, &record).map(|()| (outcome, Some(write)))
    }

    /// The table is in effect, and is stored when the disk allows: a death must not wait for a sync.
    fn store_table(&self, record: &AppRecord) -> PendingWrite {
        self.context.notify(NodeEvent::Table(self.id.clone()));
        record_store::put_table(&self.context, record)
    }

    fn show_table(&self, before: &TableCopy, record: &AppRecord) -> Result<(), NodeError> {
        let announce = || {
            if record.table.here() != before.table.here() {
                // Which rows are this node's has changed.
                self.take_derivation()?;
            }
            if record.table.rows_changed_since(&before.table).next().is_some() {
                self.show_members(record.table.clone())?;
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
        announce().inspect_err(|_| self.context.mark_dirty(&self.id))
    }

    fn show_members(&self, table: Arc<Table>) -> Result<(), NodeError> {
        let version = self.content()?.version();
        let (derivation, changed) = match self.take_derivation()? {
            Some(mut derivation) => {
                let changed = derivation.follow(table, || self.read_document())?;
                (derivation, Some(changed))
            }
            None => {
                let document = self.read_document()?;
                (Derivation::new(document.as_deref(), table)?.into(), None)
            }
        };
        let membership = derivation.membership().clone();
        self.keep_derivation(derivation, version)?;
        self.announce(Part::Members(membership, changed))
    }
}
