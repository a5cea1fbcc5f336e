//! The cluster's reports as text. Long lists of nodes are cut short, except those of silent nodes.

use std::collections::BTreeMap;

use yarn_sysfs_base::table::describe_check;
use yarn_sysfs_base::table::{cell, first_few, plain, table};
use yarn_sysfs_client::wire::health::Check;

use crate::checks::{Findings, SharedCheck};
use crate::groups::Group;
use crate::manifest_progress::ManifestProgress;
use crate::overview::Overview;

pub fn overview(overview: &Overview) -> String {
    let total = overview.nodes.len();
    let containers: u64 = overview.summaries().map(|summary| summary.container_count).sum();
    let answered = overview.summaries().count();
    let mut text = line(
        "Nodes",
        format!("{answered} of {total} answered; containers: {containers}"),
    );
    text += &versions("Daemon", &overview.releases, total);
    text += &versions("Hadoop", &overview.hadoop_versions, total);
    if !overview.draining.is_empty() {
        text += &line("Draining", nodes(&overview.draining, total));
    }
    text + &departed(&overview.departed)
        + &causes("PROBLEM", &overview.problems, total)
        + &silent(&overview.silent)
        + &services(&overview.services, total)
}

pub fn findings(findings: &Findings) -> String {
    let total = findings.nodes.len();
    let lines = findings.checks.iter().map(|SharedCheck { check, hosts }| {
        let parts = [nodes(hosts, total), check.finding.clone()];
        let finding = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ");
        describe_check(&Check {
            finding,
            ..check.clone()
        })
    });
    lines.collect::<String>() + &departed(&findings.departed) + &silent(&findings.silent)
}

pub fn progress(progress: &ManifestProgress) -> String {
    let total = progress.nodes.len();
    let unmatched = |selector| line("FAILED", format!("{selector} chooses no node"));
    [
        line("Manifest", cell(progress.manifest_id.as_ref())),
        line("Applied", nodes(&progress.applied, total)),
        departed(&progress.departed),
        causes("Waiting", &progress.waiting, total),
        causes("Warning", &progress.warnings, total),
        causes("FAILED", &progress.failed, total),
        progress.unmatched.iter().map(unmatched).collect(),
        silent(&progress.silent),
        services(&progress.services, total),
    ]
    .concat()
}

fn line(label: &str, text: String) -> String {
    format!("{label:9}{}\n", plain(text))
}

fn nodes(hosts: &[String], total: usize) -> String {
    match hosts.len() {
        0 => "no node".into(),
        1 => hosts[0].clone(),
        count if count == total => format!("all {total} nodes"),
        count => format!("{count} nodes ({})", first_few(hosts)),
    }
}

/// `groups` has the lowest first.
fn versions(label: &str, groups: &[Group], total: usize) -> String {
    let lines = groups
        .iter()
        .enumerate()
        .map(|(position, Group { value, hosts, .. })| {
            let remark = if position == 0 && groups.len() > 1 {
                ", the cluster's,"
            } else {
                ""
            };
            line(
                if position == 0 { label } else { "" },
                format!("{value}{remark} on {}", nodes(hosts, total)),
            )
        });
    lines.collect()
}

fn cause(group: &Group) -> String {
    match &group.as_on {
        Some(host) => format!("{} (as on {host})", group.value),
        None => group.value.clone(),
    }
}

fn causes(label: &str, groups: &[Group], total: usize) -> String {
    groups
        .iter()
        .map(|group| line(label, format!("{}: {}", nodes(&group.hosts, total), cause(group))))
        .collect()
}

fn departed(hosts: &[String]) -> String {
    if hosts.is_empty() {
        return String::new();
    }
    line("Departed", first_few(hosts))
}

fn silent(groups: &[Group]) -> String {
    groups
        .iter()
        .map(|group| line("SILENT", format!("{}: {}", group.hosts.join(", "), cause(group))))
        .collect()
}

fn services(services: &BTreeMap<String, Vec<Group>>, total: usize) -> String {
    let rows = services.iter().flat_map(|(name, groups)| {
        groups.iter().map(move |Group { value, hosts, .. }| {
            let (version, state) = value.rsplit_once(' ').unwrap_or_default();
            [name.clone(), version.into(), state.into(), nodes(hosts, total)]
        })
    });
    if services.is_empty() {
        String::new()
    } else {
        format!("\n{}", table(["SERVICE", "VERSION", "STATE", "ON"], rows))
    }
}
