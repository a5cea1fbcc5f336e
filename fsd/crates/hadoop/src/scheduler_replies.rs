//! What the ResourceManager answers about nodes, labels and queues.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::replies::list;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub memory_mb: u64,
    pub vcores: u64,
}

impl Size {
    pub const ZERO: Self = Self {
        memory_mb: 0,
        vcores: 0,
    };
}

#[derive(Deserialize)]
pub(crate) struct OneNode {
    pub node: NodeReport,
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
pub(crate) struct NodeList<T> {
    /// Naming a function makes the key required, though its value may be null.
    #[serde(deserialize_with = "Option::deserialize")]
    pub nodes: Option<Nodes<T>>,
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
pub(crate) struct Nodes<T> {
    #[serde(default, deserialize_with = "list")]
    pub node: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub id: String,
    pub state: String,
    #[serde(default, deserialize_with = "list")]
    pub node_labels: Vec<String>,
    /// Absent before Hadoop 3.3.
    pub total_resource: Option<Resource>,
    num_containers: u32,
    #[serde(default)]
    num_running_opport_containers: u32,
    #[serde(default)]
    num_queued_containers: u32,
    #[serde(rename = "usedMemoryMB")]
    pub used_memory_mb: u64,
    pub used_virtual_cores: u64,
    /// Negative on a node that holds more than its capacity.
    #[serde(rename = "availMemoryMB")]
    pub avail_memory_mb: i64,
}

impl NodeReport {
    /// The scheduler's own count can leave out opportunistic containers, and those that are queued.
    pub fn container_count(&self) -> u32 {
        self.num_containers.max(
            self.num_running_opport_containers
                .saturating_add(self.num_queued_containers),
        )
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    memory: u64,
    v_cores: u64,
    resource_informations: Option<ResourceList>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResourceList {
    #[serde(default, deserialize_with = "list")]
    resource_information: Vec<NamedResource>,
}

#[derive(Deserialize)]
struct NamedResource {
    name: String,
    value: i64,
}

impl Resource {
    pub const MEMORY: &str = "memory-mb";
    pub const VCORES: &str = "vcores";

    pub fn size(&self) -> Size {
        Size {
            memory_mb: self.memory,
            vcores: self.v_cores,
        }
    }

    /// What the node has besides memory and cores, such as GPUs.
    pub fn custom(&self) -> BTreeMap<&str, u64> {
        let all = self
            .resource_informations
            .iter()
            .flat_map(|list| &list.resource_information);
        all.filter(|each| each.value > 0 && ![Self::MEMORY, Self::VCORES].contains(&each.name.as_str()))
            .map(|each| (each.name.as_str(), each.value.unsigned_abs()))
            .collect()
    }

    pub fn amount(&self, name: &str) -> u64 {
        match name {
            Self::MEMORY => self.memory,
            Self::VCORES => self.v_cores,
            _ => self.custom().get(name).copied().unwrap_or(0),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MetricsReply {
    pub cluster_metrics: ClusterMetrics,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterMetrics {
    pub apps_pending: i64,
    pub apps_running: i64,
    pub active_nodes: u64,
    pub decommissioning_nodes: u64,
    #[serde(rename = "totalMB")]
    pub total_mb: u64,
    pub total_virtual_cores: u64,
}

/// Hadoop 3.5 wraps the list in an object of the same kind.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LabelList {
    #[serde(default, deserialize_with = "list")]
    node_label_info: Vec<Label>,
    node_labels_info: Option<Box<LabelList>>,
}

impl LabelList {
    pub fn into_vec(self) -> Vec<Label> {
        self.node_labels_info
            .map_or(self.node_label_info, |inner| inner.into_vec())
    }
}

#[derive(Deserialize)]
pub struct Label {
    pub name: String,
    /// Whether nodes with this label take only the requests that name it.
    pub exclusivity: bool,
}

#[derive(Deserialize)]
pub(crate) struct SchedulerReply {
    pub scheduler: Scheduler,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scheduler {
    /// The tree of queues. Its shape differs by scheduler and by release.
    scheduler_info: Value,
}

impl Scheduler {
    pub fn is_capacity_scheduler(&self) -> bool {
        ["type", "@xsi.type"]
            .iter()
            .any(|key| self.scheduler_info[key] == "capacityScheduler")
    }

    /// Whether any queue's containers can be preempted.
    pub fn may_preempt(&self) -> bool {
        fn search(value: &Value) -> bool {
            match value {
                Value::Array(items) => items.iter().any(search),
                Value::Object(fields) => {
                    let is_on = fields
                        .get("preemptionDisabled")
                        .is_some_and(|it| it == false || it == "false");
                    is_on || fields.values().any(search)
                }
                _ => false,
            }
        }
        search(&self.scheduler_info)
    }
}

/// `/conf?name=KEY`.
#[derive(Deserialize)]
pub(crate) struct OneProperty {
    pub property: Property,
}

#[derive(Deserialize)]
pub(crate) struct Property {
    pub value: String,
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use yarn_sysfs_net::http::parse_json;

    use super::*;

    #[test]
    fn finds_a_preempting_queue_at_any_depth() {
        for (disabled, expected) in [(json!(true), false), (json!(false), true), (json!("false"), true)] {
            let inner = json!({"queues": {"queue": {"preemptionDisabled": disabled}}});
            let queues = json!({"queue": [{"preemptionDisabled": true}, inner]});
            let scheduler = Scheduler {
                scheduler_info: json!({"queues": queues}),
            };
            assert_eq!(scheduler.may_preempt(), expected, "{disabled}");
        }
    }

    #[test]
    fn reads_labels_with_and_without_the_outer_object() {
        let plain = json!({"nodeLabelInfo": {"name": "gpu", "exclusivity": "true"}});
        for body in [json!({"nodeLabelsInfo": plain}), plain] {
            let labels = parse_json::<LabelList>(body.to_string().as_bytes())
                .unwrap()
                .into_vec();
            assert!(
                matches!(&labels[..], [Label { name, exclusivity: true }] if name == "gpu"),
                "{body}"
            );
        }
    }
}
