//! Draining a node.

use serde::{Deserialize, Serialize};

use crate::AppId;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct DrainRequest {
    /// When to stop the containers that are left. Default: the deadline already set, or never.
    pub timeout_seconds: Option<u64>,
    /// Close the node to YARN even if other applications' requests then fail. It lasts until the drain ends.
    pub force: bool,
    /// Who starts the drain. It is ignored if one is on already. A request without it takes the drain over, as `operator`.
    pub owner: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct DrainReport {
    pub draining: bool,
    /// Null unless the node drains, or if an earlier release began the drain.
    pub owner: Option<String>,
    /// Milliseconds since the epoch.
    pub deadline: Option<u64>,
    /// The containers that a drain waits for, of those that the caller may see.
    pub remaining: Vec<String>,
    /// How many containers the ResourceManager counts on this node, while it drains.
    pub yarn_containers: Option<u32>,
    /// Whether nothing is left to wait for. With YARN attached, it takes YARN's word too.
    pub empty: bool,
    /// Why YARN has not done what the drain or undrain asks. The daemon keeps trying.
    pub warning: Option<String>,
    /// Whether the rest of this report has YARN's recent word in it. Null if YARN is not attached.
    pub yarn_answered: Option<bool>,
    /// During a drain, how many applications may still fetch data from this node. Null if that is not known.
    pub application_count: Option<u64>,
    /// Those of them that the caller may see.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub applications: Vec<AppId>,
    /// What an operator should know about this drain, although it works.
    pub notices: Vec<String>,
}
