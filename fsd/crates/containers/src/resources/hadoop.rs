//! Cgroups in which Hadoop enforces a container's limits. They are read, and never changed.

use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use yarn_sysfs_client::wire::containers::{ContainerKind, Limits};

use super::bandwidth::{Bandwidth, NODE_CPUS};
use super::group::{Cgroup, Group};
use super::handler::Allocation;
use super::{files, mounts};

/// In `limits.json`: the controllers that are Hadoop's.
pub const ENFORCED_BY_HADOOP: &str = "enforced_by_hadoop";
/// In `limits.json`: the controllers of what YARN granted, and nobody enforces.
const NOT_ENFORCED: &str = "not_enforced";
/// The controllers of what YARN grants.
const GRANTED: [&str; 2] = ["cpu", "memory"];
/// What [`report_limits`] reads for each controller.
const REPORTED: [(&str, &[&str]); 2] = [
    (
        "cpu",
        &[
            "cpus",
            "cpu_quota_usec",
            "cpu_period_usec",
            "cpu_weight",
            NODE_CPUS,
        ],
    ),
    ("memory", &["memory_bytes", "memory_soft_bytes"]),
];
/// v1 shows "no limit" as a number above this.
const UNLIMITED: u64 = 1 << 60;

/// Finds the hierarchy and the controllers of each directory.
pub(crate) fn cgroups_at(dirs: &[String]) -> Result<Group> {
    let mut group = Group::default();
    if dirs.is_empty() {
        return Ok(group);
    }
    let places = mounts::places(std::process::id())?;
    for given in dirs {
        ensure!(
            Path::new(given).is_absolute(),
            "{given:?} is not an absolute path"
        );
        let dir = Path::new(given)
            .canonicalize()
            .with_context(|| format!("{given:?}"))?;
        let holders = places
            .iter()
            .filter(|place| dir.starts_with(&place.mount) && dir.is_dir());
        let Some(place) = holders.max_by_key(|place| &place.mount) else {
            bail!("{given:?} is not a directory in a cgroup hierarchy");
        };
        ensure!(
            !place.cgroup.starts_with(&dir),
            "{given:?} holds the daemon, so it is not one container's"
        );
        match group.cgroups.iter().find(|other| other.mount == place.mount) {
            Some(other) => ensure!(
                other.dir == dir,
                "{given:?} and {:?} are in one hierarchy",
                other.dir
            ),
            None => group.cgroups.push(place.cgroup_at(dir)?),
        }
    }
    Ok(group)
}

/// Refuses a limit that nobody would enforce. Virtual cores and memory are YARN's own, and fail no job.
pub(super) fn check_limits(container: &Allocation, limits: &Limits) -> Result<()> {
    let asked = [
        ("cpu", "cpus", limits.cpus.is_some()),
        ("cpu", "cpu_weight", limits.cpu_weight.is_some()),
        ("memory", "memory_soft", limits.memory_soft_bytes.is_some()),
        ("memory", "swap", limits.swap_bytes.is_some()),
        ("pids", "pids", limits.pids.is_some()),
        ("io", "disk_weight", limits.disk_weight.is_some()),
        ("io", "disk_read_bps", limits.disk_read_bps.is_some()),
        ("io", "disk_write_bps", limits.disk_write_bps.is_some()),
        ("io", "disk_read_iops", limits.disk_read_iops.is_some()),
        ("io", "disk_write_iops", limits.disk_write_iops.is_some()),
        ("net_cls", "egress", limits.egress_bits_per_second.is_some()),
    ];
    for (controller, name, _) in asked.into_iter().filter(|(.., is_set)| *is_set) {
        ensure!(
            container.hadoop.find(controller).is_none(),
            "cannot enforce {name}: this container's {controller} cgroup is Hadoop's"
        );
        if does_without(container, controller) {
            let missing = container.group.require(controller);
            missing.with_context(|| format!("cannot enforce {name}"))?;
        }
    }
    Ok(())
}

/// Whether a container of YARN's runs with no cgroup of ours for a controller of what YARN grants.
///
/// On v2 a process has one cgroup, so where that is Hadoop's, the daemon cannot take the other controllers.
pub(super) fn does_without(container: &Allocation, controller: &str) -> bool {
    container.kind == ContainerKind::Yarn
        && GRANTED.contains(&controller)
        && container.group.find(controller).is_none()
}

/// Call it when Hadoop's limits and the handlers' are in `limits.json`.
pub(super) fn report_unenforced(container: &mut Allocation) {
    let granted = [
        ("cpu", container.limits.vcores.is_some(), "cpu_weight"),
        ("memory", container.limits.memory_bytes.is_some(), "memory_bytes"),
    ];
    let unenforced: Vec<_> = granted
        .into_iter()
        .filter(|(_, is_granted, figure)| *is_granted && !container.effective.contains_key(*figure))
        .map(|(controller, ..)| controller)
        .collect();
    if !unenforced.is_empty() {
        container.report(NOT_ENFORCED, unenforced);
    }
}

/// Puts what Hadoop's cgroups hold now into `limits.json`.
pub(crate) fn report_limits(container: &mut Allocation) -> io::Result<()> {
    let hadoop = container.hadoop.clone();
    if hadoop.cgroups.is_empty() {
        return Ok(());
    }
    for (_, names) in REPORTED
        .iter()
        .filter(|(controller, _)| hadoop.find(controller).is_some())
    {
        container
            .effective
            .retain(|name, _| !names.contains(&name.as_str()));
    }
    if let Some(cgroup) = hadoop.find("cpu") {
        report_cpu(cgroup, container)?;
    }
    if let Some(cgroup) = hadoop.find("memory") {
        report_memory(cgroup, container)?;
    }
    let mut controllers: Vec<_> = hadoop
        .cgroups
        .into_iter()
        .flat_map(|Cgroup { v2, controllers, .. }| {
            // A v2 cgroup has whatever its parent shares out, and Hadoop uses only these.
            let is_used = move |name: &String| !v2 || GRANTED.contains(&name.as_str());
            controllers.into_iter().filter(is_used)
        })
        .filter(|name| name != "memory" || container.effective.contains_key("memory_bytes"))
        .collect();
    controllers.sort_unstable();
    container.report(ENFORCED_BY_HADOOP, Value::from(controllers));
    Ok(())
}

fn report_cpu(cgroup: &Cgroup, container: &mut Allocation) -> io::Result<()> {
    if let Some(bandwidth) = Bandwidth::of(cgroup)? {
        bandwidth.report(container);
    }
    let weight = if cgroup.v2 {
        files::number(&cgroup.dir.join("cpu.weight"))?
    } else {
        files::number(&cgroup.dir.join("cpu.shares"))?.map(|shares| (shares * 100).div_ceil(1024))
    };
    if let Some(weight) = weight {
        container.report("cpu_weight", weight);
    }
    if let Some(cap) = cgroup.parent().as_ref().map(Bandwidth::of).transpose()?.flatten() {
        container.report(NODE_CPUS, cap.cpus());
    }
    Ok(())
}

/// v1's soft limit is left out, as it is for the daemon's own cgroups: recent kernels ignore it.
fn report_memory(cgroup: &Cgroup, container: &mut Allocation) -> io::Result<()> {
    let limits: &[_] = if cgroup.v2 {
        &[
            ("memory_bytes", "memory.max"),
            ("memory_soft_bytes", "memory.low"),
        ]
    } else {
        &[("memory_bytes", "memory.limit_in_bytes")]
    };
    for (name, file) in limits {
        let bytes = files::number(&cgroup.dir.join(file))?;
        if let Some(bytes) = bytes.filter(|bytes| (1..UNLIMITED).contains(bytes)) {
            container.report(name, bytes);
        }
    }
    Ok(())
}
