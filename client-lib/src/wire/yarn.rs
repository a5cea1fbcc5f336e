//! What the daemon knows of YARN, and of other nodes' daemons.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct YarnStatus {
    /// The NodeManager's id, once it has answered.
    pub node_id: Option<String>,
    pub hadoop_version: Option<String>,
    pub sources: Vec<SourceStatus>,
    /// Present from the start of a drain until the node's capacity is restored.
    pub placement: Option<Placement>,
}

/// How a server that the daemon follows has been answering.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct SourceStatus {
    /// `node_manager`, `resource_manager`, `services_api` or `peer`.
    pub name: String,
    pub url: String,
    /// Whether the last request got a good answer.
    pub ok: bool,
    /// 0 while `ok`, and else the time since the last good answer. Null if this agent has had none.
    pub stale_seconds: Option<u64>,
    pub error: Option<String>,
    /// Since this agent started.
    pub requests: u64,
}

/// A drain, as the ResourceManager sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Placement {
    /// Whether it is known to have no room for another container here.
    pub stopped: bool,
    /// Its count of the node's containers, those granted but not yet started included.
    pub containers: Option<u32>,
    pub error: Option<String>,
}

/// The TCP listener, and the daemons that this one follows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct ClusterStatus {
    pub listen: Option<String>,
    pub tls: bool,
    /// The keys in force, oldest first.
    pub key_ids: Vec<u32>,
    /// Why they are not those of the token file.
    pub key_error: Option<String>,
    pub peers: Vec<SourceStatus>,
    /// The applications whose views here may be out of date.
    pub stale_apps: Vec<StaleApp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct StaleApp {
    pub app: String,
    /// Milliseconds since the epoch, as in the view's `sync.json`.
    pub since: u64,
    /// The hosts whose daemons this one waits for.
    pub waiting_for: Vec<String>,
    /// One line, which names those hosts and what is wrong with each.
    pub cause: String,
}
