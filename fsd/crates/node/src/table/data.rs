//! The table itself, and the edits that change it.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use serde::{Deserialize, Serialize};
use yarn_sysfs_client::{Address, AddressName, AppId};

use super::row::{NodeName, Row, RowId, TableAddress};

/// Copies share their rows, so a change and a comparison cost what differs, and not the table's size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Table {
    /// The node that has this copy.
    here: NodeName,
    rows: OrdMap<RowId, Arc<Row>>,
    /// The row at each index of each component.
    places: OrdMap<String, OrdMap<u32, RowId>>,
    /// Of all members together.
    ports: usize,
    addresses: BTreeMap<AddressName, TableAddress>,
}

/// A row that differs between two tables.
pub struct RowChange<'a> {
    pub id: &'a RowId,
    pub before: Option<&'a Arc<Row>>,
    pub after: Option<&'a Arc<Row>>,
}

/// Its JSON is sent to peers, and stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// It takes the place of any other row with its index.
    PutRow(NodeName, Arc<Row>),
    /// The ephemeral addresses that it owns go with it.
    RemoveRow(RowId),
    PutAddress(Box<TableAddress>),
    RemoveAddress(AddressName),
}

impl Edit {
    /// Whether it is safe to show. Call it on whatever comes from another node.
    pub fn check(&self, app: &AppId) -> Result<(), String> {
        match self {
            Self::PutRow(_, row) => row.check(),
            Self::PutAddress(address) => address.check(app),
            Self::RemoveRow(_) | Self::RemoveAddress(_) => Ok(()),
        }
    }
}

impl Table {
    pub fn new(here: NodeName) -> Self {
        Self {
            here,
            ..Self::default()
        }
    }

    pub fn here(&self) -> &NodeName {
        &self.here
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.addresses.is_empty()
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = (&RowId, &Arc<Row>)> {
        self.rows.iter()
    }

    pub fn rows_changed_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = RowChange<'a>> {
        earlier.rows.diff(&self.rows).map(|item| {
            let (id, before, after) = match item {
                DiffItem::Add(id, row) => (id, None, Some(row)),
                DiffItem::Update { old, new } => (new.0, Some(old.1), Some(new.1)),
                DiffItem::Remove(id, row) => (id, Some(row), None),
            };
            RowChange { id, before, after }
        })
    }

    pub(crate) fn port_count(&self) -> usize {
        self.ports
    }

    pub fn row(&self, id: &RowId) -> Option<&Arc<Row>> {
        self.rows.get(id)
    }

    pub fn rows_of<'a>(&'a self, node: &'a NodeName) -> impl Iterator<Item = (&'a RowId, &'a Arc<Row>)> {
        let first = RowId {
            node: node.clone(),
            key: Arc::default(),
        };
        self.rows
            .range(first..)
            .take_while(move |(id, _)| id.node == *node)
    }

    /// Those of this node's processes.
    pub fn own_rows(&self) -> impl Iterator<Item = &Arc<Row>> {
        self.rows_of(&self.here).map(|(_, row)| row)
    }

    pub fn own_row(&self, key: &str) -> Option<&Arc<Row>> {
        self.row(&RowId {
            node: self.here.clone(),
            key: key.into(),
        })
    }

    /// The member called `COMPONENT-INDEX`.
    pub fn member(&self, instance: &str) -> Option<(&RowId, &Arc<Row>)> {
        let (component, index) = instance.rsplit_once('-')?;
        let found = self
            .rows
            .get_key_value(self.places.get(component)?.get(&index.parse::<u32>().ok()?)?);
        found.filter(|(_, row)| row.instance() == Some(instance))
    }

    pub(crate) fn places_of(&self, component: &str) -> Option<&OrdMap<u32, RowId>> {
        self.places.get(component)
    }

    /// By name.
    pub fn addresses(&self) -> impl ExactSizeIterator<Item = &TableAddress> {
        self.addresses.values()
    }

    pub fn address(&self, name: &AddressName) -> Option<&TableAddress> {
        self.addresses.get(name)
    }

    pub(crate) fn plain_addresses(&self) -> Vec<Address> {
        self.addresses().map(|entry| entry.address.clone()).collect()
    }

    pub fn apply(&mut self, edit: &Edit) {
        match edit {
            Edit::PutRow(node, row) => {
                let id = RowId {
                    node: node.clone(),
                    key: row.key.clone(),
                };
                self.take_row(&id);
                if let Some((component, index)) = row.place() {
                    let taken = self.places_of(component).and_then(|places| places.get(&index));
                    if let Some(other) = taken.cloned() {
                        self.apply(&Edit::RemoveRow(other));
                    }
                    self.places
                        .entry(component.into())
                        .or_default()
                        .insert(index, id.clone());
                }
                self.ports += row.port_count();
                self.rows.insert(id, row.clone());
            }
            Edit::RemoveRow(id) => {
                self.take_row(id);
                self.addresses
                    .retain(|_, address| address.owner.as_ref() != Some(id));
            }
            Edit::PutAddress(address) => {
                self.addresses
                    .insert(address.address.name.clone(), (**address).clone());
            }
            Edit::RemoveAddress(name) => drop(self.addresses.remove(name)),
        }
    }

    fn take_row(&mut self, id: &RowId) {
        let Some(row) = self.rows.remove(id) else { return };
        self.ports -= row.port_count();
        if let Some((component, index)) = row.place()
            && let Some(places) = self.places.get_mut(component)
        {
            places.remove(&index);
            if places.is_empty() {
                self.places.remove(component);
            }
        }
    }

    /// The edits that make this table from an empty one.
    pub fn edits(&self) -> Vec<Edit> {
        let rows = self
            .rows()
            .map(|(id, row)| Edit::PutRow(id.node.clone(), row.clone()));
        let addresses = self
            .addresses()
            .map(|address| Edit::PutAddress(address.clone().into()));
        rows.chain(addresses).collect()
    }

    /// The edits that make this table from `earlier`.
    pub(crate) fn edits_since(&self, earlier: &Self) -> Vec<Edit> {
        let rows = self.rows_changed_since(earlier).map(|change| match change.after {
            Some(row) => Edit::PutRow(change.id.node.clone(), row.clone()),
            None => Edit::RemoveRow(change.id.clone()),
        });
        let removed = earlier
            .addresses
            .keys()
            .filter(|name| !self.addresses.contains_key(*name))
            .map(|name| Edit::RemoveAddress(name.clone()));
        // An owner that has moved to another index may have lost its addresses on the way.
        let put = self
            .addresses()
            .filter(|it| it.owner.is_some() || earlier.address(&it.address.name) != Some(it))
            .map(|address| Edit::PutAddress(address.clone().into()));
        rows.chain(removed).chain(put).collect()
    }

    /// The same table, once this node has learnt its name.
    pub fn renamed(&self, here: NodeName) -> Self {
        let rename = |node: &mut NodeName| {
            if *node == self.here {
                *node = here.clone();
            }
        };
        let mut table = Self::new(here.clone());
        for mut edit in self.edits() {
            match &mut edit {
                Edit::PutRow(node, _) => rename(node),
                Edit::PutAddress(address) => address.owner.iter_mut().for_each(|id| rename(&mut id.node)),
                Edit::RemoveRow(_) | Edit::RemoveAddress(_) => {}
            }
            table.apply(&edit);
        }
        table
    }
}
