//! What a resource type implements. Handlers only plan: the executor acts.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use yarn_sysfs_client::wire::containers::{ContainerKind, Limits};
use yarn_sysfs_executor::Op;
use yarn_sysfs_store::Extra;

use super::Group;

/// A container as handlers see it. It is stored, so it outlives the daemon.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Allocation {
    pub id: String,
    pub kind: ContainerKind,
    pub limits: Limits,
    pub group: Group,
    /// What is enforced. Handlers fill it, and it becomes `limits.json`.
    pub effective: BTreeMap<String, Value>,
    /// What handlers need to remember, each under its own name.
    pub notes: BTreeMap<String, Value>,
    /// The cgroups in which Hadoop enforces limits. `group` has none in those hierarchies.
    #[serde(skip_serializing_if = "Group::is_empty")]
    pub(crate) hadoop: Group,
    #[serde(skip)]
    pub(crate) update: Update,
    #[serde(flatten)]
    pub(crate) extra: Extra,
}

/// The update that is being planned. It must leave alone what it does not name, even if somebody set that by hand.
#[derive(Clone, Debug, Default)]
pub(crate) struct Update {
    pub change: Limits,
    pub effective_before: BTreeMap<String, Value>,
}

impl Allocation {
    /// Records an enforced limit in `limits.json`.
    pub fn report(&mut self, name: &str, value: impl Into<Value>) {
        self.effective.insert(name.into(), value.into());
    }

    /// Whether an OOM kill of one process ends all of them. YARN's containers need a hard limit of ours for that.
    pub(crate) fn ends_on_oom_kill(&self) -> bool {
        self.group.find("memory").is_some()
            && (self.kind != ContainerKind::Yarn || self.effective.contains_key("memory_bytes"))
    }
}

/// One type of resource. Each hook returns the privileged operations that it wants run.
///
/// The daemon may die between a hook and its operations, and then calls it again, so operations must be
/// safe to repeat. Hooks are called one at a time. A limit that cannot be enforced must be an error, never left out.
pub trait ResourceHandler: Send + Sync {
    fn name(&self) -> &'static str;

    /// The cgroup controllers that every container should have a cgroup in, by their v2 names.
    fn controllers(&self) -> &[&'static str];

    /// The names that this handler accepts in `--limit NAME=VALUE`.
    fn custom_limits(&self) -> &[&'static str] {
        &[]
    }

    /// Prepares the node. It comes ahead of every start, so whatever was removed meanwhile comes back.
    fn bootstrap(&self, _root: &Group) -> Result<Vec<Op>> {
        Ok(Vec::new())
    }

    /// Applies a container's limits. Its cgroups exist, and its process has not yet joined them.
    ///
    /// If the start is then refused, `post_complete` follows, and the operations of both are dropped.
    fn pre_start(&self, container: &mut Allocation) -> Result<Vec<Op>>;

    /// Learns of a container that an earlier daemon started.
    fn reacquire(&self, _container: &Allocation) -> Result<Vec<Op>> {
        Ok(Vec::new())
    }

    /// Applies changed limits to a running container.
    fn update(&self, container: &mut Allocation, _before: &Limits) -> Result<Vec<Op>> {
        self.pre_start(container)
    }

    /// Releases what `pre_start` took. The processes are gone, and the cgroups go next.
    fn post_complete(&self, _container: &Allocation) -> Vec<Op> {
        Vec::new()
    }

    /// Follows `post_complete` once its operations have run, or were dropped.
    fn release(&self, _container: &Allocation) {}

    /// Undoes `bootstrap`, when the node's last container has ended.
    fn teardown(&self, _root: &Group) -> Vec<Op> {
        Vec::new()
    }
}
