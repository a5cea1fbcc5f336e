//! The CPU quota on the root cgroup, which caps all containers together.
//!
//! The root may be shared with Hadoop or an operator. Only a quota that the daemon set is changed or lifted.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::Result;
use yarn_sysfs_base::lock;
use yarn_sysfs_executor::Op;

use crate::resources::bandwidth::{Bandwidth, NODE_CPUS};
use crate::resources::group::{Cgroup, Group};
use crate::resources::handler::Allocation;

/// In a container's notes: its `node_cpus` is somebody else's quota.
const FOREIGN_CAP: &str = "foreign_cpu_cap";

pub(super) struct NodeCap {
    /// The NodeManager sets the root's quota, perhaps to the very value that the daemon would.
    is_hadoops: bool,
    /// The values that the daemon has set since the node was last empty.
    ours: Mutex<BTreeSet<Bandwidth>>,
}

impl NodeCap {
    pub fn new(is_hadoops: bool) -> Self {
        Self {
            is_hadoops,
            ours: Mutex::default(),
        }
    }

    /// Plans a cap of `cpus`, or with `None` no cap.
    pub fn apply(&self, root: &Group, cpus: Option<f64>) -> Result<Vec<Op>> {
        let cgroup = if cpus.is_some() {
            Some(root.require("cpu")?)
        } else {
            root.find("cpu")
        };
        let Some(cgroup) = cgroup else {
            return Ok(Vec::new());
        };
        let wanted = cpus
            .map(|cpus| Bandwidth::as_hadoop_gives(cpus as f32))
            .transpose()?
            .flatten();
        let present = Bandwidth::of(cgroup)?;
        // Setting it again on v1 would lift the cap from running containers for a moment.
        if present == wanted {
            return Ok(Vec::new());
        }
        if self.is_foreign(present) {
            if wanted.is_some() && !self.is_hadoops {
                tracing::warn!(cgroup = ?cgroup.dir, "cpu_percentage is not applied: somebody else has set a quota");
            }
            return Ok(Vec::new());
        }
        lock(&self.ours).extend(wanted);
        Ok(wanted.map_or_else(|| vec![Bandwidth::lift(cgroup)], |wanted| wanted.set(cgroup)))
    }

    /// Records in `limits.json` the cap that holds once [`Self::apply`] has run.
    pub fn report(&self, container: &mut Allocation, cpus: Option<f64>) -> Result<()> {
        let present = root_of(container)
            .as_ref()
            .map(Bandwidth::of)
            .transpose()?
            .flatten();
        let holds = if self.is_foreign(present) {
            container.notes.insert(FOREIGN_CAP.into(), true.into());
            present.map(Bandwidth::cpus)
        } else {
            container.notes.remove(FOREIGN_CAP);
            cpus
        };
        if let Some(cpus) = holds {
            container.report(NODE_CPUS, cpus);
        }
        Ok(())
    }

    /// Learns the cap that an earlier daemon set for this container.
    pub fn reacquire(&self, container: &Allocation) -> Result<()> {
        let cpus = container.effective.get(NODE_CPUS).and_then(|cpus| cpus.as_f64());
        if let Some(cpus) = cpus.filter(|_| !container.notes.contains_key(FOREIGN_CAP)) {
            lock(&self.ours).extend(Bandwidth::as_hadoop_gives(cpus as f32)?);
        }
        Ok(())
    }

    pub fn lift(&self, root: Option<&Cgroup>) -> Result<Vec<Op>> {
        self.apply(
            &Group {
                cgroups: root.into_iter().cloned().collect(),
                ..Group::default()
            },
            None,
        )
    }

    /// After this, a quota of the same value is somebody else's.
    pub fn forget(&self) {
        lock(&self.ours).clear();
    }

    fn is_foreign(&self, present: Option<Bandwidth>) -> bool {
        self.is_hadoops || present.is_some_and(|present| !lock(&self.ours).contains(&present))
    }
}

pub(super) fn root_of(container: &Allocation) -> Option<Cgroup> {
    container.group.find("cpu").and_then(Cgroup::parent)
}
