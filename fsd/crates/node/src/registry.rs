//! What an application's processes have registered: members and addresses. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use yarn_sysfs_client::wire::members::{Member, READY, UNREADY};
use yarn_sysfs_client::{Address, AddressName};
use yarn_sysfs_store::Extra;

use crate::error::NodeError;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Registry {
    /// By name.
    pub addresses: Vec<StoredAddress>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub registrations: Vec<Registration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredAddress {
    #[serde(flatten)]
    pub address: Address,
    /// Of an ephemeral address: the key of the registration that it goes with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The attempt whose leader has listed this address. If that leader stops listing it, it was removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed_in: Option<u32>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// What lasts as long as one process: a member, or the owner of ephemeral addresses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Registration {
    /// Unique on its node.
    pub key: String,
    /// The NodeManager's id, if it is on another node.
    pub node: Option<String>,
    pub container: Option<String>,
    /// Only for one on this node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    pub member: Option<Member>,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Holder {
    pub pid: u32,
    /// In clock ticks since the boot.
    pub started: u64,
    pub boot: String,
}

/// An instance that the published document lists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedInstance {
    pub index: u32,
    pub container: Option<String>,
}

impl StoredAddress {
    pub fn new(address: Address, owner: Option<String>) -> Self {
        Self {
            address,
            owner,
            listed_in: None,
            extra: Extra::new(),
        }
    }
}

impl Registration {
    pub fn is_local(&self) -> bool {
        self.node.is_none()
    }

    fn is_same(&self, other: &Self) -> bool {
        self.key == other.key && self.node == other.node
    }

    fn place(&self) -> Option<(&str, u32)> {
        self.member
            .as_ref()
            .and_then(|member| Some((member.component.as_str(), member.index?)))
    }
}

impl Registry {
    pub fn members(&self) -> impl Iterator<Item = (&Registration, &Member)> {
        self.registrations
            .iter()
            .filter_map(|each| Some((each, each.member.as_ref()?)))
    }

    /// The registration of a member on this node.
    pub fn local_member(&self, instance: &str) -> Option<&Registration> {
        let is_it = |(each, member): &(&Registration, &Member)| {
            each.is_local() && member.instance.as_deref() == Some(instance)
        };
        self.members().find(is_it).map(|(each, _)| each)
    }

    /// Adds a registration, or replaces the one with its key. A member gets its index here, and keeps it.
    ///
    /// `listed` is what the document has of the member's component.
    pub fn register(
        &mut self,
        mut new: Registration,
        listed: &[ListedInstance],
    ) -> Result<Registration, NodeError> {
        let earlier = self.registrations.iter().position(|each| each.is_same(&new));
        let kept = earlier
            .and_then(|at| self.registrations[at].place())
            .map(|(_, index)| index);
        if let Some(member) = &mut new.member {
            let others = self
                .registrations
                .iter()
                .enumerate()
                .filter(|(at, _)| Some(*at) != earlier);
            let places = others.filter_map(|(_, other)| other.place());
            let held: BTreeSet<u32> = places
                .filter(|(name, _)| *name == member.component)
                .map(|(_, index)| index)
                .collect();
            let index = match kept.or(member.index) {
                Some(index) if held.contains(&index) => {
                    return Err(NodeError::Taken(format!(
                        "{}-{index} is already a member",
                        member.component
                    )));
                }
                Some(index) => index,
                None => free_index(&held, listed, new.container.as_deref()),
            };
            let instance = format!("{}-{index}", member.component);
            member.index = Some(index);
            member.hostname.get_or_insert_with(|| instance.clone());
            member.instance = Some(instance);
        }
        match earlier {
            Some(at) => self.registrations[at] = new.clone(),
            None => self.registrations.push(new.clone()),
        }
        Ok(new)
    }

    pub fn set_ready(&mut self, key: &str, ready: bool) {
        let own = self
            .registrations
            .iter_mut()
            .filter(|each| each.is_local() && each.key == key);
        for member in own.filter_map(|each| each.member.as_mut()) {
            member.state = if ready { READY } else { UNREADY }.into();
        }
    }

    /// Replaces the registrations of the other nodes that `is_replaced` picks. One whose index is taken is left out.
    pub fn replace_remote(
        &mut self,
        is_replaced: impl Fn(&str) -> bool,
        new: impl IntoIterator<Item = Registration>,
    ) {
        self.registrations
            .retain(|each| !each.node.as_deref().is_some_and(&is_replaced));
        let new: Vec<_> = new.into_iter().filter(|each| !each.is_local()).collect();
        let mut free: BTreeSet<_> = new.iter().filter_map(Registration::place).collect();
        for held in self.registrations.iter().filter_map(Registration::place) {
            free.remove(&held);
        }
        let fits: Vec<_> = new
            .iter()
            .map(|each| each.place().is_none_or(|place| free.remove(&place)))
            .collect();
        self.registrations.extend(
            new.into_iter()
                .zip(fits)
                .filter_map(|(each, fits)| fits.then_some(each)),
        );
    }

    pub fn address(&self, name: &AddressName) -> Option<&StoredAddress> {
        self.addresses.iter().find(|stored| stored.address.name == *name)
    }

    /// Returns false if exactly this address was already set.
    pub fn set_address(&mut self, new: StoredAddress, if_absent: bool) -> Result<bool, NodeError> {
        let at = match self
            .addresses
            .binary_search_by(|stored| stored.address.name.cmp(&new.address.name))
        {
            Ok(at) => at,
            Err(at) => {
                self.addresses.insert(at, new);
                return Ok(true);
            }
        };
        let present = &mut self.addresses[at];
        // The winner may be repeating a request whose reply was lost.
        let is_repeat = present.address.endpoint() == new.address.endpoint() && present.owner == new.owner;
        if present.address == new.address || (if_absent && is_repeat) {
            return Ok(false);
        }
        if if_absent {
            let (name, endpoint) = (&present.address.name, present.address.endpoint());
            return Err(NodeError::Taken(format!(
                "the address {name} is already {endpoint}"
            )));
        }
        if !new.address.is_newer_than(&present.address) {
            return Err(NodeError::StaleAddress(present.address.clone().into()));
        }
        *present = StoredAddress {
            extra: std::mem::take(&mut present.extra),
            ..new
        };
        Ok(true)
    }

    pub fn remove_address(&mut self, name: &AddressName) -> bool {
        let count = self.addresses.len();
        self.addresses.retain(|stored| stored.address.name != *name);
        self.addresses.len() < count
    }

    /// Drops ephemeral addresses whose owner has gone, and puts the rest in one order on every node.
    pub(crate) fn normalize(&mut self) {
        self.registrations
            .sort_by(|a, b| (&a.node, &a.key).cmp(&(&b.node, &b.key)));
        let keys: BTreeSet<_> = self.registrations.iter().map(|each| &each.key).collect();
        self.addresses
            .retain(|stored| stored.owner.as_ref().is_none_or(|owner| keys.contains(owner)));
    }

    pub fn address_owners(&self) -> BTreeMap<String, String> {
        self.addresses
            .iter()
            .filter_map(|it| Some((it.address.name.to_string(), it.owner.clone()?)))
            .collect()
    }
}

/// The index under which the document lists this container, or else the lowest that nobody has.
fn free_index(held: &BTreeSet<u32>, listed: &[ListedInstance], container: Option<&str>) -> u32 {
    let own = listed
        .iter()
        .find(|it| container.is_some() && it.container.as_deref() == container);
    if let Some(own) = own.filter(|own| !held.contains(&own.index)) {
        return own.index;
    }
    let listed: BTreeSet<u32> = listed.iter().map(|it| it.index).collect();
    (0..)
        .find(|index| !held.contains(index) && !listed.contains(index))
        .expect("members are limited")
}
