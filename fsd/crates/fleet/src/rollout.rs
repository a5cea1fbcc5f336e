//! `cluster aux list`: which nodes have applied a manifest.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tokio::time::{Instant, sleep_until};
use yarn_sysfs_client::wire::aux_services::AuxServiceState;
use yarn_sysfs_client::wire::summary::NodeSummary;

use crate::groups::{Group, by_cause};
use crate::nodes::Fleet;
use crate::overview::{answered, services, silent};
use crate::survey::{Answer, Limits};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct Rollout {
    /// Names the manifest that the nodes are compared with.
    pub manifest_id: Option<String>,
    pub services: BTreeMap<String, Vec<Group>>,
    pub applied: Vec<String>,
    /// These three are by cause.
    pub waiting: Vec<Group>,
    pub failed: Vec<Group>,
    /// The first release does not say which manifest it has.
    pub unknown: Vec<Group>,
    pub silent: Vec<Group>,
    pub nodes: Vec<Answer<NodeSummary>>,
}

#[derive(Debug, PartialEq)]
enum Progress {
    Applied,
    Waiting(String),
    Failed(String),
    Unknown,
}

impl Rollout {
    /// Without a `manifest_id`, the nodes are compared with the manifest that any of them loaded last.
    pub async fn of(fleet: &Fleet, limits: Limits, manifest_id: Option<String>) -> Result<Self> {
        Ok(Self::new(fleet.summaries(fleet.nodes().await?, limits).await, manifest_id))
    }

    /// Asks again until no node is worth waiting for, one has failed, or `timeout` has passed.
    pub async fn wait(
        fleet: &Fleet,
        limits: Limits,
        manifest_id: &str,
        timeout: Duration,
        mut on_round: impl FnMut(&Self),
    ) -> Result<Self> {
        let (nodes, deadline) = (fleet.nodes().await?, Instant::now() + timeout);
        let mut failed_before = Vec::new();
        loop {
            let now = Self::new(fleet.summaries(nodes.clone(), limits).await, Some(manifest_id.into()));
            let failed: Vec<_> = now.failed.iter().flat_map(|group| group.hosts.clone()).collect();
            // Just after an edit, a service can still show the error of the version before.
            let has_failed = failed.iter().any(|host| failed_before.contains(host));
            let is_settled = now.waiting.is_empty() && now.silent.is_empty() && failed.is_empty();
            if has_failed || is_settled || Instant::now() >= deadline {
                return Ok(now);
            }
            on_round(&now);
            failed_before = failed;
            sleep_until(deadline.min(Instant::now() + POLL_INTERVAL)).await;
        }
    }

    pub fn is_complete(&self) -> bool {
        self.applied.len() == self.nodes.len()
    }

    fn new(nodes: Vec<Answer<NodeSummary>>, manifest_id: Option<String>) -> Self {
        let manifest_id = manifest_id.or_else(|| {
            let with_id = answered(&nodes).map(|(_, summary)| summary).filter(|it| it.manifest_id.is_some());
            with_id.max_by_key(|it| it.status.aux_services.manifest.loaded_at)?.manifest_id.clone()
        });
        let (mut applied, mut waiting, mut failed, mut unknown) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (host, summary) in answered(&nodes) {
            match progress(summary, manifest_id.as_deref()) {
                Progress::Applied => applied.push(host.to_owned()),
                Progress::Waiting(why) => waiting.push((host, why)),
                Progress::Failed(why) => failed.push((host, why)),
                Progress::Unknown => unknown.push((
                    host,
                    format!("release {} does not say which manifest it has", summary.status.release),
                )),
            }
        }
        let [waiting, failed, unknown] = [waiting, failed, unknown].map(by_cause);
        Self {
            manifest_id,
            services: services(&nodes),
            applied,
            waiting,
            failed,
            unknown,
            silent: silent(&nodes),
            nodes,
        }
    }
}

fn progress(summary: &NodeSummary, manifest_id: Option<&str>) -> Progress {
    let aux = &summary.status.aux_services;
    let Some(wanted) = &summary.wanted_versions else { return Progress::Unknown };
    let manifest_error = aux.manifest.error.as_ref().map(|error| format!("manifest: {error}"));
    if summary.manifest_id.as_deref() != manifest_id {
        // The error may be about the file as it was before the edit.
        return Progress::Waiting(match (manifest_error, aux.manifest.source.as_deref()) {
            (Some(error), _) => error,
            (None, Some("PUT")) => "it has a manifest from a PUT, until the file changes".into(),
            (None, _) => "it has not read this manifest".into(),
        });
    }
    let service_error =
        aux.services.iter().find_map(|it| Some(format!("{}: {}", it.name, it.error.as_ref()?)));
    if let Some(error) = manifest_error.or(service_error) {
        return Progress::Failed(error);
    }
    for (name, version) in wanted {
        let service = aux.services.iter().find(|service| service.name == *name);
        if !service.is_some_and(|it| it.version == *version && it.state == AuxServiceState::Running) {
            return Progress::Waiting(format!(
                "{name} does not run version {} yet",
                version.as_deref().unwrap_or("-")
            ));
        }
    }
    match aux.services.iter().find(|service| !wanted.contains_key(&service.name)) {
        Some(other) => Progress::Waiting(format!(
            "{}: {}",
            other.name,
            other.warning.as_deref().unwrap_or("it has yet to stop")
        )),
        None => summary.failures().into_iter().next().map_or(Progress::Applied, Progress::Waiting),
    }
}
