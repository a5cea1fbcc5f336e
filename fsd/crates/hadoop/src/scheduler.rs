//! The ResourceManager's routes that read and change where containers can be placed.

use serde_json::{Value, json};
use yarn_sysfs_client::ContainerId;
use yarn_sysfs_net::{HttpError, found};

use crate::replies::ListedNode;
use crate::request::Request;
use crate::resource_manager::{ResourceManager, cluster_route};
use crate::scheduler_replies::{
    ClusterMetrics, Label, LabelList, MetricsReply, NodeList, NodeReport, OneNode, OneProperty, Scheduler,
    SchedulerReply, Size,
};

/// What becomes of containers that no longer fit. The values are `overCommitTimeout`, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(i32)]
pub enum Excess {
    /// The longest timeout, 24.8 days. A negative one would leave an earlier timeout in force, even
    /// one that has run out. The containers' ApplicationMasters get a preemption notice.
    Keep = i32::MAX,
    Kill = 0,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Term,
    Kill,
}

impl ResourceManager {
    /// `None` if the node has not registered, as just after a failover.
    pub async fn node(&self, id: &str) -> Result<Option<NodeReport>, HttpError> {
        let reply = self.json::<OneNode>(cluster_route(&["nodes", id])).await;
        Ok(self.recorded(found(reply))?.map(|reply| reply.node))
    }

    pub async fn running_nodes(&self) -> Result<Vec<NodeReport>, HttpError> {
        let list = self
            .json::<NodeList<_>>(cluster_route(&["nodes"]).query("states", "RUNNING"))
            .await?;
        Ok(list.nodes.map_or_else(Vec::new, |nodes| nodes.node))
    }

    /// In every state, those that have gone included.
    pub async fn all_nodes(&self) -> Result<Vec<ListedNode>, HttpError> {
        let list = self.json::<NodeList<_>>(cluster_route(&["nodes"])).await?;
        Ok(list.nodes.map_or_else(Vec::new, |nodes| nodes.node))
    }

    pub async fn metrics(&self) -> Result<ClusterMetrics, HttpError> {
        Ok(self
            .json::<MetricsReply>(cluster_route(&["metrics"]))
            .await?
            .cluster_metrics)
    }

    pub async fn scheduler(&self) -> Result<Scheduler, HttpError> {
        Ok(self
            .json::<SchedulerReply>(cluster_route(&["scheduler"]))
            .await?
            .scheduler)
    }

    /// A value of the ResourceManager's own configuration. It refuses a key that is not set.
    pub async fn setting(&self, key: &str) -> Result<String, HttpError> {
        let reply: OneProperty = self.json(Request::setting(key)).await?;
        Ok(reply.property.value)
    }

    pub async fn labels(&self) -> Result<Vec<Label>, HttpError> {
        let list = self
            .json::<Option<LabelList>>(cluster_route(&["get-node-labels"]))
            .await?;
        Ok(list.map_or_else(Vec::new, LabelList::into_vec))
    }

    /// Returns the label as the cluster then has it, if it does. Only an admin may add one.
    pub async fn add_exclusive_label(&self, name: &str) -> Result<Option<Label>, HttpError> {
        let plain = json!({"nodeLabelInfo": [{"name": name, "exclusivity": true}]});
        // Each release reads only one of these shapes, and takes the other for an empty list.
        for body in [plain.clone(), json!({"nodeLabelsInfo": plain})] {
            self.post(cluster_route(&["add-node-labels"]), body).await?;
            if let Some(label) = self.labels().await?.into_iter().find(|label| label.name == name) {
                return Ok(Some(label));
            }
        }
        Ok(None)
    }

    /// Replaces a node's label. Only an admin may.
    pub async fn set_label(&self, node: &str, label: Option<&str>) -> Result<(), HttpError> {
        let route = cluster_route(&["nodes", node, "replace-labels"]);
        let request = label
            .into_iter()
            .fold(route, |request, label| request.query("labels", label));
        self.post(request, json!({})).await
    }

    /// The ResourceManager applies the change after it has answered.
    pub async fn set_capacity(&self, node: &str, size: Size, excess: Excess) -> Result<(), HttpError> {
        let resource = json!({"memory": size.memory_mb, "vCores": size.vcores});
        let body = json!({"resource": resource, "overCommitTimeout": excess as i32});
        self.json::<Value>(cluster_route(&["nodes", node, "resource"]).post(body))
            .await?;
        Ok(())
    }

    /// Has the container's NodeManager send the signal.
    pub async fn signal(&self, container: ContainerId, signal: Signal) -> Result<(), HttpError> {
        let command = match signal {
            Signal::Term => "GRACEFUL_SHUTDOWN",
            Signal::Kill => "FORCEFUL_SHUTDOWN",
        };
        self.post(
            cluster_route(&["containers", &container.to_string(), "signal", command]),
            json!({}),
        )
        .await
    }

    /// For the routes that answer with an empty body.
    async fn post(&self, request: Request, body: Value) -> Result<(), HttpError> {
        self.call(request.post(body), &self.health, |_| Ok(())).await
    }
}
