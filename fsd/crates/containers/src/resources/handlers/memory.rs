//! Hard and soft memory limits, and swap.

use anyhow::{Result, ensure};
use yarn_sysfs_client::ByteSize;
use yarn_sysfs_client::wire::containers::ContainerKind;

use crate::resources::{Allocation, Config, Group, Limits, Op, ResourceHandler, files};

const MIB: u64 = 1 << 20;
/// Far above any machine, and far enough below the kernel's "unlimited" that sums cannot overflow.
const MOST: u64 = 1 << 60;
const KERNEL_SWAPPINESS: u32 = 60;

pub struct Memory {
    enforce_for_yarn: bool,
    soft_percentage: f32,
    swappiness: u32,
    owns_root: bool,
}

impl Memory {
    pub fn new(config: &Config) -> Self {
        Self {
            enforce_for_yarn: config.enforce_yarn_memory.unwrap_or(false),
            soft_percentage: config.soft_limit_percentage.unwrap_or(90.0),
            swappiness: config.swappiness.unwrap_or(0),
            owns_root: config.cgroup_root.is_none(),
        }
    }
}

impl ResourceHandler for Memory {
    fn name(&self) -> &'static str {
        "memory"
    }

    fn controllers(&self) -> &[&'static str] {
        &["memory"]
    }

    /// On v2 a cgroup's protection is bounded by each ancestor's, which is 0 by default.
    fn bootstrap(&self, root: &Group) -> Result<Vec<Op>> {
        let Some(cgroup) = root.find("memory").filter(|cgroup| cgroup.v2 && self.owns_root) else {
            return Ok(Vec::new());
        };
        let is_unset = files::read(&cgroup.dir.join("memory.low"))?.is_none_or(|low| low.trim() == "0");
        Ok(Vec::from_iter(is_unset.then(|| cgroup.set("memory.low", "max"))))
    }

    fn pre_start(&self, container: &mut Allocation) -> Result<Vec<Op>> {
        let limits = self.set_limits(container)?;
        let unified = container
            .group
            .find("memory")
            .filter(|cgroup| cgroup.v2 && container.ends_on_oom_kill());
        Ok(unified
            .map(|cgroup| cgroup.set("memory.oom.group", 1))
            .into_iter()
            .chain(limits)
            .collect())
    }

    fn update(&self, container: &mut Allocation, _before: &Limits) -> Result<Vec<Op>> {
        let ops = self.pre_start(container)?;
        let change = &container.update.change;
        let is_named = change
            .memory_bytes
            .or(change.memory_soft_bytes)
            .or(change.swap_bytes)
            .is_some()
            || change.opportunistic.is_some();
        Ok(if is_named { ops } else { Vec::new() })
    }
}

impl Memory {
    fn set_limits(&self, container: &mut Allocation) -> Result<Vec<Op>> {
        let limits = &container.limits;
        let [hard, soft, swap] =
            [limits.memory_bytes, limits.memory_soft_bytes, limits.swap_bytes].map(whole_pages);
        let opportunistic = limits.opportunistic == Some(true);
        let mut ops = Vec::new();
        // A container that started under a limit keeps it, whatever the config says now.
        let had_limit = container.update.effective_before.contains_key("memory_bytes");
        let is_turned_off = container.kind == ContainerKind::Yarn && !self.enforce_for_yarn && !had_limit;
        if hard.or(soft).or(swap).is_none() || is_turned_off {
            return Ok(ops);
        }
        ensure!(
            hard.is_none_or(|hard| hard >= MIB),
            "{} is less than the least, 1 MiB; a size without a unit is in bytes",
            limits.memory_bytes.unwrap_or_default()
        );
        ensure!(
            hard.max(soft).max(swap) < Some(MOST),
            "a size must be less than {}",
            ByteSize(MOST)
        );
        ensure!(
            swap.is_none() || hard.is_some(),
            "a swap limit needs a memory limit too"
        );
        ensure!(
            hard.is_none() || soft <= hard,
            "the soft limit is above the hard limit"
        );
        let share = |hard: u64| ((hard / MIB) as f32 * self.soft_percentage / 100.0) as u64 * MIB;
        let implied_soft = if opportunistic { Some(0) } else { hard.map(share) };

        let cgroup = container.group.require("memory")?.clone();
        let soft = soft.or(implied_soft.filter(|_| cgroup.v2));
        if cgroup.v2 {
            ops.extend(hard.map(|bytes| cgroup.set("memory.max", bytes)));
            ops.extend(soft.map(|bytes| cgroup.set("memory.low", bytes)));
            ops.extend(swap.map(|bytes| cgroup.set("memory.swap.max", bytes)));
        } else {
            let swappiness = match (opportunistic, self.swappiness) {
                (true, _) => 100,
                // With 0 the kernel would kill rather than use the swap that was asked for.
                (false, 0) if swap > Some(0) => KERNEL_SWAPPINESS,
                (false, configured) => configured,
            };
            // The combined limit may never be below the memory limit, whichever way both move.
            ops.extend(swap.map(|_| cgroup.write("memory.memsw.limit_in_bytes", -1)));
            ops.extend(hard.map(|bytes| cgroup.set("memory.limit_in_bytes", bytes)));
            ops.extend(
                hard.zip(swap)
                    .map(|(hard, swap)| cgroup.set("memory.memsw.limit_in_bytes", hard + swap)),
            );
            // Recent kernels take a v1 soft limit and ignore it. That fails only one that was asked for.
            ops.extend(match soft {
                Some(bytes) => Some(cgroup.set("memory.soft_limit_in_bytes", bytes)),
                None => implied_soft.map(|bytes| cgroup.write("memory.soft_limit_in_bytes", bytes)),
            });
            ops.push(cgroup.set("memory.swappiness", swappiness));
        }
        for (name, bytes) in [
            ("memory_bytes", hard),
            ("memory_soft_bytes", soft),
            ("swap_bytes", swap),
        ] {
            bytes.into_iter().for_each(|bytes| container.report(name, bytes));
        }
        Ok(ops)
    }
}

/// Rounds down as the kernel does, so that the limit reads back as written.
fn whole_pages(size: Option<ByteSize>) -> Option<u64> {
    let page = rustix::param::page_size() as u64;
    size.map(|ByteSize(bytes)| bytes / page * page)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resources::Cgroup;

    #[test]
    fn only_our_own_v2_root_passes_protection_down() {
        let planned = |v2, controller: &str, cgroup_root: Option<&str>| {
            let cgroup = Cgroup {
                dir: "/c/root".into(),
                mount: "/c".into(),
                v2,
                controllers: vec![controller.into()],
            };
            let memory = Memory::new(&Config {
                cgroup_root: cgroup_root.map(Into::into),
                ..Config::default()
            });
            let ops = memory
                .bootstrap(&Group {
                    cgroups: vec![cgroup],
                    ..Group::default()
                })
                .unwrap();
            ops.iter().map(Op::to_string).collect::<String>()
        };
        assert_eq!(
            planned(true, "memory", None),
            r#"write "max" to "/c/root/memory.low""#
        );
        assert_eq!(planned(false, "memory", None), "");
        assert_eq!(planned(true, "cpu", None), "");
        assert_eq!(planned(true, "memory", Some("root")), "");
    }
}
