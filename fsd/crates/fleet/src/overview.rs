//! `cluster status`: releases, services, drains and problems.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use yarn_sysfs_client::wire::NodeState;
use yarn_sysfs_client::wire::summary::NodeSummary;

use crate::groups::{Group, by_cause, by_value, version_key};
use crate::nodes::Fleet;
use crate::survey::{Answer, DEPARTURE_GRACE, Pace, answered, silent};

#[derive(Serialize)]
pub struct Overview {
    /// The lowest among the nodes that answered.
    pub release: Option<String>,
    pub hadoop_version: Option<String>,
    /// Lowest first.
    pub releases: Vec<Group>,
    pub hadoop_versions: Vec<Group>,
    /// By name. A value is a version and a state.
    pub services: BTreeMap<String, Vec<Group>>,
    pub draining: Vec<String>,
    pub problems: Vec<Group>,
    /// The nodes that gave no usable answer, by cause.
    pub silent: Vec<Group>,
    /// The hosts that have left the cluster. They are not among `nodes`.
    pub departed: Vec<String>,
    pub nodes: Vec<Answer<NodeSummary>>,
}

impl Overview {
    pub async fn of(fleet: &Fleet, pace: Pace) -> Result<Self> {
        let mut nodes = fleet.summaries(fleet.nodes().await?, pace).await;
        let departed = fleet.take_departed(&mut nodes, DEPARTURE_GRACE);
        let releases = lowest_first(answered(&nodes).map(|(host, it)| (host, it.status.release.clone())));
        let hadoop_versions = lowest_first(nodes.iter().filter_map(|Answer { node, daemon, .. }| {
            let heard = || daemon.as_ref()?.status.yarn.as_ref()?.hadoop_version.clone();
            Some((&*node.host, node.hadoop_version.clone().or_else(heard)?))
        }));
        let is_draining = |(_, summary): &(_, &NodeSummary)| summary.status.node.state == NodeState::Draining;
        let of_yarn = nodes
            .iter()
            .filter_map(|it| Some((&*it.node.host, it.node.yarn_problem()?)));
        let of_daemons =
            answered(&nodes).flat_map(|(host, it)| it.troubles().into_iter().map(move |it| (host, it)));
        Ok(Self {
            release: releases.first().map(|group| group.value.clone()),
            hadoop_version: hadoop_versions.first().map(|group| group.value.clone()),
            releases,
            hadoop_versions,
            services: services(&nodes),
            draining: answered(&nodes)
                .filter(is_draining)
                .map(|(host, _)| host.into())
                .collect(),
            problems: by_cause(of_yarn.chain(of_daemons)),
            silent: silent(&nodes),
            departed,
            nodes,
        })
    }

    /// Whether every node answered, and has all that its jobs need.
    pub fn is_whole(&self) -> bool {
        self.nodes
            .iter()
            .all(|Answer { node, daemon, .. }| !node.is_down() && daemon.as_ref().is_some_and(serves_jobs))
    }

    pub fn summaries(&self) -> impl Iterator<Item = &NodeSummary> {
        answered(&self.nodes).map(|(_, summary)| summary)
    }
}

fn serves_jobs(summary: &NodeSummary) -> bool {
    // The ResourceManager lists a NodeManager that died as running for ten minutes.
    let node_manager_answers = summary.node_manager().is_none_or(|source| source.error.is_none());
    node_manager_answers && summary.status.stale_apps().is_empty() && summary.failures().is_empty()
}

pub(crate) fn services(nodes: &[Answer<NodeSummary>]) -> BTreeMap<String, Vec<Group>> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (host, summary) in answered(nodes) {
        for service in &summary.status.aux_services.services {
            let value = format!("{} {}", service.version.as_deref().unwrap_or("-"), service.state);
            by_name
                .entry(service.name.clone())
                .or_default()
                .push((host, value));
        }
    }
    by_name
        .into_iter()
        .map(|(name, said)| (name, by_value(said)))
        .collect()
}

fn lowest_first<'a>(versions: impl Iterator<Item = (&'a str, String)>) -> Vec<Group> {
    let mut groups = by_value(versions);
    groups.sort_by_key(|group| version_key(&group.value));
    groups
}
