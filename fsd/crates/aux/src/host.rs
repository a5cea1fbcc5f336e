//! The parts of the daemon that auxiliary services use.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use url::Url;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_containers::Containers;
use yarn_sysfs_hadoop::client::HadoopClient;
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_node::Node;
use yarn_sysfs_store::Store;

#[derive(Clone)]
pub struct Host {
    pub dirs: Dirs,
    /// The names that a manifest can call this node by. The first decides its place in a rollout.
    pub names: Vec<String>,
    pub store: Store,
    pub node: Node,
    pub containers: Containers,
    pub tasks: Tasks,
    pub hadoop: HadoopClient,
    /// `None` unless the daemon follows YARN.
    pub yarn: Option<YarnAccess>,
}

#[derive(Clone)]
pub struct YarnAccess {
    pub conf_dir: PathBuf,
    pub conf: Arc<HadoopConf>,
    pub node_manager_url: Url,
    /// Asks the ResourceManager for the node's partition.
    pub partition: Arc<dyn Fn() -> BoxFuture<'static, Result<String>> + Send + Sync>,
}
