//! The daemon's status as text: what needs attention first, then a table for each thing that exists.

use yarn_sysfs_base::table::{cell, plain, table};
use yarn_sysfs_client::ByteSize;
use yarn_sysfs_client::wire::aux_services::AuxServiceStatus;
use yarn_sysfs_client::wire::containers::{ContainerInfo, ContainerState};
use yarn_sysfs_client::wire::members::UnreadyMember;
use yarn_sysfs_client::wire::summary::count_containers;
use yarn_sysfs_client::wire::yarn::SourceStatus;
use yarn_sysfs_client::wire::{AppInfo, NodeState, ProcessInfo, Status};

pub(super) fn render(status: &Status, now_ms: u64) -> String {
    let running: Vec<_> = status
        .containers
        .iter()
        .filter(|it| it.state == ContainerState::Running)
        .collect();
    let services = &status.aux_services.services;
    let sources: Vec<_> = status.sources().collect();
    let tables = [
        (!status.apps.is_empty()).then(|| applications(&status.apps, &running)),
        (!running.is_empty()).then(|| containers(&running)),
        overruns(&status.containers),
        (!status.unready_members.is_empty()).then(|| unready(&status.unready_members)),
        (!services.is_empty()).then(|| aux_services(services)),
        (!sources.is_empty()).then(|| followed(&sources)),
    ];
    [Some(summary(status, now_ms))]
        .into_iter()
        .chain(tables)
        .flatten()
        .collect::<Vec<_>>()
        .join("\n")
}

fn summary(status: &Status, now_ms: u64) -> String {
    let state = match (status.node.state, status.node.drain_deadline) {
        (NodeState::Running, _) => "running".into(),
        (NodeState::Draining, None) => "draining".into(),
        (NodeState::Draining, Some(deadline)) if deadline <= now_ms => "draining, past the deadline".into(),
        (NodeState::Draining, Some(deadline)) => {
            format!(
                "draining, {} s to the deadline",
                (deadline - now_ms).div_ceil(1000)
            )
        }
        (NodeState::Unknown, _) => "in a state that this release does not know".into(),
    };
    let process = |ProcessInfo { role, pid, restarts }: &ProcessInfo| match restarts {
        0 => format!("{role} {pid}"),
        _ => format!("{role} {pid} (restarts: {restarts})"),
    };
    let processes: Vec<_> = status.processes.iter().map(process).collect();
    let (apps, services) = (status.apps.len(), status.aux_services.services.len());
    let running = count_containers(&status.containers);
    let mut lines = vec![
        ("Node", format!("{}: {state}", status.node.host)),
        (
            "Daemon",
            format!("release {}; {}", status.release, processes.join(", ")),
        ),
        ("Tree", status.mount.clone()),
        (
            "Holds",
            format!("applications: {apps}, containers: {running}, services: {services}"),
        ),
    ];
    if let Some(yarn) = &status.yarn {
        let (node, version) = (cell(yarn.node_id.as_ref()), cell(yarn.hadoop_version.as_ref()));
        lines.push(("YARN", format!("node {node}, Hadoop {version}")));
    }
    if let Some(cluster) = &status.cluster {
        let transport = if cluster.tls { "TLS" } else { "no TLS" };
        let keys = cluster
            .key_ids
            .iter()
            .map(u32::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        let line = |address| ("Listens", format!("{address}, {transport}; keys: {keys}"));
        lines.extend(cluster.listen.iter().map(line));
    }
    lines.extend(
        status
            .aux_services
            .manifest
            .source
            .clone()
            .map(|source| ("Manifest", source)),
    );
    lines.extend(status.troubles().into_iter().map(|trouble| ("PROBLEM", trouble)));
    lines
        .into_iter()
        .map(|(label, text)| format!("{label:10}{}\n", plain(text)))
        .collect()
}

fn applications(apps: &[AppInfo], running: &[&ContainerInfo]) -> String {
    let row = |app: &AppInfo| {
        let master = app.addresses.iter().find(|address| address.name.as_str() == "am");
        [
            app.id.to_string(),
            app.user.clone(),
            cell(app.document_bytes.map(size)),
            running
                .iter()
                .filter(|container| container.app.as_ref() == Some(&app.id))
                .count()
                .to_string(),
            app.addresses.len().to_string(),
            cell(master.map(|address| address.endpoint())),
        ]
    };
    table(
        [
            "APPLICATION",
            "USER",
            "DOCUMENT",
            "CONTAINERS",
            "ADDRESSES",
            "MASTER",
        ],
        apps.iter().map(row),
    )
}

/// Those that a memory limit would have killed, the ones that have ended included.
fn overruns(containers: &[ContainerInfo]) -> Option<String> {
    let row = |info: &ContainerInfo| {
        let held = info.memory_overrun_bytes?;
        let granted = info.limits.memory_bytes.map(|granted| size(granted.0));
        Some([
            info.id.clone(),
            cell(info.app.as_ref()),
            cell(granted),
            size(held),
        ])
    };
    let rows: Vec<_> = containers.iter().filter_map(row).collect();
    (!rows.is_empty()).then(|| table(["OVER ITS MEMORY", "APP", "GRANTED", "MOST HELD"], rows))
}

fn containers(running: &[&ContainerInfo]) -> String {
    let row = |info: &&ContainerInfo| {
        let usage = info.usage.clone().unwrap_or_default();
        let limit = |name: &str| info.effective.get(name).and_then(|limit| limit.as_u64());
        let of = |used: Option<String>, limit: Option<String>| {
            cell(used) + &limit.map(|limit| format!(" / {limit}")).unwrap_or_default()
        };
        let seconds = |usec: u64| format!("{:.1} s", usec as f64 / 1e6);
        let io = usage
            .io_read_bytes
            .zip(usage.io_write_bytes)
            .map(|(read, written)| size(read + written));
        [
            info.id.clone(),
            cell(info.app.as_ref()),
            info.kind.to_string(),
            cell(usage.cpu_usec.map(seconds)),
            cell(usage.cpu_throttled_usec.map(seconds)),
            of(usage.memory_bytes.map(size), limit("memory_bytes").map(size)),
            cell(usage.oom_kills),
            of(
                usage.pids.map(|pids| pids.to_string()),
                limit("pids").map(|pids| pids.to_string()),
            ),
            cell(io),
        ]
    };
    let header = [
        "CONTAINER",
        "APPLICATION",
        "KIND",
        "CPU",
        "THROTTLED",
        "MEMORY",
        "OOM",
        "PIDS",
        "I/O",
    ];
    table(header, running.iter().map(row))
}

fn unready(members: &[UnreadyMember]) -> String {
    let row = |it: &UnreadyMember| {
        [
            it.instance.clone(),
            it.app.clone(),
            cell(it.container.as_ref()),
            it.reason.clone(),
        ]
    };
    table(
        ["MEMBER", "APPLICATION", "CONTAINER", "NOT READY"],
        members.iter().map(row),
    )
}

fn aux_services(services: &[AuxServiceStatus]) -> String {
    let row = |it: &AuxServiceStatus| {
        [
            it.name.clone(),
            cell(it.version.as_ref()),
            it.state.to_string(),
            cell(it.kind),
            it.restarts.to_string(),
        ]
    };
    table(
        ["SERVICE", "VERSION", "STATE", "KIND", "RESTARTS"],
        services.iter().map(row),
    )
}

fn followed(sources: &[&SourceStatus]) -> String {
    let row = |source: &&SourceStatus| {
        let state = match source.stale_seconds {
            _ if source.ok => "answering".into(),
            Some(seconds) => format!("stale for {seconds} s"),
            None => "no answer yet".into(),
        };
        [source.name.clone(), state, source.url.clone()]
    };
    table(["SOURCE", "STATE", "URL"], sources.iter().map(row))
}

fn size(bytes: u64) -> String {
    format!("{:#}", ByteSize(bytes))
}
