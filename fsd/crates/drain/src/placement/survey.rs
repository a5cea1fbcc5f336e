//! What a drain must know of the cluster before it changes anything.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;
use yarn_sysfs_hadoop::scheduler_replies::{ClusterMetrics, NodeReport, Resource, Size};
use yarn_sysfs_net::HttpError;
use yarn_sysfs_yarn::YarnState;

use super::model::Shortfall;

/// In a larger cluster the list of nodes is costly, so its totals are tried first.
const SMALL_CLUSTER: u64 = 50;
/// The ResourceManager's word must not wait long for a NodeManager that hangs.
pub(super) const NODE_MANAGER_TIMEOUT: Duration = Duration::from_secs(4);
/// The plug-in sets this in the running NodeManager's configuration.
const SENDS_BACK_KEY: &str = "yarn.nodemanager.sysfs.sends-back";

pub(super) enum LabelUse {
    /// The cluster has labels off, or the daemon is told to use none.
    Off,
    Fit,
    Unfit(UnfitLabel),
}

/// Why the label of `[yarn] drain_label` cannot mark a drain, though labels are on.
#[derive(Debug, thiserror::Error)]
pub(super) enum UnfitLabel {
    #[error("it is not exclusive, so YARN would go on placing containers")]
    Shared,
    #[error(
        "yarn.node-labels.configuration-type is {0:.40?}, so the ResourceManager takes labels from elsewhere"
    )]
    NotCentralized(String),
    #[error("only the CapacityScheduler obeys labels")]
    OtherScheduler,
    #[error("a queue has preemption on, so YARN could preempt its containers from a node with that label")]
    Preemption,
    #[error("the ResourceManager did not add it; add it with `yarn rmadmin -addToClusterNodeLabels`")]
    NotAdded,
    #[error(transparent)]
    Refused(HttpError),
}

/// Adds the label to the cluster, if it can be used and is missing.
pub(super) async fn prepare_label(state: &YarnState) -> Result<LabelUse> {
    let name = &state.config.drain_label;
    if name.is_empty() || !has_labels_on(state).await? {
        return Ok(LabelUse::Off);
    }
    let source: Option<String> = setting(state, "yarn.node-labels.configuration-type").await?;
    if let Some(source) = source.filter(|it| ["distributed", "delegated-centralized"].contains(&it.as_str()))
    {
        return Ok(LabelUse::Unfit(UnfitLabel::NotCentralized(source)));
    }
    let resource_manager = &state.resource_manager;
    let scheduler = resource_manager.scheduler().await?;
    if !scheduler.is_capacity_scheduler() {
        return Ok(LabelUse::Unfit(UnfitLabel::OtherScheduler));
    }
    if scheduler.may_preempt() {
        return Ok(LabelUse::Unfit(UnfitLabel::Preemption));
    }
    let label = match resource_manager
        .labels()
        .await?
        .into_iter()
        .find(|label| label.name == *name)
    {
        Some(label) => Ok(Some(label)),
        None => resource_manager.add_exclusive_label(name).await,
    };
    Ok(match label {
        Ok(Some(label)) if label.exclusivity => LabelUse::Fit,
        Ok(Some(_)) => LabelUse::Unfit(UnfitLabel::Shared),
        Ok(None) => LabelUse::Unfit(UnfitLabel::NotAdded),
        Err(refusal) if is_refusal(&refusal) => LabelUse::Unfit(UnfitLabel::Refused(refusal)),
        Err(error) => return Err(error.into()),
    })
}

pub(super) async fn has_labels_on(state: &YarnState) -> Result<bool> {
    is_on(state, "yarn.node-labels.enabled").await
}

/// Whether YARN places opportunistic containers, and the NodeManager is not known to send them back.
pub(super) async fn keeps_opportunistic(state: &YarnState) -> Result<bool> {
    let is_placed = is_on(
        state,
        "yarn.resourcemanager.opportunistic-container-allocation.enabled",
    )
    .await?
        || is_on(state, "yarn.nodemanager.distributed-scheduling.enabled").await?;
    if !is_placed {
        return Ok(false);
    }
    let answer = timeout(NODE_MANAGER_TIMEOUT, state.node_manager.setting(SENDS_BACK_KEY)).await;
    Ok(!matches!(answer, Ok(Ok(value)) if value == "true"))
}

async fn is_on(state: &YarnState, key: &str) -> Result<bool> {
    let switch: Option<String> = setting(state, key).await?;
    Ok(switch.is_some_and(|switch| switch.eq_ignore_ascii_case("true")))
}

pub(super) async fn minimum_allocation(state: &YarnState) -> Result<Size> {
    Ok(Size {
        memory_mb: setting(state, "yarn.scheduler.minimum-allocation-mb")
            .await?
            .unwrap_or(1024),
        vcores: setting(state, "yarn.scheduler.minimum-allocation-vcores")
            .await?
            .unwrap_or(1),
    })
}

async fn maximum_allocation(state: &YarnState) -> Result<Size> {
    let maximum = async |resource, suffix| match setting(
        state,
        &format!("yarn.resource-types.{resource}.maximum-allocation"),
    )
    .await?
    {
        None => setting(state, &format!("yarn.scheduler.maximum-allocation-{suffix}")).await,
        set => Ok(set),
    };
    Ok(Size {
        memory_mb: maximum(Resource::MEMORY, "mb").await?.unwrap_or(8192),
        vcores: maximum(Resource::VCORES, "vcores").await?.unwrap_or(4),
    })
}

/// `None` if other nodes can take any request that this one could.
pub(super) async fn shortfall(state: &YarnState, own: &NodeReport, full: Size) -> Result<Option<Shortfall>> {
    let maximum = maximum_allocation(state).await?;
    let request = Size {
        memory_mb: maximum.memory_mb.min(full.memory_mb),
        vcores: maximum.vcores.min(full.vcores),
    };
    let custom = own
        .total_resource
        .as_ref()
        .map(Resource::custom)
        .unwrap_or_default();
    let metrics = state.resource_manager.metrics().await?;
    if metrics.active_nodes > SMALL_CLUSTER && custom.is_empty() && average_covers(&metrics, full, request) {
        return Ok(None);
    }
    let nodes = state.resource_manager.running_nodes().await?;
    // A node with the drain's label may shrink at any moment.
    let lasts =
        |node: &&NodeReport| node.id != own.id && !node.node_labels.contains(&state.config.drain_label);
    let others: Vec<_> = nodes
        .iter()
        .filter(lasts)
        .filter_map(|node| node.total_resource.as_ref())
        .collect();
    let mut needed = BTreeMap::from([
        (Resource::MEMORY, request.memory_mb),
        (Resource::VCORES, request.vcores),
    ]);
    needed.extend(custom);
    let live_applications = (metrics.apps_running.max(0) + metrics.apps_pending.max(0)).unsigned_abs();
    Ok(needed.into_iter().find_map(|(resource, amount)| {
        let elsewhere = others
            .iter()
            .map(|other| other.amount(resource))
            .max()
            .unwrap_or(0);
        (elsewhere < amount).then(|| Shortfall {
            resource: resource.into(),
            elsewhere,
            live_applications,
        })
    }))
}

/// Some other node is at least as large as their average.
fn average_covers(metrics: &ClusterMetrics, own: Size, request: Size) -> bool {
    let others = metrics.active_nodes + metrics.decommissioning_nodes - 1;
    metrics.total_mb.saturating_sub(own.memory_mb) / others >= request.memory_mb
        && metrics.total_virtual_cores.saturating_sub(own.vcores) / others >= request.vcores
}

/// The ResourceManager's own value counts. The site files stand in if it has none, or keeps it to admins.
async fn setting<T: FromStr<Err: Display>>(state: &YarnState, key: &str) -> Result<Option<T>> {
    match state.resource_manager.setting(key).await {
        Ok(text) => match text.trim().parse() {
            Ok(value) => Ok(Some(value)),
            Err(error) => anyhow::bail!("the ResourceManager's {key} is {text:.40?}: {error}"),
        },
        Err(HttpError::Refused { status, .. }) if status.is_client_error() => {
            Ok(state.conf.get_parsed(key)?)
        }
        Err(error) => Err(error.into()),
    }
}

/// Whether the active ResourceManager itself refuses, so that asking again would not help.
pub(super) fn is_refusal(error: &HttpError) -> bool {
    matches!(error, HttpError::Refused { status, exception, .. } if status.is_client_error() && !exception.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_average_leaves_out_this_node() {
        let request = Size {
            memory_mb: 1000,
            vcores: 2,
        };
        let own = Size {
            memory_mb: 9000,
            vcores: 2,
        };
        for (total_mb, total_virtual_cores, expected) in
            [(109_000, 202, true), (108_999, 202, false), (109_000, 201, false)]
        {
            let metrics = ClusterMetrics {
                active_nodes: 101,
                total_mb,
                total_virtual_cores,
                ..Default::default()
            };
            assert_eq!(
                average_covers(&metrics, own, request),
                expected,
                "{total_mb} {total_virtual_cores}"
            );
        }
    }
}
