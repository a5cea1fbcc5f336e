//! A node in brief, for reports on a whole cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Status;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct NodeSummary {
    /// Its lists of applications and containers are empty.
    #[serde(flatten)]
    pub status: Status,
    pub application_count: u64,
    /// Of those that run.
    pub container_count: u64,
    /// Why the tree cannot be used, or the state disk takes no writes.
    pub fault: Option<String>,
    /// The names in `yarn.nodemanager.aux-services` that nobody runs.
    pub unserved: Vec<String>,
    /// Equal on nodes that have the same manifest in force.
    pub manifest_id: Option<String>,
    /// By name, the version of each service that the manifest gives to this node. The first release has no such list.
    pub wanted_versions: Option<BTreeMap<String, Option<String>>>,
    /// Each way in which the manifest's stages choose nodes, in words, and whether it chooses this one.
    pub stage_selectors: BTreeMap<String, bool>,
    /// By service, an entry that is not in use and has not failed either.
    pub unapplied_edits: BTreeMap<String, UnappliedEdit>,
    /// Milliseconds since 1970, by the node's clock.
    pub node_manager_started_at: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UnappliedEdit {
    /// It has the version that runs, so it will not be applied.
    SameVersion,
    /// It waits for its turn, or is starting. The service's error is of the version before.
    #[serde(other)]
    Pending,
}

impl NodeSummary {
    /// What makes jobs fail on this node.
    pub fn failures(&self) -> Vec<String> {
        let unserved = |name| format!("nobody runs {name}, which yarn.nodemanager.aux-services names");
        self.fault
            .iter()
            .cloned()
            .chain(self.unserved.iter().map(unserved))
            .collect()
    }

    /// [`NodeSummary::failures`], and [`Status::troubles`].
    pub fn troubles(&self) -> Vec<String> {
        [self.failures(), self.status.troubles()].concat()
    }
}
