//! The table itself, and the edits that change it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use yarn_sysfs_client::{Address, AddressName, AppId};

use super::row::{NodeName, Row, RowId, TableAddress};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Table {
    /// The node that has this copy.
    here: NodeName,
    rows: BTreeMap<RowId, Arc<Row>>,
    /// The row at each index of each component.
    places: BTreeMap<String, BTreeMap<u32, RowId>>,
    addresses: BTreeMap<AddressName, TableAddress>,
}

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
            .get_key_value(self.places.get(component)?.get(&index.parse().ok()?)?);
        found.filter(|(_, row)| row.instance() == Some(instance))
    }

    pub(super) fn places_of(&self, component: &str) -> Option<&BTreeMap<u32, RowId>> {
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
        if let Some(row) = self.rows.remove(id)
            && let Some((component, index)) = row.place()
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
