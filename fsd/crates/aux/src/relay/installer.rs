//! Brings the NodeManager's services in line with the daemon's, and reports where they are not.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::time::{Instant, timeout};
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::wire::aux_services::{AuxServiceKind, AuxServiceState};
use yarn_sysfs_hadoop::node_manager::NodeManager;

use super::entries::{self, Entry};
use super::file::{self, When};
use super::setup::{self, ENABLED_KEY, Setup};
use super::shuffle::{self, SHUFFLE_CLASS};
use super::site_services::{NodeManagerState, SiteServices, Situation};
use crate::context::AuxContext;
use crate::desired::Desired;
use crate::hadoop_status::Listed;
use crate::host::YarnAccess;
use crate::kinds;
use crate::manifest::{self, SITE_SERVICES_KEY, Spec};
use crate::status_hub::{Relays, StatusHub};

/// Beyond its polling interval, how long a NodeManager gets to load the file.
const LOAD_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a service that has moved here may fail before the NodeManager gets it back. Reducers retry for 30 s.
const MOVE_TIMEOUT: Duration = Duration::from_secs(20);
const MOVE_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Each attempt makes the NodeManager start whatever failed again.
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));

pub(crate) struct RelayInstaller {
    context: Arc<AuxContext>,
    desired: Arc<Desired>,
    hub: Arc<StatusHub>,
    node_manager: NodeManager,
    setup: Setup,
    /// Every name in `yarn.nodemanager.aux-services`.
    site_names: Vec<String>,
    /// Those of them that the NodeManager could run itself.
    site_specs: Vec<Spec>,
    site_services: SiteServices,
    /// The metadata of those services, where it is known beforehand.
    foreseen: Relays,
    moving_since: Option<Instant>,
    mismatch: Option<Mismatch>,
}

/// The NodeManager has `listed`, and should have `wanted`.
struct Mismatch {
    wanted: Vec<Entry>,
    listed: Vec<Listed>,
    since: Instant,
    retry: Backoff,
    error: Option<String>,
}

impl RelayInstaller {
    pub fn new(
        context: Arc<AuxContext>,
        yarn: &YarnAccess,
        desired: Arc<Desired>,
        hub: Arc<StatusHub>,
        site_services: SiteServices,
    ) -> Self {
        let mut site_specs = manifest::from_site(&yarn.conf).services;
        site_specs.retain(|spec| kinds::of(spec, &context.classes).label() == AuxServiceKind::Java);
        Self {
            node_manager: context.node_manager(yarn),
            setup: Setup::new(&yarn.conf, &context.root),
            site_names: yarn.conf.get_list(SITE_SERVICES_KEY),
            foreseen: Relays::new(),
            moving_since: None,
            mismatch: None,
            site_specs,
            site_services,
            context,
            desired,
            hub,
        }
    }

    pub async fn run(mut self) {
        // Until then, a service that the manifest hosts would be taken for the NodeManager's.
        let _ = self
            .desired
            .is_read
            .subscribe()
            .wait_for(|is_read| *is_read)
            .await;
        self.foreseen = self.foresee().await;
        let mut changes = self.hub.subscribe();
        loop {
            let before = self.hub.snapshot();
            let is_in_use = self.step().await;
            let pause = if self
                .moving_since
                .is_some_and(|since| since.elapsed() < MOVE_TIMEOUT)
            {
                MOVE_POLL_INTERVAL
            } else if is_in_use {
                self.context.config.poll_interval
            } else {
                Duration::MAX
            };
            let _ = timeout(pause, changes.wait_for(|now| now.concerns_relays(&before))).await;
        }
    }

    async fn foresee(&self) -> Relays {
        let shuffle = self
            .site_specs
            .iter()
            .find(|spec| spec.class() == Some(SHUFFLE_CLASS));
        let Some((spec, yarn)) = shuffle.zip(self.context.host.yarn.clone()) else {
            return Relays::new();
        };
        let metadata = off_thread(move || shuffle::metadata(&yarn.conf, &yarn.conf_dir)).await;
        Relays::from_iter(metadata.map(|metadata| (spec.name.clone(), metadata)))
    }

    /// Returns whether there is anything to check again later.
    async fn step(&mut self) -> bool {
        // First, so that the file is ready for a NodeManager that is down.
        self.update_site_services(NodeManagerState::Unknown).await;
        let wanted = self.wanted();
        let written = self.write_file(&wanted, When::Different).await;
        if !self.setup.is_enabled && wanted.is_empty() && self.site_names.is_empty() {
            self.report(None, None);
            return false;
        }
        let mut listed = setup::list(&self.node_manager).await;
        let installed = match &mut listed {
            Ok(Some(listed)) => self.install(listed).await,
            Err(error) if self.setup.is_enabled => Err(anyhow!("{error:#}")),
            off => {
                if off.is_ok() {
                    self.update_site_services(NodeManagerState::ManifestOff).await;
                }
                Err(anyhow!(
                    "the NodeManager takes no relays until {ENABLED_KEY} is true"
                ))
            }
        };
        let listed = listed.ok().flatten();
        let is_settled = listed.is_some() && installed.is_ok() && written.is_ok() && self.mismatch.is_none();
        // With no relay wanted, a NodeManager that is absent or has no manifest is no fault here.
        let matters = listed.is_some() || !self.hub.snapshot().relays.is_empty();
        self.report(
            installed.and(written).err().filter(|_| matters),
            listed.as_deref(),
        );
        !(is_settled && self.wanted().is_empty() && self.site_names.is_empty())
    }

    fn situation(&self, node_manager: NodeManagerState) -> Situation {
        let snapshot = self.hub.snapshot();
        let services = &snapshot.status.services;
        let is_overdue = self
            .moving_since
            .is_some_and(|since| since.elapsed() > MOVE_TIMEOUT);
        let failing = services
            .iter()
            .filter(|service| is_overdue && service.state == AuxServiceState::Failed);
        Situation {
            configured: self.site_specs.clone(),
            hosted: services.iter().map(|service| service.name.clone()).collect(),
            started: snapshot.relays.keys().cloned().collect(),
            failing: failing.map(|service| service.name.clone()).collect(),
            foreseen: self.foreseen.clone(),
            wanted_here: self.desired.to_run(),
            is_draining: self.context.host.node.drain().is_some(),
            node_manager,
        }
    }

    async fn update_site_services(&mut self, node_manager: NodeManagerState) {
        let next = self.site_services.next(&self.situation(node_manager));
        self.moving_since = (!next.moving.is_empty()).then(|| self.moving_since.unwrap_or_else(Instant::now));
        if next != self.site_services {
            tracing::info!(services = ?next.names(), "the NodeManager's own auxiliary services have changed");
            self.desired.reserve(next.names());
            next.save(&self.context.host.store).await;
            self.site_services = next;
        }
    }

    /// Relays come first, since the NodeManager stops at the first entry that fails.
    fn wanted(&self) -> Vec<Entry> {
        let mut relays = self.site_services.moving.clone();
        relays.extend(self.hub.snapshot().relays);
        let own = self
            .site_services
            .specs()
            .filter(|spec| !relays.contains_key(&spec.name));
        let relay = |(name, metadata): (_, &String)| {
            Entry::relay(name, metadata, &self.context.dir_of(name).metrics())
        };
        relays
            .iter()
            .map(relay)
            .chain(own.map(Entry::site_service))
            .collect()
    }

    async fn write_file(&self, wanted: &[Entry], when: When) -> Result<()> {
        let is_needed = self.setup.is_enabled || !wanted.is_empty();
        let when = if is_needed {
            when
        } else {
            When::DifferentAndPresent
        };
        let root = self.context.root.clone();
        let entries = wanted.to_vec();
        off_thread(move || file::write(&root, &entries, when)).await
    }

    /// Leaves in `listed` what the NodeManager has afterwards.
    async fn install(&mut self, listed: &mut Vec<Listed>) -> Result<()> {
        let has_leavers = self
            .site_services
            .has_leavers(&self.situation(NodeManagerState::Unknown));
        let is_idle = has_leavers
            && self.node_manager.apps().await?.iter().all(|app| app.has_ended())
            && self.node_manager.why_apps_are_hidden().is_none();
        let own = listed.iter().filter(|service| !entries::is_relay(service));
        let running = own.map(|service| service.name.clone()).collect();
        self.update_site_services(NodeManagerState::ManifestOn { running, is_idle })
            .await;

        let mut wanted = self.wanted();
        let written = self.write_file(&wanted, When::Different).await;
        // A site service that the operator's own manifest for the NodeManager has is left to that.
        let is_foreign = |name: &str| listed.iter().any(|it| it.name == name && entries::is_foreign(it));
        wanted.retain(|entry| !(entry.is_site_service() && is_foreign(&entry.name)));
        if entries::is_in_step(&wanted, listed) {
            self.mismatch = None;
            return written;
        }
        let same = self
            .mismatch
            .take()
            .filter(|last| last.wanted == wanted && last.listed == *listed);
        let mut mismatch = same.unwrap_or_else(|| Mismatch {
            wanted,
            listed: listed.clone(),
            since: Instant::now(),
            retry: RETRY,
            error: None,
        });
        if mismatch.retry.is_due() {
            let outcome = self.correct(&mismatch, listed).await;
            mismatch.error = outcome.err().map(|error| format!("{error:#}"));
            if mismatch.error.is_some() {
                mismatch.retry.fail();
            }
        }
        let error = mismatch.error.clone();
        self.mismatch = Some(mismatch);
        error.map_or(written, |error| Err(anyhow!(error)))
    }

    async fn correct(&self, mismatch: &Mismatch, listed: &mut Vec<Listed>) -> Result<()> {
        let version = self.node_manager.info().await?.hadoop_version;
        if !setup::takes_put(version.as_deref()) {
            return self
                .await_reload(mismatch, version.as_deref().unwrap_or("of an unknown release"))
                .await;
        }
        match self
            .node_manager
            .put_aux_services(entries::put_body(&mismatch.wanted, listed))
            .await
        {
            Ok(()) => {}
            Err(error) if error.is_forbidden() => {
                bail!("the NodeManager refused the relays; add the daemon's user to yarn.admin.acl: {error}")
            }
            Err(error) => bail!(
                "the NodeManager did not load the relays; see its log, and check that yarn-sysfs-hadoop.jar is \
                 on its classpath: {error}"
            ),
        }
        *listed = setup::list(&self.node_manager).await?.unwrap_or_default();
        if !entries::is_in_step(&mismatch.wanted, listed) {
            bail!("the NodeManager did not load the relays; see its log");
        }
        Ok(())
    }

    /// For a NodeManager that can only poll the file.
    async fn await_reload(&self, mismatch: &Mismatch, version: &str) -> Result<()> {
        let interval = self.setup.reload_interval;
        if interval.is_some_and(|interval| mismatch.since.elapsed() < interval + LOAD_TIMEOUT) {
            return Ok(());
        }
        let setup = self.setup.clone();
        let (reads_file, refusal) =
            off_thread(move || (setup.path_in_use().is_some(), setup.refusal())).await;
        let file = self.setup.file.display();
        if !reads_file || interval.is_none() {
            bail!(
                "Hadoop {version} takes relays only from a file; {}",
                self.setup.polling_advice()
            );
        }
        if let Some(why) = refusal {
            bail!("the NodeManager passes over {file}: {why}");
        }
        self.write_file(&self.wanted(), When::Always).await?;
        bail!(
            "the NodeManager has not loaded {file}; see its log, and restart it if its settings have changed"
        )
    }

    /// `listed` is `None` if the NodeManager's manifest is off, or it did not answer.
    fn report(&self, error: Option<anyhow::Error>, listed: Option<&[Listed]>) {
        self.hub.update(|status| {
            let is_served = |name: &String, listed: &[Listed]| {
                let is_down = status
                    .services
                    .iter()
                    .any(|it| it.name == *name && it.state == AuxServiceState::Failed);
                listed
                    .iter()
                    .any(|service| service.name == *name && !(entries::is_relay(service) && is_down))
            };
            let unserved = self
                .site_names
                .iter()
                .filter(|name| listed.is_some_and(|it| !is_served(name, it)));
            let unserved: Vec<String> = unserved.cloned().collect();
            let missing = (!unserved.is_empty()).then(|| {
                format!(
                    "nobody runs {}, which {SITE_SERVICES_KEY} names",
                    unserved.join(", ")
                )
            });
            let errors = missing.into_iter().chain(error.map(|error| format!("{error:#}")));
            status.relay_error = errors.reduce(|first, second| format!("{first}; {second}"));
            status.unserved = unserved;
        });
    }
}
