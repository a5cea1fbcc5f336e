//! What the rest of the daemon sees of YARN.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::mpsc::UnboundedSender;
use url::Url;
use yarn_sysfs_client::Address;
use yarn_sysfs_client::wire::yarn::{Placement, YarnStatus};
use yarn_sysfs_hadoop::client::HadoopClient;
use yarn_sysfs_hadoop::conf::{HadoopConf, role_dir};

use crate::config::Config;
use crate::feed::Feed;
use crate::host::Host;
use crate::state::YarnState;
use crate::{local, masters, records, role, services};

/// Does nothing unless the daemon was given Hadoop's configuration. Cheap to clone.
#[derive(Clone)]
pub struct Yarn {
    state: Option<Arc<YarnState>>,
}

impl Yarn {
    pub fn new(conf_dir: Option<&Path>, config: &Config) -> Result<Self> {
        let state = conf_dir.map(|dir| YarnState::new(dir, config)).transpose()?;
        Ok(Self {
            state: state.map(Arc::new),
        })
    }

    pub fn state(&self) -> Option<&Arc<YarnState>> {
        self.state.as_ref()
    }

    /// `None` unless YARN is attached.
    pub fn feed(&self) -> Option<Feed> {
        self.state.clone().map(Feed::new)
    }

    pub fn is_attached(&self) -> bool {
        self.state.is_some()
    }

    pub fn conf(&self) -> Option<&Arc<HadoopConf>> {
        self.state().map(|state| &state.conf)
    }

    pub fn hadoop_client(&self) -> Option<&HadoopClient> {
        self.state().map(|state| &state.client)
    }

    pub fn node_manager_url(&self) -> Option<&Url> {
        self.state().map(|state| state.node_manager.url())
    }

    /// The node's partition, which is empty for the default one. Each call asks the ResourceManager.
    pub async fn partition(&self) -> Result<String> {
        let Some(state) = self.state() else {
            return Ok(String::new());
        };
        // Read on both sides of the request, since a drain can begin or end during it.
        let own_before = state.label_before_drain.borrow().clone();
        let report = state.resource_manager.node(&state.node_id()?).await?;
        let label = report
            .context("the ResourceManager does not know this node")?
            .node_labels
            .pop();
        let own = match label {
            Some(label) if label == state.config.drain_label => {
                state.label_before_drain.borrow().clone().or(own_before)
            }
            label => label,
        };
        Ok(own.unwrap_or_default())
    }

    /// `master_addresses` gets what the ResourceManager says of each master, for `addresses/am`.
    pub fn start(&self, host: &Host, master_addresses: UnboundedSender<Address>) -> Result<()> {
        let Some(state) = self.state() else { return Ok(()) };
        state.master_addresses.get_or_init(|| master_addresses);
        records::start(host, state)?;
        host.tasks.spawn(
            "follow the NodeManager",
            local::follow(host.clone(), state.clone()),
        );
        host.tasks.spawn(
            "follow the ResourceManager",
            masters::follow(host.clone(), state.clone()),
        );
        if state.services_api {
            host.tasks.spawn(
                "follow YARN services",
                services::follow(host.clone(), state.clone()),
            );
        }
        Ok(())
    }

    /// Has `reload` called when the NodeManager's site files have moved to another directory.
    pub fn follow_conf_dir(&self, host: &Host, reload: impl Fn() + Send + 'static) {
        if let Some(state) = self
            .state()
            .filter(|state| role_dir::is_numbered(&state.conf_dir))
        {
            host.tasks.spawn(
                "follow the NodeManager's directory",
                role::follow(state.clone(), reload),
            );
        }
    }

    pub fn node_manager_started_at(&self) -> Option<u64> {
        self.state()?.tracker.borrow().node_manager_started_at
    }

    pub fn status(&self, placement: Option<Placement>) -> Option<YarnStatus> {
        let state = self.state()?;
        let sources = state.sources();
        let tracker = state.tracker.borrow();
        Some(YarnStatus {
            node_id: tracker.node_id.clone(),
            hadoop_version: tracker.hadoop_version.clone(),
            sources,
            placement,
        })
    }
}
