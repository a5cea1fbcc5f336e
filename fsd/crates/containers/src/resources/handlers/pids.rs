//! A cap on processes and threads.

use anyhow::{Result, ensure};

use crate::resources::{Allocation, Limits, Op, ResourceHandler};

/// The most that any kernel accepts.
const MOST: u32 = 1 << 22;

pub struct Pids;

impl ResourceHandler for Pids {
    fn name(&self) -> &'static str {
        "pids"
    }

    fn controllers(&self) -> &[&'static str] {
        &["pids"]
    }

    fn pre_start(&self, container: &mut Allocation) -> Result<Vec<Op>> {
        let Some(pids) = container.limits.pids else {
            return Ok(Vec::new());
        };
        ensure!(
            (1..=MOST).contains(&pids),
            "pids must be from 1 to {MOST}, and is {pids}"
        );
        container.report("pids", pids);
        Ok(vec![container.group.require("pids")?.set("pids.max", pids)])
    }

    fn update(&self, container: &mut Allocation, _before: &Limits) -> Result<Vec<Op>> {
        let ops = self.pre_start(container)?;
        Ok(if container.update.change.pids.is_some() {
            ops
        } else {
            Vec::new()
        })
    }
}
