//! A CPU quota, as the kernel's files hold it.

use std::io;

use anyhow::{Result, ensure};
use yarn_sysfs_executor::Op;

use super::files;
use super::group::Cgroup;
use super::handler::Allocation;

pub(super) const SECOND: u64 = 1_000_000;
/// The kernel's least quota and period, in microseconds.
const LEAST: u64 = 1000;
/// In `limits.json`: the cap on all containers together.
pub(super) const NODE_CPUS: &str = "node_cpus";

/// `quota` microseconds of CPU time in every `period`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Bandwidth {
    pub quota: u64,
    pub period: u64,
}

impl Bandwidth {
    /// Hadoop's arithmetic, in 32-bit floats, so that a node gives the same numbers.
    pub fn as_hadoop_gives(cores: f32) -> Result<Option<Self>> {
        ensure!(cores >= 0.01, "that is {cores} of a core, and the least is 0.01");
        let bandwidth = if cores < 1.0 {
            Self {
                quota: ((SECOND as f32 * cores) as u64).max(LEAST),
                period: SECOND,
            }
        } else {
            Self {
                quota: SECOND,
                period: (SECOND as f32 / cores) as u64,
            }
        };
        Ok((bandwidth.period >= LEAST).then_some(bandwidth))
    }

    /// `None` for a cgroup that has no quota, or does not exist.
    pub fn of(cgroup: &Cgroup) -> io::Result<Option<Self>> {
        let words = |file| files::words(&cgroup.dir.join(file));
        let figures = if cgroup.v2 {
            words("cpu.max")?
        } else {
            [words("cpu.cfs_quota_us")?, words("cpu.cfs_period_us")?].concat()
        };
        let figures: Vec<u64> = figures.iter().map_while(|figure| figure.parse().ok()).collect();
        Ok(match figures[..] {
            [quota, period] => Some(Self { quota, period }),
            _ => None,
        })
    }

    pub fn cpus(self) -> f64 {
        self.quota as f64 / self.period as f64
    }

    /// Records it in `limits.json` as the container's own quota.
    pub fn report(self, container: &mut Allocation) {
        container.report("cpus", self.cpus());
        container.report("cpu_quota_usec", self.quota);
        container.report("cpu_period_usec", self.period);
    }

    pub fn set(self, cgroup: &Cgroup) -> Vec<Op> {
        if cgroup.v2 {
            return vec![cgroup.set("cpu.max", format!("{} {}", self.quota, self.period))];
        }
        // v1 checks each write against the parent's cap, and either order can exceed it halfway.
        vec![
            Self::lift(cgroup),
            cgroup.set("cpu.cfs_period_us", self.period),
            cgroup.set("cpu.cfs_quota_us", self.quota),
        ]
    }

    pub fn lift(cgroup: &Cgroup) -> Op {
        if cgroup.v2 {
            cgroup.set("cpu.max", "max")
        } else {
            cgroup.set("cpu.cfs_quota_us", -1)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_hadoops_range() {
        assert!(Bandwidth::as_hadoop_gives(0.009).is_err());
        assert_eq!(Bandwidth::as_hadoop_gives(1001.0).unwrap(), None);
    }
}
