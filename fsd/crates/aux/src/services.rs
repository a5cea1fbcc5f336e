//! Connects the parts, and offers them to the rest of the daemon.

use std::sync::Arc;

use anyhow::Result;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_client::wire::aux_services::AuxServicesStatus;
use yarn_sysfs_store::StoreError;

use crate::config::Config;
use crate::context::AuxContext;
use crate::controller::{ControllerSet, Shared, Timeouts};
use crate::desired::{Desired, Wanted};
use crate::event::Event;
use crate::events::EventFeed;
use crate::hadoop_status;
use crate::host::Host;
use crate::manifest::{self, ServiceName};
use crate::node_backend::NodeBackend;
use crate::relay::{self, RelayInstaller, SiteServices};
use crate::service::ServiceClasses;
use crate::sources::{self, ManifestFile};
use crate::status_hub::StatusHub;

const STATUS_FILE: &str = "aux-services.json";

/// Cheap to clone.
#[derive(Clone)]
pub struct AuxServices {
    context: Arc<AuxContext>,
    desired: Arc<Desired>,
    manifest_file: Option<Arc<ManifestFile>>,
    feed: Arc<EventFeed>,
    hub: Arc<StatusHub>,
}

/// Why a manifest that a caller sent is not wholly in force.
#[derive(Debug, thiserror::Error)]
pub enum PutError {
    #[error("the manifest was refused: {0}")]
    Refused(String),
    #[error("{0}; any other entries were applied")]
    Partial(String),
    #[error(transparent)]
    NotStored(#[from] StoreError),
}

impl AuxServices {
    pub fn new(host: Host, config: Config, classes: ServiceClasses) -> Result<Self> {
        let timeouts = Timeouts {
            start: config.start_timeout,
            stop: config.stop_timeout,
            drain: config.drain_timeout,
        };
        let context = Arc::new(AuxContext::new(host.clone(), config, classes)?);
        let feed = Arc::new(EventFeed::open(host.clone())?);
        let hub = Arc::<StatusHub>::default();
        let shared = Shared {
            timeouts,
            router: feed.router.clone(),
            hub: hub.clone(),
        };
        let controllers = ControllerSet::new(shared, host.tasks, {
            let context = context.clone();
            let feed = feed.clone();
            move |name| Box::new(NodeBackend::new(name, context.clone(), feed.clone()))
        });
        let desired = Arc::new(Desired::new(host.names, host.store, controllers, hub.clone()));
        let manifest_file = context
            .manifest
            .clone()
            .map(|location| ManifestFile::new(context.clone(), desired.clone(), location).into());
        Ok(Self {
            context,
            desired,
            manifest_file,
            feed,
            hub,
        })
    }

    /// Takes up what the last agent left, and shows it. Waits for no manifest and no network.
    pub async fn start(&self) -> Result<()> {
        let Self {
            context,
            desired,
            manifest_file,
            feed,
            hub,
        } = self;
        let Host {
            store, tasks, yarn, ..
        } = &context.host;
        let site_services = if yarn.is_some() {
            SiteServices::load(store)?
        } else {
            SiteServices::default()
        };
        let partition = context
            .config
            .partition
            .clone()
            .or_else(|| yarn.is_none().then(String::new));
        desired.restore(partition, site_services.names())?;
        match manifest_file {
            Some(file) => {
                tasks.spawn("follow the manifest", file.clone().follow());
            }
            None => sources::read_site(context, desired).await,
        }
        if let Some(yarn) = yarn {
            let installer =
                RelayInstaller::new(context.clone(), yarn, desired.clone(), hub.clone(), site_services);
            tasks.spawn("install relays", installer.run());
            tasks.spawn(
                "end applications that relays missed",
                relay::sweep(feed.clone(), context.node_manager(yarn)),
            );
            if context.config.partition.is_none() {
                tasks.spawn(
                    "follow the partition",
                    sources::follow_partition(desired.clone(), yarn.clone()),
                );
            }
        }
        let mut changes = hub.subscribe();
        self.write_status_file().await?;
        let services = self.clone();
        tasks.spawn("write the services' status", async move {
            while changes.changed().await.is_ok() {
                let mut retry = Backoff::default();
                while let Err(error) = services.write_status_file().await {
                    tracing::warn!(%error, "cannot update {STATUS_FILE}");
                    retry.sleep().await;
                }
            }
        });
        Ok(())
    }

    pub fn config(&self) -> &Config {
        &self.context.config
    }

    pub fn status(&self) -> AuxServicesStatus {
        self.hub.status()
    }

    /// Which manifest is in force, and what it asks of this node.
    pub fn wanted(&self) -> Wanted {
        self.desired.wanted()
    }

    /// The services that are up, in the shape of Hadoop's REST route.
    pub fn hadoop_status(&self) -> serde_json::Value {
        hadoop_status::render(&self.status().services, &jiff::tz::TimeZone::system())
    }

    /// Takes one of the NodeManager's events. After an error it is in effect, but not stored yet.
    pub async fn relay(&self, event: Event, addressee: Option<ServiceName>) -> Result<(), StoreError> {
        self.feed.relay(event, addressee).await
    }

    /// Puts a manifest in force, until the manifest file next changes.
    pub async fn put_manifest(&self, bytes: &[u8]) -> Result<(), PutError> {
        let manifest = manifest::parse(bytes, self.config().max_services)
            .map_err(|error| PutError::Refused(error.to_string()))?;
        let faults = manifest.faults();
        if let Some(file) = &self.manifest_file {
            // An edit made before this call would otherwise replace it, once noticed.
            file.catch_up().await;
        }
        self.desired.put(manifest).await?;
        faults.map_or(Ok(()), |faults| Err(PutError::Partial(faults)))
    }

    async fn write_status_file(&self) -> Result<()> {
        Ok(self
            .context
            .host
            .node
            .set_node_file(STATUS_FILE, yarn_sysfs_base::json(&self.status()))
            .await?)
    }
}
