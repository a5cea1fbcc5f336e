//! A table as it stands in its application's record. This node's rows name no node.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use yarn_sysfs_client::Address;
use yarn_sysfs_client::wire::members::{UNREADY, UnreadyCause};
use yarn_sysfs_store::Extra;

use super::data::{Edit, Table};
use super::row::{NodeName, Row, RowId, TableAddress};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored<'a> {
    addresses: Vec<StoredAddress>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    registrations: Vec<StoredRow<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    node: NodeName,
}

#[derive(Serialize, Deserialize)]
struct StoredRow<'a> {
    node: Option<NodeName>,
    #[serde(flatten)]
    row: Cow<'a, Row>,
}

#[derive(Serialize, Deserialize)]
struct StoredAddress {
    #[serde(flatten)]
    address: Address,
    /// The key of its owner's row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owner: Option<std::sync::Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owner_node: Option<NodeName>,
    #[serde(flatten)]
    extra: Extra,
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let unless_here = |node: &NodeName| (node != self.here()).then(|| node.clone());
        let rows = self.rows().map(|(id, row)| StoredRow {
            node: unless_here(&id.node),
            row: Cow::Borrowed(row),
        });
        let addresses = self.addresses().map(|entry| StoredAddress {
            address: entry.address.clone(),
            owner: entry.owner.as_ref().map(|id| id.key.clone()),
            owner_node: entry.owner.as_ref().and_then(|id| unless_here(&id.node)),
            extra: entry.extra.clone(),
        });
        let stored = Stored {
            addresses: addresses.collect(),
            registrations: rows.collect(),
            node: self.here().clone(),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored {
            addresses,
            mut registrations,
            node: here,
        } = Stored::deserialize(deserializer)?;
        let mut table = Self::new(here.clone());
        // Format 1.1 could hold an index twice. This node's row is applied last, and so keeps it.
        registrations.sort_by_key(|stored| stored.node.is_none());
        for StoredRow { node, row } in registrations {
            let mut row = row.into_owned();
            // Format 1.1 has the state, and not its causes.
            if row.member.as_ref().is_none_or(|member| member.state != UNREADY) {
                row.unready.clear();
            } else if row.unready.is_empty() {
                row.set_unready(UnreadyCause::Own, Some(""));
            }
            table.apply(&Edit::PutRow(node.unwrap_or(here.clone()), row.into()));
        }
        for StoredAddress {
            address,
            owner,
            owner_node,
            extra,
        } in addresses
        {
            let owner = owner.map(|key| {
                table.owner_of(RowId {
                    node: owner_node.unwrap_or(here.clone()),
                    key,
                })
            });
            table.apply(&Edit::PutAddress(
                TableAddress {
                    address,
                    owner,
                    extra,
                }
                .into(),
            ));
        }
        Ok(table)
    }
}

impl Table {
    /// Format 1.1 gives an owner's key, and not its node.
    fn owner_of(&self, named: RowId) -> RowId {
        if self.row(&named).is_some() {
            return named;
        }
        let found = self.rows().find(|(id, _)| id.key == named.key);
        found.map_or(named, |(id, _)| id.clone())
    }

    /// It changes when a member comes, goes or changes its state, and when an address changes.
    pub(crate) fn checksum(&self) -> u32 {
        let mut summary = Vec::new();
        for (id, row) in self.rows() {
            let state = row.member.as_ref().map_or("", |member| &member.state);
            summary.extend([&*id.node, &id.key, state].map(str::as_bytes).concat());
        }
        for TableAddress { address, .. } in self.addresses() {
            summary.extend(address.name.as_str().as_bytes());
            summary.extend(address.timestamp.to_le_bytes());
        }
        yarn_sysfs_store::checksum(&summary)
    }
}
