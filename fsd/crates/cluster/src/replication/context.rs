//! What the applications' tasks share.

use std::sync::Arc;

use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_node::Node;
use yarn_sysfs_yarn::Feed;

use super::history::History;
use crate::peers::Links;

pub(super) struct Context {
    pub node: Node,
    pub feed: Feed,
    pub links: Arc<Links>,
    pub history: History,
    pub tasks: Tasks,
    pub boot: String,
}
