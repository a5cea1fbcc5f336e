//! Follows what decides the services: the manifest or else `yarn-site.xml`, and the node's partition.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::wire::aux_services::AuxServiceKind;

use crate::context::AuxContext;
use crate::desired::Desired;
use crate::host::YarnAccess;
use crate::kinds;
use crate::manifest::{self, Manifest, Spec, fingerprint};
use crate::storage::{Location, Sink, Stat};
use crate::watcher::Watcher;

const SITE: &str = "yarn-site.xml";
/// Each costs the ResourceManager one request.
const PARTITION_INTERVAL: Duration = Duration::from_secs(30);
/// How long a manifest that a caller sent waits for a read of the file.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct ManifestFile {
    context: Arc<AuxContext>,
    desired: Arc<Desired>,
    location: Location,
    /// How a remote file looked when it was last read with success. The lock keeps reads in order.
    loaded: Mutex<Option<Stat>>,
}

impl ManifestFile {
    pub fn new(context: Arc<AuxContext>, desired: Arc<Desired>, location: Location) -> Self {
        Self {
            context,
            desired,
            location,
            loaded: Mutex::default(),
        }
    }

    pub async fn follow(self: Arc<Self>) {
        let poll_interval = self.context.config.poll_interval;
        let mut watcher = match &self.location {
            Location::Local(path) => Watcher::new(path.clone())
                .inspect_err(|error| tracing::warn!(%error, "cannot watch the manifest; polling it"))
                .ok(),
            Location::Remote(..) => None,
        };
        loop {
            if let Some(last) = watcher.take() {
                // The path may be on NFS, where any call can hang.
                watcher = Some(off_thread(|| last.rewatch()).await);
            }
            if let Err(error) = self.reload().await {
                self.desired.refuse(format!("{}: {error:#}", self.location));
            }
            self.desired.is_read.send_replace(true);
            match &watcher {
                Some(watcher) => {
                    let _ = timeout(poll_interval, watcher.changed()).await;
                }
                None => sleep(poll_interval).await,
            }
        }
    }

    /// Loads an edit that has not been noticed yet. [`Self::follow`] reports a file that cannot be read.
    pub async fn catch_up(&self) {
        let _ = timeout(CATCH_UP_TIMEOUT, self.reload()).await;
    }

    async fn reload(&self) -> Result<()> {
        let AuxContext { config, storage, .. } = &*self.context;
        let mut loaded = self.loaded.lock().await;
        let before = loaded.take();
        let now = storage.stat_remote(&self.location).await?;
        if now.is_none() || now != before {
            let mut bytes = Vec::new();
            let sink = Sink::new(&mut bytes, config.max_manifest_size.0, "max_manifest_size");
            storage.copy(&self.location, sink).await?;
            let max_services = config.max_services;
            let manifest = off_thread(move || manifest::parse(&bytes, max_services)).await?;
            let source = self.location.to_string();
            let seen = fingerprint(&(&source, &manifest));
            self.desired.load(manifest, &source, seen).await;
        }
        *loaded = now;
        Ok(())
    }
}

/// Like a NodeManager, reads the keys once, at the start.
pub(crate) async fn read_site(context: &AuxContext, desired: &Desired) {
    let Some(yarn) = &context.host.yarn else { return };
    let mut manifest = manifest::from_site(&yarn.conf);
    if context.config.java_classpath.is_empty() {
        // Nothing was set up to host them, so they are the NodeManager's, and so are their ports.
        let is_java = |spec: &mut Spec| kinds::of(spec, &context.classes).label() == AuxServiceKind::Java;
        let left: Vec<String> = manifest
            .services
            .extract_if(.., is_java)
            .map(|spec| spec.name.to_string())
            .collect();
        if !left.is_empty() {
            let names = left.join(", ");
            desired.warn(format!(
                "left to the NodeManager, as aux_services.java_classpath is not set: {names}"
            ));
        }
    }
    // An absent key is no request to stop what a manifest started.
    if manifest != Manifest::default() || desired.source().as_deref() == Some(SITE) {
        let seen = fingerprint(&manifest);
        desired.load(manifest, SITE, seen).await;
    }
    desired.is_read.send_replace(true);
}

pub(crate) async fn follow_partition(desired: Arc<Desired>, yarn: YarnAccess) {
    let mut retry = Backoff::default();
    loop {
        desired.needs_partition.notified().await;
        while desired.names_partitions() {
            match (yarn.partition)().await {
                Ok(partition) => {
                    desired.set_partition(partition);
                    retry.reset();
                    sleep(PARTITION_INTERVAL).await;
                }
                Err(error) => {
                    tracing::warn!(error = format!("{error:#}"), "cannot learn the node's partition");
                    retry.sleep().await;
                }
            }
        }
    }
}
