//! What container tracking needs from the rest of the agent.

use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_executor::privileged::Privileged;
use yarn_sysfs_executor::{Error, Op};
use yarn_sysfs_node::Node;
use yarn_sysfs_store::Store;

#[derive(Clone)]
pub struct Host {
    pub dirs: Dirs,
    pub store: Store,
    pub node: Node,
    pub tasks: Tasks,
}

/// Runs privileged operations, blocking. Tests put one in that fails or waits.
pub(crate) trait BatchRunner: Send + Sync {
    fn run_batch(&self, ops: &[Op]) -> Result<(), Error>;
}

impl BatchRunner for Privileged {
    fn run_batch(&self, ops: &[Op]) -> Result<(), Error> {
        ops.iter()
            .for_each(|op| tracing::debug!(%op, "privileged operation"));
        self.run_blocking(ops).map(drop)
    }
}
