//! The members of an application, and how a process becomes one.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

pub const READY: &str = "READY";
pub const UNREADY: &str = "RUNNING_BUT_UNREADY";
/// Of a kept member whose process has ended.
pub const STOPPED: &str = "STOPPED";
/// Stands in `members` for what is not known.
const UNKNOWN: &str = "-";

/// An instance of a component: one line of `members`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Member {
    pub component: String,
    pub index: Option<u32>,
    pub instance: Option<String>,
    pub hostname: Option<String>,
    pub ip: Option<String>,
    /// `READY`, `RUNNING_BUT_UNREADY` or `STOPPED`.
    pub state: String,
    pub ports: BTreeMap<String, u16>,
}

impl Member {
    pub fn is_ready(&self) -> bool {
        self.state == READY
    }

    /// Reads a line of `members`. Fields that a later release adds are ignored.
    pub fn from_line(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let component = words.next()?.into();
        let mut next = || {
            words
                .next()
                .map(|word| (word != UNKNOWN).then(|| word.to_owned()))
        };
        let (index, instance, hostname, ip, state, ports) =
            (next()?, next()?, next()?, next()?, next()?, next()?);
        let port = |pair: &str| {
            pair.split_once('=')
                .and_then(|(name, port)| Some((name.into(), port.parse().ok()?)))
        };
        Some(Self {
            component,
            index: index.and_then(|index| index.parse().ok()),
            instance,
            hostname,
            ip,
            state: state.unwrap_or_default(),
            ports: ports
                .iter()
                .flat_map(|ports| ports.split(','))
                .filter_map(port)
                .collect(),
        })
    }
}

/// Its line of `members`, without the newline.
impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let index = self.index.map(|index| index.to_string());
        f.write_str(&self.component)?;
        for field in [&index, &self.instance, &self.hostname, &self.ip] {
            write!(f, " {}", field.as_deref().unwrap_or(UNKNOWN))?;
        }
        let ports: Vec<_> = self
            .ports
            .iter()
            .map(|(name, port)| format!("{name}={port}"))
            .collect();
        write!(
            f,
            " {} {}",
            self.state,
            if ports.is_empty() {
                UNKNOWN.into()
            } else {
                ports.join(",")
            }
        )
    }
}

/// Makes a process a member until it ends. Asking again for the same process and component updates that member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Join {
    pub component: String,
    /// Default: the lowest free one.
    pub index: Option<u32>,
    /// Default: its instance name.
    pub hostname: Option<String>,
    /// Default: the address at which peers reach the process.
    pub ip: Option<String>,
    /// Whether it has no address, as a container without a network.
    #[serde(default)]
    pub no_ip: bool,
    #[serde(default)]
    pub ports: BTreeMap<String, u16>,
    /// The names of ports for which the daemon picks a free number.
    #[serde(default)]
    pub auto_ports: BTreeSet<String>,
    #[serde(default)]
    pub unready: bool,
    /// Whether a process that is a member already stays as ready as it is, whatever `unready` says.
    #[serde(default)]
    pub keep_readiness: bool,
    /// Whether the member stays listed, as `STOPPED`, when its process ends.
    #[serde(default)]
    pub keep: bool,
    /// The container that it runs in, whose `self/` then names it.
    pub container: Option<String>,
    /// For a launcher: the container's first process. Default: the caller.
    pub pid: Option<u32>,
    /// Whether the member is the caller's parent.
    #[serde(default)]
    pub parent: bool,
}

/// Why a member is unready. It is ready when it has no such cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum UnreadyCause {
    Stopping,
    Paused,
    NoAddress,
    /// Its own word, or that of its readiness check.
    #[default]
    #[serde(other)]
    Own,
}

/// Adds one cause of being unready, or takes it away.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Readiness {
    pub ready: bool,
    #[serde(default)]
    pub cause: UnreadyCause,
    /// One line for `status`, such as what a check printed.
    pub detail: Option<String>,
}

impl From<bool> for Readiness {
    fn from(ready: bool) -> Self {
        Self {
            ready,
            ..Self::default()
        }
    }
}

/// A member on this node that is not listed as ready.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct UnreadyMember {
    pub app: String,
    pub instance: String,
    pub container: Option<String>,
    pub reason: String,
}

/// The query of a request that sets an address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct AddressOptions {
    /// Whether it goes with `container`, or without that with the calling process.
    pub ephemeral: Option<bool>,
    pub container: Option<String>,
    /// Whether to fail with `conflict` if the name has another address.
    pub if_absent: Option<bool>,
}
