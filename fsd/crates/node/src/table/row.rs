//! What a table holds, and what makes each part safe to write into a view's files.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use yarn_sysfs_client::wire::members::{READY, STOPPED, UNREADY, UnreadyCause};
use yarn_sysfs_client::{Address, AppId, Endpoint, Member};
use yarn_sysfs_store::Extra;

use crate::word::is_word;

const MAX_PORTS: usize = 32;
const MAX_DETAIL_BYTES: usize = 256;

/// The host of a node's NodeManager. It is empty for a node that is alone.
pub type NodeName = Arc<str>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId {
    pub node: NodeName,
    pub key: Arc<str>,
}

/// What lasts as long as one process: a member, or the owner of ephemeral addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    /// Unique on its node.
    pub key: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    pub member: Option<Member>,
    /// Each cause of being unready, with its detail. The member's state follows from it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unready: BTreeMap<UnreadyCause, String>,
    /// Whether the member stays listed when its holder ends.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
    /// Whether the joiner chose its address. If not, a document that lists its container knows better.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub chose_address: bool,
    #[serde(flatten)]
    pub extra: Extra,
}

/// A process, named so that no later one can be taken for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Holder {
    pub pid: u32,
    /// In clock ticks since the boot.
    pub started: u64,
    pub boot: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableAddress {
    pub address: Address,
    /// The row that an ephemeral address goes with.
    pub owner: Option<RowId>,
    #[serde(default, skip_serializing_if = "Extra::is_empty")]
    pub extra: Extra,
}

impl Row {
    /// Its component and index.
    pub fn place(&self) -> Option<(&str, u32)> {
        let member = self.member.as_ref()?;
        Some((&member.component, member.index?))
    }

    pub fn instance(&self) -> Option<&str> {
        self.member.as_ref()?.instance.as_deref()
    }

    pub(crate) fn port_count(&self) -> usize {
        self.member.as_ref().map_or(0, |member| member.ports.len())
    }

    pub fn is_stopped(&self) -> bool {
        self.member.as_ref().is_some_and(|member| member.state == STOPPED)
    }

    /// Adds a cause of being unready, or with `None` takes it away.
    pub fn set_unready(&mut self, cause: UnreadyCause, detail: Option<&str>) {
        match detail {
            Some(detail) => {
                let detail = &detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)];
                self.unready.insert(cause, detail.into());
            }
            None => drop(self.unready.remove(&cause)),
        }
        self.update_state();
    }

    pub(super) fn update_state(&mut self) {
        if let Some(member) = &mut self.member {
            member.state = if self.unready.is_empty() { READY } else { UNREADY }.into();
        }
    }

    /// What stays of it when its holder has ended.
    pub(super) fn remains(&self) -> Option<Self> {
        let member = self.member.clone().filter(|_| self.keep)?;
        Some(Self {
            holder: None,
            member: Some(Member {
                state: STOPPED.into(),
                ..member
            }),
            unready: BTreeMap::new(),
            ..self.clone()
        })
    }

    /// Whether a row that a leader has placed is safe to show.
    pub fn check(&self) -> Result<(), String> {
        let is_safe = |name: &str| !name.is_empty() && is_word(name);
        if !self.container.as_deref().is_none_or(is_safe) {
            return Err("container: it is not one word".into());
        }
        let Some(member) = &self.member else {
            return Ok(());
        };
        check_member(member)?;
        let instance = self
            .place()
            .map(|(component, index)| format!("{component}-{index}"));
        if instance.is_none() || instance != member.instance {
            return Err("instance: it is not the component and the index".into());
        }
        if ![READY, UNREADY, STOPPED].contains(&member.state.as_str()) {
            return Err("state: it is unknown".into());
        }
        Ok(())
    }
}

impl TableAddress {
    pub fn check(&self, app: &AppId) -> Result<(), String> {
        let Address {
            app_id, host, port, ..
        } = &self.address;
        let endpoint = Endpoint::new(host, *port).map_err(|error| error.to_string())?;
        if app_id != app || endpoint.host != *host {
            return Err(format!("the address {} is not one of {app}", self.address.name));
        }
        Ok(())
    }
}

/// Whether each field is safe in a line of `members` and `hosts`, and the component as a file's name.
pub fn check_member(member: &Member) -> Result<(), String> {
    check_name("component", &member.component, 63)?;
    if let Some(instance) = &member.instance {
        check_name("instance", instance, 80)?;
    }
    if let Some(hostname) = &member.hostname {
        check_name("hostname", hostname, 253)?;
    }
    if member.ip.as_ref().is_some_and(|ip| ip.parse::<IpAddr>().is_err()) {
        return Err("ip: it is not an IP address".into());
    }
    for (name, port) in &member.ports {
        check_name("ports", name, 63)?;
        if *port == 0 {
            return Err("ports: a port is from 1 to 65535".into());
        }
    }
    if member.ports.len() > MAX_PORTS {
        return Err(format!("ports: a member has at most {MAX_PORTS}"));
    }
    Ok(())
}

fn check_name(field: &str, name: &str, most: usize) -> Result<(), String> {
    let is_plain = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if is_plain && starts_well && name.len() <= most && is_word(name) {
        return Ok(());
    }
    Err(format!(
        "{field}: use up to {most} letters, digits, '.', '_' and '-', starting with a letter or digit"
    ))
}
