//! The node as the ResourceManager and the NodeManager describe it at one moment.

use yarn_sysfs_client::{ApplicationId, ContainerId};
use yarn_sysfs_hadoop::replies::{LocalApp, NodeInfo};
use yarn_sysfs_hadoop::scheduler_replies::{NodeReport, Size};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum NodeState {
    #[default]
    Active,
    /// YARN resizes the node itself, at every heartbeat.
    Decommissioning,
    /// Shut down, lost or decommissioned.
    Absent,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    pub state: NodeState,
    /// `None` before Hadoop 3.3.
    pub size: Option<Size>,
    /// The report takes `size` from one part of the ResourceManager, and the scheduler follows later.
    pub scheduler_lags: bool,
    pub custom_resources: Vec<String>,
    pub label: Option<String>,
    pub used: Size,
    /// By the ResourceManager's count, which includes those granted but not yet started.
    pub containers: u32,
    /// `None` while it does not answer.
    pub node_manager: Option<NodeManagerFacts>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct NodeManagerFacts {
    pub started: Option<u64>,
    /// The NodeManager copies this from the ResourceManager, and registers with it the next time.
    pub memory_mb: Option<u64>,
    /// Those that are being killed are still here.
    pub containers: Vec<ContainerId>,
    /// Those that have run here and not ended, whether or not they still have a container.
    pub applications: Vec<ApplicationId>,
}

impl Facts {
    pub(super) fn new(report: &NodeReport, node_manager: Option<NodeManagerFacts>) -> Self {
        let size = report.total_resource.as_ref().map(|total| total.size());
        let room = size.map(|size| size.memory_mb.saturating_sub(report.used_memory_mb));
        let scheduler_room = report.avail_memory_mb.max(0).unsigned_abs();
        let custom = report
            .total_resource
            .iter()
            .flat_map(|total| total.custom().into_keys());
        Self {
            state: match report.state.as_str() {
                "SHUTDOWN" | "LOST" | "DECOMMISSIONED" | "REBOOTED" => NodeState::Absent,
                "DECOMMISSIONING" => NodeState::Decommissioning,
                _ => NodeState::Active,
            },
            size,
            scheduler_lags: match report.state.as_str() {
                "NEW" => true,
                "RUNNING" => room.is_some_and(|room| room != scheduler_room),
                _ => false,
            },
            custom_resources: custom.map(Into::into).collect(),
            label: report.node_labels.first().cloned(),
            used: Size {
                memory_mb: report.used_memory_mb,
                vcores: report.used_virtual_cores,
            },
            containers: report.container_count(),
            node_manager,
        }
    }

    /// The NodeManager's count is the higher one while it stops what YARN has preempted.
    pub(super) fn containers_left(&self) -> u32 {
        let local = self
            .node_manager
            .as_ref()
            .map_or(0, |local| local.containers.len());
        self.containers.max(local.try_into().unwrap_or(u32::MAX))
    }
}

impl NodeManagerFacts {
    pub(super) fn new(info: &NodeInfo, apps: &[LocalApp]) -> Self {
        let live = || apps.iter().filter(|app| !app.has_ended());
        Self {
            started: info.nm_startup_time,
            memory_mb: info.memory_mb,
            containers: live().flat_map(|app| app.containers.iter().copied()).collect(),
            applications: live().map(|app| app.id).collect(),
        }
    }
}
