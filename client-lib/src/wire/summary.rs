//! A node in brief, for reports on a whole cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Status;
use super::aux_services::UnappliedEdit;
use super::containers::{ContainerInfo, ContainerKind, ContainerState};
use super::yarn::SourceStatus;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct NodeSummary {
    /// Its lists of applications, containers and members are empty.
    #[serde(flatten)]
    pub status: Status,
    pub application_count: u64,
    /// Of those that run, without the auxiliary services' own.
    pub container_count: u64,
    /// Why the tree cannot be used, or the state disk takes no writes.
    pub fault: Option<String>,
    /// The names in `yarn.nodemanager.aux-services` that nobody runs.
    pub unserved: Vec<String>,
    /// Equal on nodes that have the same manifest in force.
    pub manifest_id: Option<String>,
    /// By name, the version of each service that the manifest gives to this node.
    pub wanted_versions: BTreeMap<String, Option<String>>,
    /// Each way in which the manifest's stages choose nodes, in words, and whether it chooses this one.
    pub stage_selectors: BTreeMap<String, bool>,
    /// Each service's `unapplied_edit`, by name.
    pub unapplied_edits: BTreeMap<String, UnappliedEdit>,
    /// Milliseconds since 1970, by the node's clock.
    pub node_manager_started_at: Option<u64>,
}

impl NodeSummary {
    /// How its NodeManager answers. `None` if the daemon does not follow YARN.
    pub fn node_manager(&self) -> Option<&SourceStatus> {
        self.status.sources().find(|source| source.name == "node_manager")
    }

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

/// Counts those that run. An auxiliary service has a container too, but counts as a service.
pub fn count_containers(containers: &[ContainerInfo]) -> usize {
    let running = containers.iter().filter(|it| it.state == ContainerState::Running);
    running.filter(|it| it.kind != ContainerKind::Service).count()
}
