//! The real files, processes and record of one service.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use nix::unistd::Uid;
use tokio::sync::Mutex;
use tokio::time::timeout;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::wire::aux_services::AuxServiceKind;
use yarn_sysfs_store::Durability;

use crate::context::AuxContext;
use crate::controller::{Backend, RECORD_KIND, ServiceRecord};
use crate::dirs::ServiceDir;
use crate::events::EventFeed;
use crate::files::Fetcher;
use crate::instance::Instance;
use crate::kinds::{self, Process, ServiceKind};
use crate::manifest::{ServiceName, Spec};
use crate::user::ServiceUser;

/// A controller waits no longer for a clean-up, so that it notices a failure while the disk stalls.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(5);
const SHARED_USER_WARNING: &str = "it runs as the daemon's own user, and so may use the whole API and the \
    executor; to accept that, name that user in aux_services.user";

pub(crate) struct NodeBackend {
    name: ServiceName,
    context: Arc<AuxContext>,
    feed: Arc<EventFeed>,
    dir: ServiceDir,
    /// Also held by a clean-up until it ends, so that a late one cannot remove a newer run's files.
    fetcher: Arc<Mutex<Fetcher>>,
}

impl NodeBackend {
    pub fn new(name: &ServiceName, context: Arc<AuxContext>, feed: Arc<EventFeed>) -> Self {
        Self {
            name: name.clone(),
            dir: context.dir_of(name),
            fetcher: Arc::default(),
            context,
            feed,
        }
    }

    fn kind_of(&self, spec: &Spec) -> &'static dyn ServiceKind {
        kinds::of(spec, &self.context.classes)
    }

    async fn clean_up(&self, work: impl FnOnce(&ServiceDir) + Send + 'static) {
        let dir = self.dir.clone();
        let locked = async {
            let guard = self.fetcher.clone().lock_owned().await;
            off_thread(move || {
                let _guard = guard;
                work(&dir);
            })
            .await;
        };
        if timeout(CLEAN_UP_TIMEOUT, locked).await.is_err() {
            tracing::warn!(service = %self.name, "removing a service's old files is slow");
        }
    }
}

#[async_trait]
impl Backend for NodeBackend {
    fn kind(&self, spec: &Spec) -> AuxServiceKind {
        self.kind_of(spec).label()
    }

    fn warning(&self, spec: &Spec) -> Option<String> {
        let shares_user = !Uid::effective().is_root() && self.kind_of(spec).has_process();
        (shares_user && self.context.config.user.is_none()).then(|| SHARED_USER_WARNING.into())
    }

    async fn prepare(&self, spec: &Spec, proven: Option<&Spec>) -> Result<()> {
        let mut fetcher = self.fetcher.lock().await;
        let mut user = None;
        if self.kind_of(spec).has_process() {
            user = Some(ServiceUser::find(self.context.config.user.as_deref()).await?);
        }
        let dir = self.dir.clone();
        off_thread(move || dir.create(user.as_ref())).await?;
        let files = self.dir.files(spec);
        let has_run = proven.is_some_and(|proven| self.dir.files(proven) == files);
        fetcher.fetch(&self.context, spec, &files, has_run).await
    }

    fn create(&self, spec: &Spec, run: u64) -> Result<Instance> {
        self.kind_of(spec).create(&self.context, spec, run)
    }

    async fn stop_orphan(&self) {
        let process = Process::new(self.context.clone(), &self.name, "");
        if process.adopt() {
            process.stop().await;
        }
    }

    async fn wait_for_spawns(&self) {
        self.context.host.containers.wait_for_spawns().await;
    }

    async fn tidy(&self, versions: &[&Spec], run: Option<u64>) {
        let files = versions.iter().map(|spec| self.dir.files(spec));
        let keep: Vec<_> = files.chain(run.map(|run| self.dir.run(run))).collect();
        self.clean_up(move |dir| dir.tidy(&keep)).await;
    }

    async fn save(&self, record: &ServiceRecord) -> Result<()> {
        Ok(self
            .context
            .host
            .store
            .put(RECORD_KIND, self.name.as_str(), record, Durability::Eventual)
            .stored()
            .await?)
    }

    async fn remove(&self) {
        self.clean_up(ServiceDir::remove).await;
        let removal = self.context.host.store.remove(RECORD_KIND, self.name.as_str());
        if let Err(error) = removal.stored().await {
            tracing::warn!(service = %self.name, %error, "a service's removal is not stored yet");
        }
    }

    fn follow_events(&self) {
        self.feed.follow_daemon();
    }
}
