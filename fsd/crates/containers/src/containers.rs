//! The table of containers, and the locks around it.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{RwLock, broadcast, watch};
use tokio::time::timeout;
use yarn_sysfs_base::quota::Semaphores;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_base::{lock, time};
use yarn_sysfs_client::AppId;
use yarn_sysfs_client::wire::containers::ContainerInfo;
use yarn_sysfs_executor::privileged::Privileged;
use yarn_sysfs_executor::{Error, Op, Process};
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_node::{ContainerFiles, NodeError};
use yarn_sysfs_store::Durability;

use crate::host::{BatchRunner, Host};
use crate::record::{ContainerRecord, Phase, RECORDS, Records};
use crate::resources::{Chain, Config, ResourceHandler};
use crate::room::Capacity;

/// After this long, a write is left to the store's backlog.
const PROMPT_WRITE_TIMEOUT: Duration = Duration::from_secs(1);

type BeforeStop = Box<dyn Fn(AppId, String) -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

/// Cheap to clone.
#[derive(Clone)]
pub struct Containers(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub host: Host,
    pub chain: Chain,
    pub runner: Arc<dyn BatchRunner>,
    /// The setuid program behind `runner`, if the daemon uses one.
    pub executor: Option<PathBuf>,
    /// Whether a container's cgroups can go beneath its caller's. The executor's policy would not allow that.
    pub may_nest: bool,
    pub before_stop: OnceLock<BeforeStop>,
    pub boot: String,
    pub capacity: Capacity,
    pub stop_grace: Duration,
    pub keep_exited: usize,
    records: Mutex<Records>,
    /// The application of each admission that is under way.
    pub arriving: Mutex<Vec<AppId>>,
    /// By container id. Held through a start, an update, or the clean-up once the processes have gone.
    pub locks: Semaphores<String>,
    /// Guards what containers share: the root cgroups and the qdisc. Starts plan side by side under the
    /// read lock, and the removal of a shared thing takes the write lock. Nothing under it waits for a process.
    pub shared_setup: RwLock<()>,
    /// Read-locked for each child that may still hold copies of the agent's descriptors.
    pub spawning: RwLock<()>,
    changed: watch::Sender<()>,
    events: broadcast::Sender<ContainerInfo>,
}

impl Containers {
    pub fn new(
        host: Host,
        config: &Config,
        site: Option<&HadoopConf>,
        handlers: Vec<Box<dyn ResourceHandler>>,
    ) -> Result<Self> {
        let (config, _) = config.clone().resolve(site)?;
        let privileged = Privileged::find(config.executor.as_deref());
        let executor = privileged.executor.clone();
        let name = host.dirs.runtime.as_os_str().as_bytes();
        let chain = Chain::new(&config, site, name, executor.is_some(), handlers);
        Self::assemble(host, &config, chain, Arc::new(privileged), executor)
    }

    pub(crate) fn assemble(
        host: Host,
        config: &Config,
        chain: Chain,
        runner: Arc<dyn BatchRunner>,
        executor: Option<PathBuf>,
    ) -> Result<Self> {
        Ok(Self(Arc::new(Inner {
            chain,
            runner,
            may_nest: rustix::process::geteuid().is_root() && config.cgroup_root.is_none(),
            executor,
            before_stop: OnceLock::new(),
            boot: time::boot_id()?,
            capacity: Capacity::new(getrlimit(Resource::Nofile).current, &host.node.limits()),
            stop_grace: Duration::from_secs(config.stop_grace_seconds.unwrap_or(10)),
            keep_exited: config.keep_exited.unwrap_or(100).max(1),
            records: Mutex::new(host.store.load(RECORDS)?.into_iter().collect()),
            arriving: Mutex::default(),
            locks: Semaphores::new(1),
            shared_setup: RwLock::default(),
            spawning: RwLock::default(),
            changed: watch::Sender::default(),
            events: broadcast::Sender::new(32),
            host,
        })))
    }

    /// `hook` gets a container's application and id, and is awaited before that container gets TERM. Call it once.
    pub fn before_stop<F>(&self, hook: impl Fn(AppId, String) -> F + Send + Sync + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let is_first = self
            .0
            .before_stop
            .set(Box::new(move |app, id| Box::pin(hook(app, id))))
            .is_ok();
        assert!(is_first, "there is room for one hook");
    }

    /// Without a running container's usage, so it reads no cgroup.
    pub fn get(&self, id: &str) -> Option<ContainerInfo> {
        self.records().get(id).map(ContainerRecord::brief)
    }

    /// Running and recently exited containers, as [`Self::get`] gives them.
    pub fn list(&self) -> Vec<ContainerInfo> {
        self.records().values().map(ContainerRecord::brief).collect()
    }

    pub fn running_count(&self) -> usize {
        self.records()
            .values()
            .filter(|record| record.is_running())
            .count()
    }

    /// Tells of each start and end. A receiver that lags should read the list again.
    pub fn subscribe(&self) -> broadcast::Receiver<ContainerInfo> {
        self.0.events.subscribe()
    }

    /// Waits until the container has ended and been cleaned up. `None` if there is no such container.
    pub async fn wait(&self, id: &str) -> Option<ContainerInfo> {
        let process = self.records().get(id)?.process;
        let ended = self
            .until(id, |record| record.process != process || !record.is_running())
            .await;
        ended.map(|record| record.brief())
    }

    pub fn stop_grace(&self) -> Duration {
        self.0.stop_grace
    }

    /// Lines for an operator.
    pub fn problems(&self) -> Vec<String> {
        let describe = |record: &ContainerRecord| match &record.phase {
            Phase::Stuck(why) => Some(format!("container {} has not ended: {why}", record.id())),
            Phase::Running if record.is_stranded => record.app.as_ref().map(|app| {
                format!(
                    "container {} has an empty view, because {app} was removed; stop it, or start it again",
                    record.id()
                )
            }),
            _ => None,
        };
        self.records()
            .values()
            .filter(|record| record.is_running())
            .filter_map(describe)
            .collect()
    }

    pub(crate) async fn until(
        &self,
        id: &str,
        reached: impl Fn(&ContainerRecord) -> bool,
    ) -> Option<ContainerRecord> {
        let mut changes = self.0.changed.subscribe();
        loop {
            if let Some(record) = Some(self.records().get(id)?).filter(|record| reached(record)) {
                return Some(record.clone());
            }
            changes.changed().await.expect("this holds the sender");
        }
    }

    pub(crate) fn records(&self) -> MutexGuard<'_, Records> {
        lock(&self.0.records)
    }

    pub(crate) fn record(&self, id: &str) -> Option<ContainerRecord> {
        self.records().get(id).cloned()
    }

    /// Changes the record in one step, unless the id has passed to another process. Returns the result.
    pub(crate) fn change(
        &self,
        id: &str,
        process: Process,
        change: impl FnOnce(&mut ContainerRecord),
    ) -> Option<ContainerRecord> {
        let mut records = self.records();
        let record = records.get_mut(id).filter(|record| record.process == process)?;
        change(record);
        self.notify_change();
        Some(record.clone())
    }

    pub(crate) fn notify_change(&self) {
        self.0.changed.send_replace(());
    }

    pub(crate) fn announce(&self, record: &ContainerRecord) {
        // There may be no subscriber.
        let _ = self.0.events.send(record.brief());
    }

    /// Stores the record as it is now. What it says is already true, so a bad disk only puts the write off.
    /// The container's lock keeps such writes in order.
    pub(crate) async fn save_eventually(&self, id: &str) {
        if let Some(record) = self.record(id) {
            self.save_record_eventually(&record).await;
        }
    }

    pub(crate) async fn save_record_eventually(&self, record: &ContainerRecord) {
        let (store, id) = (&self.0.host.store, record.id());
        if store.trouble().is_none() {
            let write = timeout(
                PROMPT_WRITE_TIMEOUT,
                store.put(RECORDS, id, record, Durability::Written).stored(),
            );
            if let Ok(Ok(())) = write.await {
                return;
            }
        }
        if let Err(error) = store
            .put(RECORDS, id, record, Durability::Eventual)
            .stored()
            .await
        {
            tracing::warn!(id, %error, "a container's record is not stored yet");
        }
    }

    pub(crate) async fn run(&self, ops: Vec<Op>) -> Result<(), Error> {
        if ops.is_empty() {
            return Ok(());
        }
        let runner = self.0.runner.clone();
        off_thread(move || runner.run_batch(&ops)).await
    }

    /// Handlers read the kernel's files, so they are called off the runtime's thread.
    pub(crate) async fn with_chain<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Chain) -> T + Send + 'static,
    ) -> T {
        let this = self.clone();
        off_thread(move || call(&this.0.chain)).await
    }

    pub(crate) fn files(&self, app: &AppId) -> BTreeMap<String, ContainerFiles> {
        let records = self.records();
        let own = records
            .values()
            .filter(|record| record.is_running() && record.app.as_ref() == Some(app));
        own.map(|record| (record.id().into(), record.files())).collect()
    }

    /// Brings `containers/` of an application's view up to date.
    pub(crate) async fn sync_view(&self, app: Option<&AppId>) {
        let Some(app) = app else { return };
        match self.0.host.node.set_containers(app, self.files(app)).await {
            Ok(()) | Err(NodeError::NoSuchApp(_)) => {}
            // The node repairs the view by itself.
            Err(error) => tracing::warn!(%app, %error, "a view does not show its containers yet"),
        }
    }
}
