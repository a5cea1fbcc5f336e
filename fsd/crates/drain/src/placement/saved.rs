//! What must be given back after a drain. Each record is stored before the change that it undoes.

use serde::{Deserialize, Serialize};
use yarn_sysfs_hadoop::scheduler_replies::Size;
use yarn_sysfs_store::Extra;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedCapacity {
    pub full: Size,
    /// The cluster's minimum allocation.
    pub minimum: Size,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub custom: Option<CustomResources>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// Resources such as GPUs. Any resize sets them to zero, and only a new NodeManager offers them again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct CustomResources {
    pub names: Vec<String>,
    /// When the NodeManager that offered them started.
    pub node_manager_started: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedLabel {
    /// The label that marks the drain.
    pub name: String,
    /// The node's own, if it had one.
    pub previous: Option<String>,
    /// The id that was labelled. It changes with the NodeManager's port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Whether the ApplicationMasters have had their notice, or cannot safely be given one.
    #[serde(default)]
    pub notice_is_done: bool,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct OwnLabel {
    pub name: Option<String>,
}

/// The ResourceManager ignores a resize that changes nothing, and the timeout that comes with it.
pub(super) fn nudged(size: Size) -> Size {
    Size {
        memory_mb: size.memory_mb + 1,
        ..size
    }
}

impl SavedCapacity {
    pub(super) fn is_shrunk(&self, size: Size) -> bool {
        [Size::ZERO, self.minimum]
            .into_iter()
            .any(|ours| size == ours || size == nudged(ours))
    }

    pub(super) fn accounts_for(&self, size: Size) -> bool {
        self.is_shrunk(size) || size == self.full || size == nudged(self.full)
    }
}
