//! The manifest in force. It is stored, so that a restart needs neither the file nor HDFS.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::{Notify, watch};
use yarn_sysfs_base::lock;
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_client::wire::aux_services::ManifestStatus;
use yarn_sysfs_store::{Durability, Store, StoreError};

use crate::controller::{ControllerSet, RECORD_KIND};
use crate::manifest::{Manifest, ServiceName};
use crate::plan::{Goal, plan};
use crate::status_hub::StatusHub;

const KIND: &str = "aux-manifest";
const KEY: &str = "current";
const RESERVED: &str = "the NodeManager still runs this service itself; it moves here when the NodeManager's \
    manifest is on and the node has no applications (for all but MapReduce's shuffle, only during a drain)";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredManifest {
    manifest: Option<Manifest>,
    source: Option<String>,
    loaded_at: Option<u64>,
    loads: u64,
    /// The fingerprint of the file at its last load. A `PUT` stays in force until that changes.
    seen: Option<String>,
    #[serde(flatten)]
    extra: Map<String, Value>,
}

#[derive(Default)]
struct State {
    stored: StoredManifest,
    partition: Option<String>,
    /// Services that the NodeManager runs itself. Their ports are taken, so they do not start here.
    reserved: BTreeSet<ServiceName>,
    read_error: Option<String>,
    failures: u64,
    warning: Option<String>,
}

/// What the manifest in force asks of this node.
pub struct Wanted {
    pub manifest_id: Option<String>,
    /// By the service's name.
    pub versions: BTreeMap<String, Option<String>>,
    /// Each way in which a stage chooses nodes, in words, and whether it chooses this one.
    pub stage_selectors: BTreeMap<String, bool>,
}

pub(crate) struct Desired {
    host_names: Vec<String>,
    store: Store,
    controllers: Arc<ControllerSet>,
    hub: Arc<StatusHub>,
    state: Mutex<State>,
    /// Keeps loads in order while each waits for the disk.
    loading: tokio::sync::Mutex<()>,
    /// Whether the manifest's source has been read once, with success or not.
    pub is_read: watch::Sender<bool>,
    /// A manifest that names partitions has come into force.
    pub needs_partition: Notify,
}

impl Desired {
    pub fn new(
        host_names: Vec<String>,
        store: Store,
        controllers: Arc<ControllerSet>,
        hub: Arc<StatusHub>,
    ) -> Self {
        Self {
            host_names,
            store,
            controllers,
            hub,
            state: Mutex::default(),
            loading: tokio::sync::Mutex::default(),
            is_read: watch::Sender::new(false),
            needs_partition: Notify::new(),
        }
    }

    /// Takes up the services and the manifest that the last agent stored.
    pub fn restore(
        &self,
        partition: Option<String>,
        reserved: BTreeSet<ServiceName>,
    ) -> Result<(), StoreError> {
        let records = self.store.load(RECORD_KIND)?;
        let stored = self.store.get(KIND, KEY)?.unwrap_or_default();
        for (key, record) in records {
            match key.try_into() {
                Ok(name) => {
                    self.controllers
                        .spawn(name, Goal::Hold("no manifest has been loaded".into()), record)
                }
                Err(error) => tracing::warn!(error, "a stored service is ignored"),
            }
        }
        self.change(|state| {
            *state = State {
                stored,
                partition,
                reserved,
                ..State::default()
            }
        });
        Ok(())
    }

    pub fn source(&self) -> Option<String> {
        lock(&self.state).stored.source.clone()
    }

    /// A manifest that a caller sent exists nowhere else, so it takes effect only once it is stored.
    pub async fn put(&self, manifest: Manifest) -> Result<(), StoreError> {
        let _loading = self.loading.lock().await;
        let stored = self.successor(manifest, "PUT");
        self.store
            .put(KIND, KEY, &stored, Durability::Synced)
            .stored()
            .await?;
        self.change(|state| state.stored = stored);
        Ok(())
    }

    /// `seen` is the fingerprint of the file that `manifest` came from.
    pub async fn load(&self, manifest: Manifest, source: &str, seen: String) {
        let _loading = self.loading.lock().await;
        if lock(&self.state).stored.seen.as_ref() != Some(&seen) {
            let stored = StoredManifest {
                seen: Some(seen),
                ..self.successor(manifest, source)
            };
            if let Err(error) = self
                .store
                .put(KIND, KEY, &stored, Durability::Eventual)
                .stored()
                .await
            {
                tracing::warn!(%error, "the manifest is in force, but is not stored yet");
            }
            lock(&self.state).stored = stored;
        }
        self.change(|state| state.read_error = None);
    }

    fn successor(&self, manifest: Manifest, source: &str) -> StoredManifest {
        tracing::info!(
            source,
            services = manifest.services.len(),
            faults = manifest.faults(),
            "read a manifest"
        );
        let last = lock(&self.state).stored.clone();
        StoredManifest {
            manifest: Some(manifest),
            source: Some(source.into()),
            loaded_at: Some(now_ms()),
            loads: last.loads + 1,
            ..last
        }
    }

    /// Changes nothing but the status.
    pub fn refuse(&self, error: String) {
        self.change(|state| {
            if state.read_error.as_ref() != Some(&error) {
                tracing::warn!(
                    error,
                    "the manifest was not loaded; the services stay as they are"
                );
                state.failures += 1;
                state.read_error = Some(error);
            }
        });
    }

    pub fn warn(&self, warning: String) {
        self.change(|state| state.warning = Some(warning));
    }

    pub fn names_partitions(&self) -> bool {
        lock(&self.state).names_partitions()
    }

    pub fn set_partition(&self, partition: String) {
        self.change(|state| state.partition = Some(partition));
    }

    pub fn reserve(&self, names: BTreeSet<ServiceName>) {
        self.change(|state| state.reserved = names);
    }

    /// The services that the manifest asks this node to run, reserved or not.
    pub fn to_run(&self) -> BTreeSet<ServiceName> {
        let goals = self.goals(&lock(&self.state)).into_iter();
        goals
            .filter(|(_, goal)| matches!(goal, Goal::Run(_)))
            .map(|(name, _)| name)
            .collect()
    }

    pub fn wanted(&self) -> Wanted {
        let state = lock(&self.state);
        let manifest = state.stored.manifest.as_ref();
        let versions = self
            .goals(&state)
            .into_iter()
            .filter_map(|(name, goal)| match goal {
                Goal::Run(target) => Some((name.to_string(), target.spec.version)),
                _ => None,
            });
        let versions: BTreeMap<_, _> = versions.collect();
        let rollouts = manifest
            .into_iter()
            .flat_map(|manifest| manifest.rollouts.values());
        let selectors = rollouts.flat_map(|rollout| &rollout.stage).flat_map(|stage| {
            // A node outside the service's partitions is no canary.
            let runs_here = versions.contains_key(stage.spec.name.as_str());
            let selectors = stage.selectors(&self.host_names).into_iter();
            selectors.map(move |(selector, is_chosen)| (selector, is_chosen && runs_here))
        });
        Wanted {
            manifest_id: manifest.map(Manifest::id),
            stage_selectors: selectors.collect(),
            versions,
        }
    }

    fn goals(&self, state: &State) -> BTreeMap<ServiceName, Goal> {
        let Some(manifest) = &state.stored.manifest else {
            return BTreeMap::new();
        };
        plan(
            manifest,
            &self.host_names,
            state.partition.as_deref(),
            &self.controllers.names(),
        )
    }

    /// Changes the state, and brings the goals and the status in line with it.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        for (name, goal) in self.goals(&state) {
            let is_reserved = matches!(goal, Goal::Run(_)) && state.reserved.contains(&name);
            self.controllers.set_goal(
                name,
                if is_reserved {
                    Goal::Hold(RESERVED.into())
                } else {
                    goal
                },
            );
        }
        if state.names_partitions() {
            self.needs_partition.notify_one();
        }
        self.hub.update(|status| status.manifest = state.status());
    }
}

impl State {
    fn names_partitions(&self) -> bool {
        let mut services = self
            .stored
            .manifest
            .iter()
            .flat_map(|manifest| &manifest.services);
        services.any(|spec| !spec.partitions.is_empty())
    }

    fn status(&self) -> ManifestStatus {
        let StoredManifest {
            manifest,
            source,
            loaded_at,
            loads,
            ..
        } = &self.stored;
        let faults = || Some(format!("{}: {}", source.as_ref()?, manifest.as_ref()?.faults()?));
        let ignored = manifest.iter().flat_map(|manifest| &manifest.ignored);
        let warnings: Vec<String> = self.warning.iter().chain(ignored).cloned().collect();
        ManifestStatus {
            source: source.clone(),
            loaded_at: *loaded_at,
            loads: *loads,
            failures: self.failures,
            error: self.read_error.clone().or_else(faults),
            warning: (!warnings.is_empty()).then(|| warnings.join("; ")),
        }
    }
}
