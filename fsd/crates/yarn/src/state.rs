//! What the tasks that follow YARN share.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use tokio::sync::{Notify, mpsc, watch};
use yarn_sysfs_client::wire::yarn::SourceStatus;
use yarn_sysfs_client::{Address, ApplicationId};
use yarn_sysfs_hadoop::client::HadoopClient;
use yarn_sysfs_hadoop::conf::{HadoopConf, role_dir};
use yarn_sysfs_hadoop::node_manager::NodeManager;
use yarn_sysfs_hadoop::resource_manager::ResourceManager;

use crate::config::Config;
use crate::tracker::{App, Tracker};
use crate::users::ContainerUsers;

pub struct YarnState {
    pub(crate) tracker: watch::Sender<Tracker>,
    pub resource_manager: ResourceManager,
    pub node_manager: NodeManager,
    pub client: HadoopClient,
    pub conf: Arc<HadoopConf>,
    /// Where `conf` was read.
    pub conf_dir: PathBuf,
    pub config: Config,
    pub services_api: bool,
    pub(crate) users: ContainerUsers,
    /// Takes each address of a master that the ResourceManager gives.
    pub(crate) master_addresses: OnceLock<mpsc::UnboundedSender<Address>>,
    /// Has the NodeManager asked before the poll interval is over.
    pub poll_now: Notify,
    /// How often it has been asked for its applications.
    pub(crate) polls: watch::Sender<u64>,
    /// The node's own label, while a drain's label has replaced it.
    pub label_before_drain: watch::Sender<Option<String>>,
}

impl YarnState {
    pub fn new(conf_dir: &Path, config: &Config) -> Result<Self> {
        let conf_dir = role_dir::newest(conf_dir);
        let conf = HadoopConf::load_dir_with(&conf_dir, None)?;
        let client = HadoopClient::new(&conf, config.client_settings())?;
        Ok(Self {
            tracker: watch::Sender::default(),
            resource_manager: ResourceManager::new(client.clone(), conf.resource_manager_urls()?),
            node_manager: NodeManager::new(client.clone(), conf.node_manager_url()?),
            client,
            services_api: config.uses_services_api(&conf),
            users: ContainerUsers::new(&conf, config.container_user.as_deref())?,
            conf: Arc::new(conf),
            conf_dir,
            config: config.clone(),
            master_addresses: OnceLock::new(),
            poll_now: Notify::new(),
            polls: watch::Sender::default(),
            label_before_drain: watch::Sender::default(),
        })
    }

    /// Changes an application, if it is still here. `change` says whether to wake the other tasks.
    pub(crate) fn update(&self, id: ApplicationId, change: impl FnOnce(&mut App) -> bool) {
        self.tracker
            .send_if_modified(|tracker| tracker.apps.get_mut(&id).is_some_and(change));
    }

    pub(crate) fn read<T>(&self, id: ApplicationId, read: impl FnOnce(&App) -> T) -> Option<T> {
        self.tracker.borrow().apps.get(&id).map(read)
    }

    pub fn node_id(&self) -> Result<String> {
        self.tracker
            .borrow()
            .node_id
            .clone()
            .context("the NodeManager has not yet told its id")
    }

    pub fn sources(&self) -> Vec<SourceStatus> {
        let mut sources = vec![
            self.node_manager.health.status(),
            self.resource_manager.health.status(),
        ];
        let has_services = self
            .tracker
            .borrow()
            .apps
            .values()
            .any(|app| app.record.service.is_some());
        let services = self.resource_manager.services_health.status();
        if has_services && services.requests > 0 {
            sources.push(services);
        }
        sources
    }
}
