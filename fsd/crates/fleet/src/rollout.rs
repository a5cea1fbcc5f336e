//! `cluster aux list`: which nodes have applied a manifest.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tokio::time::{Instant, sleep_until};
use yarn_sysfs_client::wire::aux_services::AuxServiceState;
use yarn_sysfs_client::wire::summary::{NodeSummary, UnappliedEdit};

use crate::groups::{Group, by_cause};
use crate::nodes::Fleet;
use crate::overview::services;
use crate::survey::{Answer, Limits, answered, silent};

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
    /// Such as a field that the nodes do not know.
    pub warnings: Vec<Group>,
    /// The staged hosts and shares that choose no node. It is empty until the whole cluster has applied the manifest.
    pub unmatched: Vec<String>,
    pub nodes: Vec<Answer<NodeSummary>>,
}

#[derive(Clone, Copy)]
pub struct Wait {
    pub timeout: Duration,
    /// How long the services must then run on every node.
    pub settle: Duration,
}

/// How often each run of a service had restarted when it was first seen, by host, name and version.
#[derive(Default)]
struct Restarts(BTreeMap<(String, String, Option<String>), u64>);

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
        let nodes = fleet.summaries(fleet.nodes().await?, limits).await;
        Ok(Self::new(fleet, nodes, manifest_id, &mut Restarts::default()))
    }

    /// Asks again until no node is worth waiting for, one has failed, or the time is over.
    pub async fn wait(
        fleet: &Fleet,
        limits: Limits,
        manifest_id: &str,
        wait: Wait,
        mut on_round: impl FnMut(&Self),
    ) -> Result<Self> {
        let (nodes, deadline) = (fleet.nodes().await?, Instant::now() + wait.timeout);
        let (mut failed_before, mut restarts, mut settled_at) = (Vec::new(), Restarts::default(), None);
        loop {
            let answers = fleet.summaries(nodes.clone(), limits).await;
            let now = Self::new(fleet, answers, Some(manifest_id.into()), &mut restarts);
            let failed: Vec<_> = now.failed.iter().flat_map(|group| group.hosts.clone()).collect();
            // Just after an edit, a service can still show the error of the version before.
            let has_failed = failed.iter().any(|host| failed_before.contains(host));
            let is_up = now.waiting.is_empty() && now.silent.is_empty() && failed.is_empty();
            settled_at = is_up.then(|| settled_at.unwrap_or(Instant::now() + wait.settle));
            let end = settled_at.unwrap_or(deadline);
            if has_failed || Instant::now() >= end {
                return Ok(now);
            }
            on_round(&now);
            failed_before = failed;
            sleep_until(end.min(Instant::now() + POLL_INTERVAL)).await;
        }
    }

    pub fn is_complete(&self) -> bool {
        self.applied.len() == self.nodes.len() && self.unmatched.is_empty()
    }

    fn new(
        fleet: &Fleet,
        nodes: Vec<Answer<NodeSummary>>,
        manifest_id: Option<String>,
        restarts: &mut Restarts,
    ) -> Self {
        let manifest_id = manifest_id.or_else(|| {
            let with_id = answered(&nodes)
                .map(|(_, summary)| summary)
                .filter(|it| it.manifest_id.is_some());
            with_id
                .max_by_key(|it| it.status.aux_services.manifest.loaded_at)?
                .manifest_id
                .clone()
        });
        let (mut applied, mut waiting, mut failed, mut unknown) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (host, summary) in answered(&nodes) {
            match progress(summary, manifest_id.as_deref()) {
                Progress::Applied => match restarts.find_new(host, summary) {
                    Some(name) => failed.push((host, format!("{name} started, and then failed"))),
                    None => applied.push(host.to_owned()),
                },
                Progress::Waiting(why) => waiting.push((host, why)),
                Progress::Failed(why) => failed.push((host, why)),
                Progress::Unknown => unknown.push((
                    host,
                    format!(
                        "release {} does not say which manifest it has",
                        summary.status.release
                    ),
                )),
            }
        }
        let [waiting, failed, unknown] = [waiting, failed, unknown].map(by_cause);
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
            unknown,
            silent: silent(&nodes),
            nodes,
        }
    }
}

impl Restarts {
    /// A service that has restarted since it was first seen.
    fn find_new<'a>(&mut self, host: &str, summary: &'a NodeSummary) -> Option<&'a str> {
        let found = summary.status.aux_services.services.iter().find(|service| {
            let key = (host.to_owned(), service.name.clone(), service.version.clone());
            service.restarts > *self.0.entry(key).or_insert(service.restarts)
        });
        found.map(|service| &*service.name)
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
    let Some(wanted) = &summary.wanted_versions else {
        return Progress::Unknown;
    };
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
