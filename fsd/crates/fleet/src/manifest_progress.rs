//! `cluster aux list`: which nodes have applied a manifest.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use yarn_sysfs_client::wire::aux_services::{AuxServiceState, UnappliedEdit};
use yarn_sysfs_client::wire::summary::NodeSummary;

use crate::groups::{Group, by_cause};
use crate::nodes::Fleet;
use crate::overview::services;
use crate::settling::{Settling, crash_between};
use crate::survey::{Answer, Pace, answered, silent};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct ManifestProgress {
    /// Names the manifest that the nodes are compared with.
    pub manifest_id: Option<String>,
    pub services: BTreeMap<String, Vec<Group>>,
    pub applied: Vec<String>,
    /// These are by cause.
    pub waiting: Vec<Group>,
    pub failed: Vec<Group>,
    pub silent: Vec<Group>,
    /// Such as a field that the nodes do not know.
    pub warnings: Vec<Group>,
    /// The staged hosts and shares that choose no node. It is empty until the whole cluster has applied the manifest.
    pub unmatched: Vec<String>,
    /// The hosts that have left the cluster. They are not among `nodes`.
    pub departed: Vec<String>,
    pub nodes: Vec<Answer<NodeSummary>>,
}

#[derive(Clone, Copy)]
pub struct Wait {
    pub timeout: Duration,
    /// How long the services must then run on every node.
    pub settle: Duration,
}

/// What a wait has seen of one node.
#[derive(Default)]
struct History {
    /// From when the node had first applied the manifest.
    applied: Option<NodeSummary>,
    settling: Settling,
}

#[derive(Debug, PartialEq)]
enum Progress {
    Applied,
    Waiting(String),
    Failed(String),
}

impl ManifestProgress {
    /// Without a `manifest_id`, the nodes are compared with the manifest that any of them loaded last.
    pub async fn of(fleet: &Fleet, pace: Pace, manifest_id: Option<String>) -> Result<Self> {
        let nodes = fleet.summaries(fleet.nodes().await?, pace).await;
        Ok(Self::new(fleet, nodes, manifest_id, &mut BTreeMap::new()))
    }

    /// Asks again until no node is worth waiting for, one has failed, or the time is over.
    pub async fn wait(
        fleet: &Fleet,
        pace: Pace,
        manifest_id: &str,
        wait: Wait,
        mut on_round: impl FnMut(&Self),
    ) -> Result<Self> {
        let mut nodes = fleet.nodes().await?;
        let mut departed = Vec::new();
        let deadline = Instant::now() + wait.timeout;
        let mut histories = BTreeMap::new();
        let mut failed_before = Vec::new();
        loop {
            let answers = fleet.summaries(nodes.clone(), pace).await;
            let mut now = Self::new(fleet, answers, Some(manifest_id.into()), &mut histories);
            // Asking them again would make each round last until its deadline.
            nodes.retain(|node| !now.departed.contains(&node.host));
            departed.append(&mut now.departed);
            let failed: Vec<_> = now.failed.iter().flat_map(|group| group.hosts.clone()).collect();
            // Just after an edit, a service can still show the error of the version before.
            let has_failed = failed.iter().any(|host| failed_before.contains(host));
            let is_over = if now.applied.len() == nodes.len() {
                histories
                    .values()
                    .all(|it| it.settling.settled(wait.settle).is_some())
            } else {
                has_failed || Instant::now() >= deadline
            };
            if is_over {
                return Ok(Self { departed, ..now });
            }
            on_round(&now);
            failed_before = failed;
            sleep(POLL_INTERVAL).await;
        }
    }

    pub fn is_complete(&self) -> bool {
        self.applied.len() == self.nodes.len() && self.unmatched.is_empty()
    }

    fn new(
        fleet: &Fleet,
        mut nodes: Vec<Answer<NodeSummary>>,
        manifest_id: Option<String>,
        histories: &mut BTreeMap<String, History>,
    ) -> Self {
        // No grace here: a host that has only just left runs no job, and reads the manifest if it comes back.
        let departed = fleet.take_departed(&mut nodes, Duration::ZERO);
        histories.retain(|host, _| !departed.contains(host));
        let manifest_id = manifest_id.or_else(|| {
            let with_id = answered(&nodes)
                .map(|(_, summary)| summary)
                .filter(|it| it.manifest_id.is_some());
            with_id
                .max_by_key(|it| it.status.aux_services.manifest.loaded_at)?
                .manifest_id
                .clone()
        });
        let (mut applied, mut waiting, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        for answer in &nodes {
            let host = answer.node.host.as_str();
            let history = histories.entry(host.into()).or_default();
            let found = answer
                .daemon
                .as_ref()
                .map(|now| history.progress(now, manifest_id.as_deref()));
            if found != Some(Progress::Applied) {
                history.settling.interrupt();
            }
            match found {
                Some(Progress::Applied) => applied.push(host.to_owned()),
                Some(Progress::Waiting(why)) => waiting.push((host, why)),
                Some(Progress::Failed(why)) => failed.push((host, why)),
                None => {}
            }
        }
        let [waiting, failed] = [waiting, failed].map(by_cause);
        let mut unmatched = if applied.len() == nodes.len() {
            unmatched(&nodes)
        } else {
            Vec::new()
        };
        // The node that it chooses may be one of those that were left out.
        let doubtful = if fleet.selection.is_all() {
            Vec::new()
        } else {
            std::mem::take(&mut unmatched)
        };
        let warnings = answered(&nodes).flat_map(|(host, summary)| {
            let doubts = doubtful
                .iter()
                .map(|selector| format!("{selector} chooses none of the nodes asked"));
            doubts
                .chain(summary.status.aux_services.manifest.warning.clone())
                .map(move |text| (host, text))
        });
        Self {
            warnings: by_cause(warnings),
            unmatched,
            manifest_id,
            services: services(&nodes),
            applied,
            waiting,
            failed,
            silent: silent(&nodes),
            departed,
            nodes,
        }
    }
}

impl History {
    fn progress(&mut self, now: &NodeSummary, manifest_id: Option<&str>) -> Progress {
        let found = progress(now, manifest_id);
        if found != Progress::Applied {
            return found;
        }
        let first = self.applied.get_or_insert_with(|| now.clone());
        if let Some(crash) = crash_between(first, now) {
            Progress::Failed(crash)
        } else if self.settling.continue_with(now) {
            Progress::Applied
        } else {
            Progress::Waiting("one of its processes has just been replaced".into())
        }
    }
}

/// A slip in a canary's name must not pass for a canary that works.
fn unmatched(nodes: &[Answer<NodeSummary>]) -> Vec<String> {
    let mut is_matched = BTreeMap::<_, bool>::new();
    for (name, is_this_node) in answered(nodes).flat_map(|(_, summary)| &summary.stage_selectors) {
        *is_matched.entry(name).or_default() |= is_this_node;
    }
    is_matched
        .into_iter()
        .filter(|(_, is_matched)| !is_matched)
        .map(|(name, _)| name.clone())
        .collect()
}

fn progress(summary: &NodeSummary, manifest_id: Option<&str>) -> Progress {
    let aux = &summary.status.aux_services;
    let wanted = &summary.wanted_versions;
    let manifest_error = aux
        .manifest
        .error
        .as_ref()
        .map(|error| format!("manifest: {error}"));
    if summary.manifest_id.as_deref() != manifest_id {
        // The error may be about the file as it was before the edit.
        return Progress::Waiting(match (manifest_error, aux.manifest.source.as_deref()) {
            (Some(error), _) => error,
            (None, Some("PUT")) => "it has a manifest from a PUT, until the file changes".into(),
            (None, _) => "it has not read this manifest".into(),
        });
    }
    let service_error = aux.services.iter().find_map(|service| {
        let error = match summary.unapplied_edits.get(&service.name) {
            None => service.error.as_ref(),
            Some(UnappliedEdit::SameVersion) => service.warning.as_ref(),
            Some(_) => None,
        };
        Some(format!("{}: {}", service.name, error?))
    });
    if let Some(error) = manifest_error.or(service_error) {
        return Progress::Failed(error);
    }
    for (name, version) in wanted {
        let service = aux.services.iter().find(|service| service.name == *name);
        let is_running =
            service.is_some_and(|it| it.version == *version && it.state == AuxServiceState::Running);
        if !is_running || summary.unapplied_edits.contains_key(name) {
            return Progress::Waiting(format!(
                "{name} does not run version {} yet",
                version.as_deref().unwrap_or("-")
            ));
        }
    }
    match aux
        .services
        .iter()
        .find(|service| !wanted.contains_key(&service.name))
    {
        Some(other) => Progress::Waiting(format!(
            "{}: {}",
            other.name,
            other.warning.as_deref().unwrap_or("it has yet to stop")
        )),
        None => summary
            .failures()
            .into_iter()
            .next()
            .map_or(Progress::Applied, Progress::Waiting),
    }
}
