//! CPU weight and quota, given directly or as YARN's virtual cores.
//!
//! The virtual-core arithmetic is Hadoop's, in 32-bit floats, so that a node gives the same numbers.

use std::collections::BTreeSet;
use std::io;
use std::sync::OnceLock;

use anyhow::{Result, ensure};

use super::node_cap::{NodeCap, root_of};
use crate::resources::bandwidth::Bandwidth;
use crate::resources::{Allocation, Config, Group, Limits, Op, ResourceHandler, files};

/// The kernel's default. It keeps each pause of a throttled process short.
const PERIOD: u64 = 100_000;

pub struct Cpu {
    config: Config,
    cores: OnceLock<u32>,
    node_cap: NodeCap,
}

impl Cpu {
    pub fn new(config: &Config, hadoop_caps_root: bool) -> Self {
        Self {
            config: config.clone(),
            cores: OnceLock::new(),
            node_cap: NodeCap::new(hadoop_caps_root),
        }
    }

    fn cores(&self) -> io::Result<u32> {
        if let Some(cores) = self.cores.get() {
            return Ok(*cores);
        }
        let counted = count_cores(self.config.count_logical_processors == Some(true))?;
        Ok(*self.cores.get_or_init(|| counted))
    }

    fn percentage(&self) -> u32 {
        self.config.cpu_percentage.unwrap_or(100).min(100)
    }

    /// The cores that all containers together may use.
    fn shared_cores(&self) -> io::Result<f32> {
        Ok((self.cores()? * self.percentage()) as f32 / 100.0)
    }

    /// The same, if that is less than the whole machine.
    fn node_cpus(&self) -> io::Result<Option<f64>> {
        if self.percentage() == 100 {
            return Ok(None);
        }
        Ok(Some(f64::from(self.cores()? * self.percentage()) / 100.0))
    }

    fn node_vcores(&self) -> io::Result<u32> {
        Ok(
            match self
                .config
                .node_vcores
                .and_then(|vcores| u32::try_from(vcores).ok())
            {
                Some(vcores) => vcores,
                None if self.config.detect_hardware == Some(true) => {
                    ((self.shared_cores()? * self.config.vcores_per_core.unwrap_or(1.0)) as u32).max(1)
                }
                None => 8,
            },
        )
    }

    fn bandwidth(&self, limits: &Limits) -> Result<Option<Bandwidth>> {
        match (limits.cpus, limits.vcores) {
            (Some(cpus), _) => {
                ensure!(
                    (0.01..=100_000.0).contains(&cpus),
                    "cpus must be from 0.01 to 100000, and is {cpus}"
                );
                Ok(Some(Bandwidth {
                    quota: (cpus * PERIOD as f64).round() as u64,
                    period: PERIOD,
                }))
            }
            (None, Some(vcores)) if self.config.strict == Some(true) && vcores < self.node_vcores()? => {
                Bandwidth::as_hadoop_gives(vcores as f32 * self.shared_cores()? / self.node_vcores()? as f32)
            }
            _ => Ok(None),
        }
    }

    fn set_quota(&self, container: &mut Allocation) -> Result<Vec<Op>> {
        let Some(bandwidth) = self.bandwidth(&container.limits)? else {
            return Ok(Vec::new());
        };
        bandwidth.report(container);
        Ok(bandwidth.set(container.group.require("cpu")?))
    }
}

impl ResourceHandler for Cpu {
    fn name(&self) -> &'static str {
        "CPU"
    }

    fn controllers(&self) -> &[&'static str] {
        &["cpu", "cpuacct"]
    }

    fn bootstrap(&self, root: &Group) -> Result<Vec<Op>> {
        self.node_cap.apply(root, self.node_cpus()?)
    }

    fn pre_start(&self, container: &mut Allocation) -> Result<Vec<Op>> {
        let weight = set_weight(container)?;
        self.node_cap.report(container, self.node_cpus()?)?;
        Ok(self.set_quota(container)?.into_iter().chain(weight).collect())
    }

    /// Lifts the cap that this container started under, if it has been turned off since.
    fn reacquire(&self, container: &Allocation) -> Result<Vec<Op>> {
        self.node_cap.reacquire(container)?;
        self.node_cap
            .lift(root_of(container).filter(|_| self.percentage() == 100).as_ref())
    }

    fn update(&self, container: &mut Allocation, _before: &Limits) -> Result<Vec<Op>> {
        let change = container.update.change.clone();
        let weight = set_weight(container)?;
        self.node_cap.report(container, self.node_cpus()?)?;
        let mut ops = self.set_quota(container)?;
        let had_quota = container.update.effective_before.contains_key("cpus");
        if ops.is_empty() && had_quota {
            ops.push(Bandwidth::lift(container.group.require("cpu")?));
        }
        let is_same_quota = container.effective.get("cpus") == container.update.effective_before.get("cpus");
        if is_same_quota && change.cpus.is_none() {
            ops.clear();
        }
        let names_weight = change.cpu_weight.or(change.vcores).is_some() || change.opportunistic.is_some();
        ops.extend(weight.filter(|_| names_weight));
        Ok(ops)
    }

    fn teardown(&self, root: &Group) -> Vec<Op> {
        let ops = self.node_cap.lift(root.find("cpu")).unwrap_or_else(|error| {
            tracing::warn!(error = format!("{error:#}"), "the cap on all containers stays");
            Vec::new()
        });
        self.node_cap.forget();
        ops
    }
}

fn set_weight(container: &mut Allocation) -> Result<Option<Op>> {
    let Limits {
        cpu_weight,
        opportunistic,
        vcores,
        ..
    } = container.limits;
    ensure!(vcores != Some(0), "vcores must be at least 1");
    let (weight, shares) = match (cpu_weight, opportunistic, vcores) {
        (Some(weight), ..) => {
            ensure!(
                (1..=10_000).contains(&weight),
                "cpu_weight must be from 1 to 10000, and is {weight}"
            );
            (weight, weight * 1024 / 100)
        }
        (None, Some(true), _) => (1, 2),
        (None, _, Some(vcores)) => (vcores.min(100) * 100, vcores.min(256) * 1024),
        (None, Some(false), None) => (100, 1024),
        (None, None, None) => return Ok(None),
    };
    container.report("cpu_weight", weight);
    if let Some(vcores) = vcores {
        container.report("vcores", vcores);
    }
    let cgroup = container.group.require("cpu")?;
    Ok(Some(if cgroup.v2 {
        cgroup.set("cpu.weight", weight)
    } else {
        cgroup.set("cpu.shares", shares)
    }))
}

fn count_cores(logical: bool) -> io::Result<u32> {
    let mut siblings = Vec::new();
    for cpu in files::entries("/sys/devices/system/cpu".as_ref())? {
        if cpu.file_type()?.is_dir() {
            siblings.extend(files::read(&cpu.path().join("topology/thread_siblings_list"))?);
        }
    }
    let count = if logical {
        siblings.len()
    } else {
        BTreeSet::from_iter(siblings).len()
    };
    Ok(if count == 0 {
        std::thread::available_parallelism()?.get()
    } else {
        count
    } as u32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resources::bandwidth::SECOND;

    #[test]
    fn strict_mode_gives_hadoops_quotas() {
        let config = Config {
            cpu_percentage: Some(50),
            strict: Some(true),
            ..Config::default()
        };
        let cpu = Cpu {
            cores: OnceLock::from(8),
            ..Cpu::new(&config, false)
        };
        for (vcores, expected) in [
            (1, Some((500_000, SECOND))),
            (2, Some((SECOND, SECOND))),
            (6, Some((SECOND, 333_333))),
            (8, None),
        ] {
            let limits = Limits {
                vcores: Some(vcores),
                ..Limits::default()
            };
            assert_eq!(
                cpu.bandwidth(&limits).unwrap().map(|b| (b.quota, b.period)),
                expected,
                "{vcores} vcores"
            );
        }
    }
}
