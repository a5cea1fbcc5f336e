//! A daemon with one more resource type: `run --limit cpuset=0-1 -- CMD` pins CMD to those CPUs.
//!
//! Build it with `cargo build --example cpuset_handler`, and use it in place of `yarn-sysfs`.

use std::fs;
use std::process::ExitCode;

use anyhow::{Context, Result};
use yarn_sysfs::Extensions;
use yarn_sysfs::resources::{Allocation, Cgroup, Group, Op, ResourceHandler};

const CPUSET: &str = "cpuset";

struct Cpuset;

impl ResourceHandler for Cpuset {
    fn name(&self) -> &'static str {
        CPUSET
    }

    fn controllers(&self) -> &[&'static str] {
        &[CPUSET]
    }

    fn custom_limits(&self) -> &[&'static str] {
        &[CPUSET]
    }

    fn bootstrap(&self, root: &Group) -> Result<Vec<Op>> {
        root.find(CPUSET)
            .map_or(Ok(Vec::new()), |cgroup| inherit(cgroup, 1))
    }

    fn pre_start(&self, container: &mut Allocation) -> Result<Vec<Op>> {
        let mut ops = container
            .group
            .find(CPUSET)
            .map_or(Ok(Vec::new()), |cgroup| inherit(cgroup, 2))?;
        if let Some(cpus) = container.limits.custom.get(CPUSET).cloned() {
            ops.push(container.group.require(CPUSET)?.write("cpuset.cpus", &cpus));
            container.report(CPUSET, cpus);
        }
        Ok(ops)
    }
}

/// A new v1 cpuset is empty and takes no process. This copies the sets of the cgroup `levels` above.
fn inherit(cgroup: &Cgroup, levels: usize) -> Result<Vec<Op>> {
    if cgroup.v2 {
        return Ok(Vec::new());
    }
    let above = cgroup
        .dir
        .ancestors()
        .nth(levels)
        .context("the cgroup has no parent")?;
    let copy = |file| Ok(cgroup.set(file, fs::read_to_string(above.join(file))?.trim()));
    ["cpuset.cpus", "cpuset.mems"].into_iter().map(copy).collect()
}

fn main() -> ExitCode {
    let mut extensions = Extensions::default();
    extensions.handlers.push(Box::new(Cpuset));
    yarn_sysfs::main(extensions)
}
