//! The bodies of API requests and replies, and of the tree's JSON files.
//!
//! Readers ignore fields that they do not know, and every field added later has a default.

pub mod aux_services;
pub mod containers;
pub mod drain;
pub mod health;
pub mod members;
pub mod summary;
pub mod yarn;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Address, AppId};

/// The error codes that the core routes return. A newer server may return others.
pub mod codes {
    pub const INVALID_REQUEST: &str = "invalid_request";
    pub const INVALID_DOCUMENT: &str = "invalid_document";
    pub const LIMIT_EXCEEDED: &str = "limit_exceeded";
    pub const STALE_ADDRESS: &str = "stale_address";
    pub const NOT_FOUND: &str = "not_found";
    pub const UNAUTHENTICATED: &str = "unauthenticated";
    pub const FORBIDDEN: &str = "forbidden";
    pub const PRECONDITION_FAILED: &str = "precondition_failed";
    pub const CONFLICT: &str = "conflict";
    pub const DRAINING: &str = "draining";
    pub const UNENFORCEABLE: &str = "unenforceable";
    pub const UNSUPPORTED_OPERATION: &str = "unsupported_operation";
    pub const STORAGE_FAILED: &str = "storage_failed";
    pub const UNAVAILABLE: &str = "unavailable";
    pub const INTERNAL: &str = "internal";
}

/// The body of every reply that is not a success.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ErrorBody {
    /// Stable, for programs.
    pub code: String,
    /// For people.
    pub message: String,
    /// The server's release.
    #[serde(default)]
    pub release: String,
}

/// What a server can do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Handshake {
    pub release: String,
    /// Path prefixes, such as `v1`.
    pub api_versions: Vec<String>,
    /// The OpenAPI `operationId` of each route.
    pub operations: Vec<String>,
    /// The version of the stored state that it writes, as `MAJOR.MINOR`.
    pub state_format: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum NodeState {
    #[default]
    Running,
    Draining,
    /// A state from a later release.
    #[serde(other)]
    Unknown,
}

/// `node.json`
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeInfo {
    pub state: NodeState,
    pub host: String,
    /// When a drain stops the containers that are left, in milliseconds since the epoch.
    pub drain_deadline: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AppInfo {
    pub id: AppId,
    pub user: String,
    pub uid: u32,
    /// Who added it, and so who removes it: `api`, `run`, `yarn` and so on.
    pub origin: String,
    /// The view's path on the host.
    pub path: String,
    /// The size of `service.json`, once one is published.
    pub document_bytes: Option<u64>,
    pub addresses: Vec<Address>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AppList {
    pub apps: Vec<AppInfo>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Published {
    /// False when the document equals the current one.
    pub changed: bool,
    /// Entries that were left out of the derived files, and why.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SetAddress {
    pub host: String,
    pub port: u16,
    /// Default: the attempt of the current record, or 0.
    pub attempt_id: Option<u32>,
    /// Milliseconds since the epoch. Default: now.
    pub timestamp: Option<u64>,
}

/// `addresses.json`
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AddressList {
    pub addresses: Vec<Address>,
}

/// One of the daemon's processes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ProcessInfo {
    /// `supervisor`, `server` or `agent`.
    pub role: String,
    pub pid: u32,
    /// How often it has been replaced after a failure.
    pub restarts: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Status {
    pub release: String,
    pub node: NodeInfo,
    /// The mount point.
    pub mount: String,
    pub processes: Vec<ProcessInfo>,
    /// Those that the caller may see.
    pub apps: Vec<AppInfo>,
    pub containers: Vec<containers::ContainerInfo>,
    /// This node's members that are not ready, in the applications that the caller may see.
    pub unready_members: Vec<members::UnreadyMember>,
    pub aux_services: aux_services::AuxServicesStatus,
    /// Present when the daemon follows YARN.
    pub yarn: Option<yarn::YarnStatus>,
    /// Present when the daemon listens on TCP.
    pub cluster: Option<yarn::ClusterStatus>,
    /// What needs an operator, such as a damaged record that was set aside.
    pub problems: Vec<String>,
}

impl Status {
    /// Every server that the daemon follows: YARN's, and other nodes' daemons.
    pub fn sources(&self) -> impl Iterator<Item = &yarn::SourceStatus> {
        let peers = self.cluster.iter().flat_map(|cluster| &cluster.peers);
        self.yarn.iter().flat_map(|yarn| &yarn.sources).chain(peers)
    }

    /// The applications whose views on this node may be out of date.
    pub fn stale_apps(&self) -> &[yarn::StaleApp] {
        self.cluster.as_ref().map_or(&[], |cluster| &cluster.stale_apps)
    }

    /// A line for each cause, since one node that is away can hold up many applications.
    fn describe_stale_apps(&self) -> impl Iterator<Item = String> {
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for stale in self.stale_apps() {
            by_cause.entry(&stale.cause).or_default().push(&stale.app);
        }
        by_cause.into_iter().map(|(cause, apps)| match apps.len() - 1 {
            0 => format!("the view of {} is stale: {cause}", apps[0]),
            more => format!("the views of {} and {more} more are stale: {cause}", apps[0]),
        })
    }

    /// [`Status::problems`], and the errors of every other part, each with its subject.
    pub fn troubles(&self) -> Vec<String> {
        let aux = &self.aux_services;
        let placement = self.yarn.as_ref().and_then(|yarn| yarn.placement.as_ref());
        let errors = [
            ("manifest", aux.manifest.error.as_ref()),
            ("relays", aux.relay_error.as_ref()),
            ("drain", placement.and_then(|placement| placement.error.as_ref())),
            (
                "token file",
                self.cluster
                    .as_ref()
                    .and_then(|cluster| cluster.key_error.as_ref()),
            ),
        ];
        let services = aux
            .services
            .iter()
            .map(|service| (service.name.as_str(), service.error.as_ref()));
        let sources = self
            .sources()
            .map(|source| (source.name.as_str(), source.error.as_ref()));
        let errors = errors.into_iter().chain(services).chain(sources);
        let described = errors.filter_map(|(subject, error)| Some(format!("{subject}: {}", error?)));
        self.problems
            .iter()
            .cloned()
            .chain(described)
            .chain(self.describe_stale_apps())
            .collect()
    }
}
