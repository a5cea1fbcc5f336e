//! Whether a node is fit for the roll to go on. Pure.

use serde::{Deserialize, Serialize};
use yarn_sysfs_client::wire::aux_services::AuxServiceState;
use yarn_sysfs_client::wire::summary::NodeSummary;

use crate::nodes::Node;

/// How many requests to the NodeManager a healthy period must span. The first may have begun before the
/// period, and the last may still be running. So three prove that one was answered within it.
const FRESH_REQUESTS: u64 = 3;

/// What a node had before the roll first touched it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Baseline {
    /// Those that ran.
    services: Vec<String>,
    relay_error: Option<String>,
    /// For a node that was done and then failed: how long it must stay healthy this time.
    #[serde(default)]
    pub settle_ms: u64,
}

impl Baseline {
    pub fn of(summary: &NodeSummary) -> Self {
        let aux = &summary.status.aux_services;
        let running = aux
            .services
            .iter()
            .filter(|service| service.state == AuxServiceState::Running);
        Self {
            services: running.map(|service| service.name.clone()).collect(),
            relay_error: aux.relay_error.clone(),
            settle_ms: 0,
        }
    }
}

/// Why the node is not healthy. `listed` is the ResourceManager's list.
pub(super) fn fault(summary: &NodeSummary, listed: &[Node], before: &Baseline) -> Option<String> {
    if let Some(failure) = summary.failures().into_iter().next() {
        return Some(failure);
    }
    let (Some(yarn), Some(source)) = (&summary.status.yarn, summary.node_manager()) else {
        return Some("its daemon does not follow YARN".into());
    };
    if !source.ok {
        return Some(format!(
            "its NodeManager: {}",
            source.error.as_deref().unwrap_or("no answer yet")
        ));
    }
    // The ResourceManager lists a NodeManager that died as running for ten minutes, with its last health check.
    let is_current = |node: &&Node| {
        let times = node.health_checked_at.zip(summary.node_manager_started_at);
        Some(&node.id) == yarn.node_id.as_ref() && times.is_none_or(|(checked, started)| checked >= started)
    };
    let Some(node) = listed.iter().find(is_current) else {
        return Some("its NodeManager has not registered with the ResourceManager".into());
    };
    let aux = &summary.status.aux_services;
    let down = aux
        .services
        .iter()
        .find_map(|service| match (&service.error, service.state) {
            (Some(error), _) => Some(format!("service {}: {error}", service.name)),
            (None, AuxServiceState::Running | AuxServiceState::Draining) => None,
            // The NodeManager serves it until the node has no applications.
            (None, AuxServiceState::Starting) if service.kind.is_none() && service.warning.is_some() => None,
            (None, state) => Some(format!("service {} is {state}", service.name)),
        });
    // A site that keeps the NodeManager's manifest off has this error for good.
    let relay_error = aux
        .relay_error
        .as_ref()
        .filter(|_| aux.relay_error != before.relay_error);
    let wanted = summary.wanted_versions.keys();
    let missing = before
        .services
        .iter()
        .chain(wanted)
        .find(|name| !aux.services.iter().any(|it| it.name == **name));
    node.yarn_problem()
        .or(down)
        .or(missing.map(|name| format!("service {name} is missing")))
        .or(aux
            .manifest
            .error
            .as_ref()
            .map(|error| format!("manifest: {error}")))
        .or(relay_error.map(|error| format!("relays: {error}")))
}

/// Whether the daemon's word on its NodeManager is from after `earlier`, and so from after the command.
pub(super) fn has_heard_node_manager_since(earlier: &NodeSummary, now: &NodeSummary) -> bool {
    let requests = |summary: &NodeSummary| summary.node_manager().map_or(0, |source| source.requests);
    requests(now) >= requests(earlier) + FRESH_REQUESTS
}
