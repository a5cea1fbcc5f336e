//! The parts of the daemon that following YARN writes to.

use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_node::Node;
use yarn_sysfs_store::Store;

/// Cheap to clone.
#[derive(Clone)]
pub struct Host {
    pub node: Node,
    pub store: Store,
    pub tasks: Tasks,
}
