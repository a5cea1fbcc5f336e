//! Keeps a container within the limits that its caller has, such as a login session's or a YARN job's.
//!
//! A copy of those limits would not do: ten containers would have ten times as much. So in a hierarchy where the
//! caller is limited, the container's cgroup goes beneath the caller's, or else the container stays in the caller's.
//!
//! The number of processes is the exception, because systemd limits that in every session. Where nothing else holds
//! the caller, the container gets a cgroup as usual, and that number as its most.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use yarn_sysfs_executor::Op;

use super::cgroups::Cgroups;
use super::group::Cgroup;
use super::handler::Allocation;
use super::{files, mounts};

/// In the allocation's notes.
const MOST_PIDS: &str = "callers_pids";
const PIDS_MAX: &str = "pids.max";
/// The v1 controllers whose limits also bind the cgroups beneath.
const HIERARCHICAL: [&str; 4] = ["cpu", "cpuacct", "memory", "pids"];
/// v1 shows "no limit" as a number above this.
const UNLIMITED: u64 = 1 << 60;

/// What a process would lose by moving to our root in one hierarchy.
#[derive(Default)]
struct Losses {
    pids: Option<u64>,
    /// The file of any other limit.
    other: Option<PathBuf>,
}

/// Changes where `container`, made from process `pid`, will have its cgroups.
///
/// `may_nest` is whether the daemon can make its root in any cgroup, and will remove it again.
pub(crate) fn place(
    cgroups: &mut Cgroups,
    container: &mut Allocation,
    pid: u32,
    may_nest: bool,
) -> io::Result<()> {
    let places = mounts::places(pid)?;
    for root in std::mem::take(&mut cgroups.root.cgroups) {
        let Some(place) = places.iter().find(|place| place.mount == root.mount) else {
            stay(cgroups, &root, "the daemon cannot see the caller's cgroup");
            continue;
        };
        // A repeated start finds the process where the first one put it.
        let joined = container.group.cgroups.iter().find(|own| own.dir == place.cgroup);
        if let Some(earlier_root) = joined.and_then(Cgroup::parent) {
            cgroups.root.cgroups.push(earlier_root);
            continue;
        }
        let Losses { pids, other } = losses(&place.cgroup, &root)?;
        let has_pids = root.controllers.iter().any(|name| name == "pids");
        if pids.is_none() && other.is_none() {
            cgroups.root.cgroups.push(root);
        } else if may_nest && binds_children(&place.cgroup, &root)? {
            nest(cgroups, &root, &place.cgroup);
        } else if let (Some(pids), None, true) = (pids, &other, has_pids) {
            container.notes.insert(MOST_PIDS.into(), pids.into());
            cgroups.root.cgroups.push(root);
        } else {
            let limit = other.unwrap_or_else(|| PIDS_MAX.into());
            let why =
                format!("the caller is limited by {limit:?}, and the container stays in the caller's cgroup");
            stay(cgroups, &root, &why);
        }
    }
    Ok(())
}

/// Call it after the handlers, for a start and for an update.
pub(crate) fn limit_pids(container: &mut Allocation) -> Result<Option<Op>> {
    let Some(most) = container.notes.get(MOST_PIDS).and_then(|most| most.as_u64()) else {
        return Ok(None);
    };
    if let Some(asked) = container.limits.pids {
        ensure!(
            u64::from(asked) <= most,
            "pids is {asked}, and the caller itself may have only {most}"
        );
        return Ok(None);
    }
    container.report("pids", most);
    Ok(Some(container.group.require("pids")?.set(PIDS_MAX, most)))
}

fn nest(cgroups: &mut Cgroups, root: &Cgroup, callers: &Path) {
    let nested = Cgroup {
        dir: callers.join(root.dir.file_name().unwrap_or_default()),
        ..root.clone()
    };
    forget_setup(cgroups, root);
    cgroups.setup.push(nested.create());
    cgroups.root.cgroups.push(nested);
}

fn stay(cgroups: &mut Cgroups, root: &Cgroup, why: &str) {
    forget_setup(cgroups, root);
    for controller in &root.controllers {
        cgroups.root.unusable.insert(controller.clone(), why.into());
    }
}

fn forget_setup(cgroups: &mut Cgroups, root: &Cgroup) {
    let prepares_it =
        |op: &Op| *op == root.create() || matches!(op, Op::WriteCgroup { cgroup, .. } if *cgroup == root.dir);
    cgroups.setup.retain(|op| !prepares_it(op));
}

/// On v2 a cgroup that holds the caller can have no children with limits.
fn binds_children(callers: &Path, root: &Cgroup) -> io::Result<bool> {
    let is_hierarchical = root
        .controllers
        .iter()
        .all(|name| HIERARCHICAL.contains(&name.as_str()));
    let is_turned_off = files::number(&callers.join("memory.use_hierarchy"))? == Some(0);
    Ok(!root.v2 && is_hierarchical && !is_turned_off)
}

fn losses(callers: &Path, root: &Cgroup) -> io::Result<Losses> {
    let mut losses = Losses::default();
    // What lies above our root too goes on applying.
    for dir in callers.ancestors().take_while(|dir| !root.dir.starts_with(dir)) {
        for entry in files::entries(dir)? {
            let name = entry.file_name();
            let Some(is_set) = name.to_str().and_then(test_for) else {
                continue;
            };
            let value = files::read(&entry.path())?.unwrap_or_default();
            match (is_set(value.trim()), name == PIDS_MAX) {
                (false, _) => {}
                (true, true) => losses.pids = losses.pids.into_iter().chain(value.trim().parse()).min(),
                (true, false) => losses.other = losses.other.or(Some(entry.path())),
            }
        }
    }
    Ok(losses)
}

/// For a file that can hold a limit: whether a value is one.
fn test_for(file: &str) -> Option<fn(&str) -> bool> {
    Some(match file {
        "cpu.max" => |value| !value.starts_with("max"),
        "cpu.cfs_quota_us" => |value| value != "-1",
        "cpu.shares" => |value| value != "1024",
        "cpu.idle" | "net_cls.classid" => |value| value != "0",
        "cpu.weight" | "io.weight" | "io.bfq.weight" | "blkio.bfq.weight" => {
            |value| !matches!(value, "100" | "default 100")
        }
        "cpuset.cpus" | "cpuset.mems" | "devices.list" => |value| !matches!(value, "" | "a *:* rwm"),
        _ if file.starts_with("blkio.throttle.") && file.ends_with("_device") => |value| !value.is_empty(),
        _ if [".max", ".high", ".limit_in_bytes"]
            .iter()
            .any(|end| file.ends_with(end)) =>
        {
            has_a_figure
        }
        _ => return None,
    })
}

/// Such a file holds `max` or a number, alone or after names, as in `8:0 rbps=max wbps=1024`.
fn has_a_figure(value: &str) -> bool {
    let mut figures = value
        .split(['\n', ' ', '='])
        .filter_map(|word| word.parse::<u64>().ok());
    figures.any(|figure| figure < UNLIMITED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_told_from_the_kernels_default() {
        for (file, default, limit) in [
            ("memory.max", "max", "67108864"),
            ("memory.high", "max", "4096"),
            ("memory.swap.max", "max", "0"),
            ("memory.memsw.limit_in_bytes", "9223372036854771712", "4096"),
            ("cpu.max", "max 100000", "50000 100000"),
            ("cpu.cfs_quota_us", "-1", "1000"),
            ("cpu.weight", "100", "1"),
            ("cpuset.cpus", "", "0"),
            ("io.weight", "default 100", "default 100\n8:0 1"),
            ("io.max", "8:0 rbps=max wbps=max", "8:0 rbps=max wbps=1024"),
            ("blkio.throttle.read_bps_device", "", "8:0 1024"),
            ("misc.max", "sev max", "sev 1"),
        ] {
            let is_set = test_for(file).unwrap();
            assert!(!is_set(default) && is_set(limit), "{file}");
        }
        assert!(test_for("memory.max_usage_in_bytes").is_none() && test_for("cpu.uclamp.min").is_none());
    }
}
