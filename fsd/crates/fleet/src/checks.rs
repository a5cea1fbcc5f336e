//! `cluster doctor`: every daemon checks its own set-up, and equal findings are put together.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use yarn_sysfs_client::wire::health::{Check, CheckList, Verdict};
use yarn_sysfs_client::wire::summary::NodeSummary;

use crate::groups::{Group, by_cause};
use crate::nodes::Fleet;
use crate::survey::{Answer, Limits, answered, silent, survey};

#[derive(Serialize)]
pub struct Findings {
    /// The worst come last.
    pub checks: Vec<SharedCheck>,
    pub silent: Vec<Group>,
    pub nodes: Vec<Answer<CheckList>>,
}

#[derive(Serialize)]
pub struct SharedCheck {
    /// `finding` is empty for one that passed, since each node words that in its own way.
    #[serde(flatten)]
    pub check: Check,
    pub hosts: Vec<String>,
}

impl Findings {
    pub async fn of(fleet: &Fleet, limits: Limits) -> Result<Self> {
        let ask = async |host: &str| {
            let summary = fleet.daemons.summary(host).await?;
            Ok(CheckList {
                checks: [of_summary(&summary), fleet.daemons.checks(host).await?].concat(),
            })
        };
        let mut nodes = survey(fleet.nodes().await?, limits, ask).await;
        for Answer { node, daemon, .. } in &mut nodes {
            if let Some((list, problem)) = daemon.as_mut().zip(node.yarn_problem()) {
                list.checks.push(check(
                    "node",
                    Verdict::Warning,
                    problem,
                    "read its NodeManager's log",
                ));
            }
        }
        Ok(Self {
            checks: shared(&nodes),
            silent: silent(&nodes),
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
    let mut alike = BTreeMap::<_, Vec<(&str, &Check)>>::new();
    for (host, list) in answered(nodes) {
        for check in &list.checks {
            alike
                .entry((check.verdict as u8, &check.name))
                .or_default()
                .push((host, check));
        }
    }
    let group = |said: Vec<(&str, &Check)>| {
        let first = said[0].1.clone();
        let has_passed = matches!(first.verdict, Verdict::Ok | Verdict::Skipped);
        // A fix may name the node too, so the two are compared as one text.
        let text = |check: &Check| match has_passed {
            true => String::new(),
            false => format!("{}\0{}", check.finding, check.fix.as_deref().unwrap_or_default()),
        };
        let causes = by_cause(said.into_iter().map(|(host, check)| (host, text(check))));
        causes.into_iter().map(move |Group { value, hosts }| {
            let (finding, fix) = value.rsplit_once('\0').unwrap_or_default();
            let fix = (!fix.is_empty()).then(|| fix.into());
            SharedCheck {
                check: Check {
                    finding: finding.into(),
                    fix,
                    ..first.clone()
                },
                hosts,
            }
        })
    };
    alike.into_values().flat_map(group).collect()
}
