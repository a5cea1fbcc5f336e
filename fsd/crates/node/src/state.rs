//! What the node holds in memory. It is behind one mutex, which is never held across I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use yarn_sysfs_client::AppId;
use yarn_sysfs_store::{DocumentHeader, Store, StoreError};

use crate::app::{App, ContainerFiles, Version};
use crate::budget::{Account, Budget, Cost};
use crate::caller::Writer;
use crate::drain::{self, Drain};
use crate::error::NodeError;
use crate::limits::NodeLimits;
use crate::membership::{Derivation, Identities};
use crate::record::AppRecord;
use crate::record_parts::{self, OnDisk};
use crate::render::NodeFiles;

#[derive(Default)]
pub struct State {
    pub apps: BTreeMap<AppId, Entry>,
    /// Applications that are removed, but may still be in the tree, with the locks of their views.
    pub removed: BTreeMap<AppId, ViewLock>,
    pub node_files: NodeFiles,
    /// Rises with each change of `node_files`.
    pub generation: u64,
    /// The generation that the root of the tree has.
    pub root_generation: u64,
    pub drain: Option<Drain>,
    /// The agent is about to end, and its successor may be a release that reads only whole records.
    pub is_closing: bool,
    budget: Budget,
    /// The growth of each change that is being stored.
    reserved: BTreeMap<AppId, (Account, Cost)>,
}

/// Held while a view is rendered and announced.
pub type ViewLock = Arc<Mutex<()>>;

pub struct Entry {
    /// Change it through [`State::set`], which keeps the budget.
    pub content: Content,
    /// Change them through [`State::set_containers`], for the same reason.
    pub containers: BTreeMap<String, ContainerFiles>,
    pub identities: Identities,
    /// Of the present document, once a member has changed. Only a holder of the application's lock uses it.
    pub derivation: Option<Box<Derivation>>,
    pub on_disk: OnDisk,
    /// The view's `hosts`. It is kept only for containers that have an `etc-hosts` of their own.
    pub hosts: Option<Bytes>,
    pub view_lock: ViewLock,
    /// Any file of the view may differ, so the next change renders all of it.
    pub is_dirty: bool,
    pub containers_are_dirty: bool,
    /// The generation of the node's files that the view has.
    pub generation: u64,
}

impl Entry {
    pub fn needs_hosts(&self) -> bool {
        self.hosts_copies() > 0
    }

    fn hosts_copies(&self) -> u64 {
        self.containers
            .values()
            .filter(|files| files.own_hosts.is_some())
            .count() as u64
    }

    fn cost(&self) -> Cost {
        self.content.cost(self.hosts_copies())
    }
}

/// The part of an application that is stored, and counted.
#[derive(Clone)]
pub struct Content {
    pub record: Arc<AppRecord>,
    pub document: Option<DocumentHeader>,
    /// Of the files that list members. After a restart it is known once the view has been checked.
    pub derived_bytes: u64,
    /// Of the entry's derivation.
    pub kept_bytes: u64,
}

impl Content {
    pub fn new(record: AppRecord) -> Self {
        Self {
            record: record.into(),
            document: None,
            derived_bytes: 0,
            kept_bytes: 0,
        }
    }

    pub fn version(&self) -> Option<Version> {
        self.document.map(|header| Version(header.version))
    }

    pub fn snapshot(&self) -> App {
        App {
            id: self.record.id.clone(),
            owner: self.record.owner(),
            origin: self.record.origin.clone(),
            is_unverified: self.record.unverified,
            document_bytes: self.document.map(|header| header.bytes),
            version: self.version(),
            addresses: self.record.table.plain_addresses(),
            table: self.record.table.clone(),
        }
    }

    /// Each of `hosts_copies` containers repeats `hosts`, which is at most a third of the derived files.
    fn cost(&self, hosts_copies: u64) -> Cost {
        Cost::of(
            &self.record,
            self.document.map_or(0, |header| header.bytes),
            self.kept_bytes + self.derived_bytes + hosts_copies * (self.derived_bytes / 3),
        )
    }
}

impl State {
    /// It blocks. No limit applies: whatever was accepted is loaded again.
    pub fn load(store: &Store) -> Result<Self, StoreError> {
        let mut state = Self {
            drain: store.get(drain::KIND, drain::KEY)?,
            ..Self::default()
        };
        let mut headers = store.documents().headers()?;
        for (record, on_disk) in record_parts::load(store)? {
            let id = record.id.clone();
            state.set(Content {
                document: headers.remove(&id),
                ..Content::new(record)
            });
            state.apps.entry(id).and_modify(|entry| entry.on_disk = on_disk);
        }
        for orphan in headers.keys() {
            // It is tried again before the name gets a new owner.
            if let Err(error) = store
                .documents()
                .set_aside(orphan, "its application has no record")
            {
                tracing::warn!(%error, "a document with no application stays where it is");
            }
        }
        Ok(state)
    }

    /// Whether there is room for an application to have this content.
    pub fn check_room(
        &self,
        writer: Writer,
        content: &Content,
        limits: &NodeLimits,
    ) -> Result<(), NodeError> {
        self.budget
            .check(writer, Account::of(&content.record), self.growth(content), limits)
    }

    /// Keeps the room for this content from other changes, until [`State::end_reservation`].
    pub fn reserve(
        &mut self,
        writer: Writer,
        content: &Content,
        limits: &NodeLimits,
    ) -> Result<(), NodeError> {
        self.check_room(writer, content, limits)?;
        let (account, growth) = (Account::of(&content.record), self.growth(content));
        self.budget.charge(account, growth);
        self.reserved.insert(content.record.id.clone(), (account, growth));
        Ok(())
    }

    pub fn end_reservation(&mut self, id: &AppId) {
        if let Some((account, growth)) = self.reserved.remove(id) {
            self.budget.release(account, growth);
        }
    }

    fn growth(&self, content: &Content) -> Cost {
        match self.apps.get(&content.record.id) {
            Some(entry) => content.cost(entry.hosts_copies()).beyond(entry.cost()),
            None => content.cost(0),
        }
    }

    /// Adds an application, or replaces its content.
    pub fn set(&mut self, mut content: Content) {
        self.end_reservation(&content.record.id);
        if let Some(entry) = self.apps.get_mut(&content.record.id) {
            self.budget
                .release(Account::of(&entry.content.record), entry.cost());
            if content.version() != entry.content.version() {
                (entry.derivation, content.kept_bytes) = (None, 0);
            }
            entry.content = content;
            self.budget
                .charge(Account::of(&entry.content.record), entry.cost());
        } else {
            self.budget.charge(Account::of(&content.record), content.cost(0));
            let id = content.record.id.clone();
            let entry = Entry {
                hosts: None,
                content,
                containers: BTreeMap::new(),
                identities: Identities::default(),
                derivation: None,
                on_disk: OnDisk::default(),
                view_lock: ViewLock::default(),
                is_dirty: true,
                containers_are_dirty: false,
                generation: 0,
            };
            self.apps.insert(id, entry);
        }
    }

    pub fn remove(&mut self, id: &AppId) {
        if let Some(entry) = self.apps.remove(id) {
            self.budget
                .release(Account::of(&entry.content.record), entry.cost());
            self.removed.insert(id.clone(), entry.view_lock);
        }
    }

    pub fn set_containers(
        &mut self,
        id: &AppId,
        containers: BTreeMap<String, ContainerFiles>,
    ) -> Result<(), NodeError> {
        let entry = self
            .apps
            .get_mut(id)
            .ok_or_else(|| NodeError::NoSuchApp(id.clone()))?;
        let account = Account::of(&entry.content.record);
        self.budget.release(account, entry.cost());
        entry.containers = containers;
        self.budget.charge(account, entry.cost());
        entry.containers_are_dirty = true;
        entry.is_dirty |= entry.needs_hosts() && entry.hosts.is_none();
        Ok(())
    }

    /// Whether one more container may have an `etc-hosts` of its own.
    pub fn check_room_for_hosts(
        &self,
        writer: Writer,
        id: &AppId,
        limits: &NodeLimits,
    ) -> Result<(), NodeError> {
        let entry = self
            .apps
            .get(id)
            .ok_or_else(|| NodeError::NoSuchApp(id.clone()))?;
        let growth = entry.content.cost(entry.hosts_copies() + 1).beyond(entry.cost());
        self.budget
            .check(writer, Account::of(&entry.content.record), growth, limits)
    }

    pub fn is_behind(&self, entry: &Entry) -> bool {
        entry.is_dirty || entry.containers_are_dirty || entry.generation != self.generation
    }

    /// Notes the views in the tree that belong to no application. Returns all that must appear or go.
    pub fn compare_with_tree(&mut self, in_tree: &BTreeSet<AppId>) -> Vec<AppId> {
        for id in in_tree.iter().filter(|id| !self.apps.contains_key(*id)) {
            self.removed.entry(id.clone()).or_default();
        }
        let missing = self.apps.keys().filter(|id| !in_tree.contains(*id));
        missing.chain(self.removed.keys()).cloned().collect()
    }
}
