//! `cluster doctor`: every daemon checks its own set-up, and equal findings are put together.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use yarn_sysfs_client::wire::health::{Check, CheckList, Verdict};
use yarn_sysfs_client::wire::summary::NodeSummary;

use crate::groups::{Group, cause_of};
use crate::nodes::Fleet;
use crate::survey::{Answer, DEPARTURE_GRACE, Pace, answered, silent, survey};

#[derive(Serialize)]
pub struct Findings {
    /// The worst come last.
    pub checks: Vec<SharedCheck>,
    pub silent: Vec<Group>,
    /// The hosts that have left the cluster. They are not among `nodes`.
    pub departed: Vec<String>,
    pub nodes: Vec<Answer<CheckList>>,
}

#[derive(Serialize)]
pub struct SharedCheck {
    /// The check as the first of `hosts` reported it. `finding` is empty if it passed.
    #[serde(flatten)]
    pub check: Check,
    pub hosts: Vec<String>,
}

impl Findings {
    pub async fn of(fleet: &Fleet, pace: Pace) -> Result<Self> {
        let ask = async |host: &str| {
            let summary = fleet.daemons.summary(host).await?;
            Ok(CheckList {
                checks: [of_summary(&summary), fleet.daemons.checks(host).await?].concat(),
            })
        };
        let mut nodes = survey(fleet.nodes().await?, pace, ask).await;
        let departed = fleet.take_departed(&mut nodes, DEPARTURE_GRACE);
        for Answer { node, daemon, .. } in &mut nodes {
            if let Some((list, problem)) = daemon.as_mut().zip(node.yarn_problem()) {
                let verdict = if node.is_down() {
                    Verdict::Failed
                } else {
                    Verdict::Warning
                };
                list.checks
                    .push(check("node", verdict, problem, "read its NodeManager's log"));
            }
        }
        Ok(Self {
            checks: shared(&nodes),
            silent: silent(&nodes),
            departed,
            nodes,
        })
    }

    pub fn has_failed(&self) -> bool {
        !self.silent.is_empty()
            || self
                .checks
                .iter()
                .any(|shared| shared.check.verdict == Verdict::Failed)
    }
}

fn check(name: &str, verdict: Verdict, finding: String, fix: &str) -> Check {
    Check {
        name: name.into(),
        verdict,
        finding,
        fix: Some(fix.into()),
    }
}

/// What `doctor` on the node would find by asking its daemon.
fn of_summary(summary: &NodeSummary) -> Vec<Check> {
    let fix = "run `sudo yarn-sysfs doctor` on the node";
    let failures = summary
        .failures()
        .into_iter()
        .map(|it| check("daemon", Verdict::Failed, it, fix));
    let warnings = summary
        .status
        .troubles()
        .into_iter()
        .map(|it| check("daemon", Verdict::Warning, it, fix));
    failures.chain(warnings).collect()
}

fn shared(nodes: &[Answer<CheckList>]) -> Vec<SharedCheck> {
    let mut alike = BTreeMap::new();
    for (host, list) in answered(nodes) {
        for mut check in list.checks.iter().cloned() {
            // Each node words a success in its own way.
            if matches!(check.verdict, Verdict::Ok | Verdict::Skipped) {
                check.finding.clear();
                check.fix = None;
            }
            let fix = check.fix.as_ref().map(|fix| cause_of(host, fix));
            let key = (
                check.verdict as u8,
                check.name.clone(),
                cause_of(host, &check.finding),
                fix,
            );
            let shared = alike.entry(key).or_insert(SharedCheck {
                check,
                hosts: Vec::new(),
            });
            if shared.hosts.last().is_none_or(|last| last != host) {
                shared.hosts.push(host.into());
            }
        }
    }
    alike.into_values().collect()
}
