//! The settings and clients that every kind of service is started with.

use std::path::PathBuf;

use anyhow::Result;
use yarn_sysfs_base::dirs::absolute;
use yarn_sysfs_hadoop::node_manager::NodeManager;

use crate::config::Config;
use crate::dirs::ServiceDir;
use crate::host::{Host, YarnAccess};
use crate::manifest::ServiceName;
use crate::service::ServiceClasses;
use crate::storage::{Location, Storage};

pub(crate) struct AuxContext {
    pub host: Host,
    pub config: Config,
    pub classes: ServiceClasses,
    /// Holds a directory for each service.
    pub root: PathBuf,
    pub manifest: Option<Location>,
    pub hadoop_conf_dir: Option<PathBuf>,
    pub storage: Storage,
}

impl AuxContext {
    pub fn new(host: Host, mut config: Config, classes: ServiceClasses) -> Result<Self> {
        // A service has a working directory of its own.
        for entry in &mut config.java_classpath {
            *entry = absolute(entry);
        }
        let conf = host
            .yarn
            .as_ref()
            .map(|yarn| yarn.conf.clone())
            .unwrap_or_default();
        Ok(Self {
            root: config.root(&host.dirs),
            manifest: Location::of_manifest(&config)?,
            hadoop_conf_dir: host.yarn.as_ref().map(|yarn| absolute(&yarn.conf_dir)),
            storage: Storage::new(&config, conf, host.hadoop.clone()),
            classes,
            host,
            config,
        })
    }

    pub fn node_manager(&self, yarn: &YarnAccess) -> NodeManager {
        NodeManager::new(self.host.hadoop.clone(), yarn.node_manager_url.clone())
    }

    pub fn dir_of(&self, name: &ServiceName) -> ServiceDir {
        ServiceDir::new(&self.root, name)
    }
}
