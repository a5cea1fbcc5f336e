//! The cluster's nodes, as the ResourceManager lists them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use yarn_sysfs_base::host_name::{is_among, is_same_host};
use yarn_sysfs_hadoop::replies::ListedNode;
use yarn_sysfs_hadoop::resource_manager::ResourceManager;

use crate::daemons::Daemons;

pub struct Fleet {
    pub resource_manager: ResourceManager,
    pub daemons: Daemons,
    pub selection: Selection,
}

/// A short host name matches the full one.
#[derive(Default)]
pub struct Selection {
    /// Empty for every node that is not decommissioned.
    pub only: Vec<String>,
    pub skipped: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Node {
    pub host: String,
    /// The NodeManager's, `HOST:PORT`.
    pub id: String,
    pub rack: String,
    /// Such as `RUNNING`, `UNHEALTHY` or `LOST`.
    pub yarn_state: String,
    pub yarn_health_report: Option<String>,
    /// When the NodeManager made the last health check that it has reported, by its own clock.
    #[serde(skip)]
    pub(crate) health_checked_at: Option<u64>,
    pub yarn_containers: u32,
    pub hadoop_version: Option<String>,
}

impl Node {
    pub fn is_running(&self) -> bool {
        self.yarn_state == "RUNNING"
    }

    /// Whether YARN cannot use it, though nobody has taken it out of service.
    pub(crate) fn is_down(&self) -> bool {
        !matches!(
            &*self.yarn_state,
            "RUNNING" | "NEW" | "DECOMMISSIONING" | "DECOMMISSIONED"
        )
    }

    /// Whether YARN has given its NodeManager up.
    pub(crate) fn has_ended(&self) -> bool {
        matches!(&*self.yarn_state, "LOST" | "SHUTDOWN" | "DECOMMISSIONED")
    }

    /// YARN's word on a node that is not running.
    pub(crate) fn yarn_problem(&self) -> Option<String> {
        let report = self
            .yarn_health_report
            .as_ref()
            .map(|report| format!(": {report}"))
            .unwrap_or_default();
        (!self.is_running()).then(|| format!("the ResourceManager lists it as {}{report}", self.yarn_state))
    }
}

impl From<ListedNode> for Node {
    fn from(listed: ListedNode) -> Self {
        let known = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        let in_id = listed
            .id
            .rsplit_once(':')
            .map_or(&*listed.id, |(host, _)| host)
            .to_owned();
        Self {
            host: known(listed.node_host_name).unwrap_or(in_id),
            id: listed.id,
            rack: listed.rack.unwrap_or_default(),
            yarn_state: listed.state,
            yarn_health_report: known(listed.health_report),
            health_checked_at: listed.last_health_update,
            yarn_containers: listed.num_containers,
            hadoop_version: known(listed.version),
        }
    }
}

impl Fleet {
    /// One for each host, by name. It is never empty.
    pub async fn nodes(&self) -> Result<Vec<Node>> {
        self.selection.apply(by_host(self.listed().await?))
    }

    /// A host whose NodeManager came back on another port is in it twice.
    pub(crate) async fn listed(&self) -> Result<Vec<Node>> {
        let listed = self
            .resource_manager
            .all_nodes()
            .await
            .context("cannot list the cluster's nodes")?;
        Ok(listed.into_iter().map(Node::from).collect())
    }
}

fn by_host(mut nodes: Vec<Node>) -> Vec<Node> {
    // The last entry of a host wins.
    nodes.sort_by_key(|node| match &*node.yarn_state {
        "RUNNING" => 3,
        "NEW" | "UNHEALTHY" | "DECOMMISSIONING" => 2,
        "DECOMMISSIONED" => 1,
        _ => 0,
    });
    let by_host: BTreeMap<_, _> = nodes.into_iter().map(|node| (node.host.clone(), node)).collect();
    by_host.into_values().collect()
}

impl Selection {
    pub(crate) fn is_all(&self) -> bool {
        self.only.is_empty() && self.skipped.is_empty()
    }

    fn apply(&self, mut nodes: Vec<Node>) -> Result<Vec<Node>> {
        for name in self.only.iter().chain(&self.skipped) {
            let is_listed = nodes.iter().any(|node| is_same_host(name, &node.host));
            ensure!(is_listed, "the ResourceManager lists no node {name:?}");
        }
        nodes.retain(|node| {
            let is_wanted = if self.only.is_empty() {
                node.yarn_state != "DECOMMISSIONED"
            } else {
                is_among(&node.host, &self.only)
            };
            is_wanted && !is_among(&node.host, &self.skipped)
        });
        ensure!(!nodes.is_empty(), "the ResourceManager lists no node to ask");
        Ok(nodes)
    }
}
