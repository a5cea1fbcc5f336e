//! What every kind of service implements, and how an embedding program adds its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::event::Event;

/// One run of one version of a service. A restart makes a new value.
///
/// The calls come in this order: [`init`](Self::init); [`on_event`](Self::on_event) for each
/// application and container that is already there; [`start`](Self::start);
/// [`metadata`](Self::metadata); more events; [`stop`](Self::stop).
///
/// An in-process service shares one thread with the daemon's API, so it must not block. It starts
/// afresh when the daemon's agent is replaced, which can happen with no call to `stop`: keep what
/// must last in [`ServiceContext::recovery_dir`]. A panic counts as an error.
#[async_trait]
pub trait AuxService: Send + Sync {
    /// The applications that it is told of, and so drains for. The manifest can override this.
    fn audience(&self) -> Audience {
        Audience::All
    }

    /// Checks whatever can be checked while an older version still runs. It must not take ports.
    async fn init(&self) -> Result<()> {
        Ok(())
    }

    /// An event can come more than once.
    fn on_event(&self, _event: &Event) {}

    /// Returns once the service is ready. The older version has stopped by now.
    async fn start(&self) -> Result<()>;

    /// What YARN hands to ApplicationMasters and containers on the service's behalf.
    fn metadata(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Completes if the service stops working, to have it restarted. May be cancelled and called again.
    async fn failure(&self) -> anyhow::Error {
        std::future::pending().await
    }

    /// Frees its ports before it returns. Also called after a `start` that failed or was cancelled.
    async fn stop(&self);
}

/// Which applications concern a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Audience {
    /// Every application on the node.
    All,
    /// Those that send it service data, which is Hadoop's rule.
    Named,
    /// None: it gets no events and no relay, and stops as soon as it is removed.
    None,
}

/// A service's entry in the manifest, and its directories.
pub struct ServiceContext {
    pub(crate) name: String,
    pub(crate) version: Option<String>,
    pub(crate) properties: BTreeMap<String, String>,
    pub(crate) files_dir: PathBuf,
    pub(crate) recovery_dir: PathBuf,
}

impl ServiceContext {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// One of `configuration.properties`, without the spaces around it.
    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(|value| value.trim())
    }

    /// Holds this version's `files` under their own names. An archive is a directory.
    pub fn files_dir(&self) -> &Path {
        &self.files_dir
    }

    /// Kept across restarts and versions, until the service is removed.
    pub fn recovery_dir(&self) -> &Path {
        &self.recovery_dir
    }
}

type Factory = dyn Fn(&ServiceContext) -> Result<Box<dyn AuxService>> + Send + Sync;

/// The in-process services that an embedding program adds, by `class.name`.
#[derive(Default)]
pub struct ServiceClasses(BTreeMap<String, Box<Factory>>);

impl ServiceClasses {
    /// `make` is called for each run. An error from it leaves the older version running.
    pub fn register<S: AuxService + 'static>(
        &mut self,
        class_name: &str,
        make: impl Fn(&ServiceContext) -> Result<S> + Send + Sync + 'static,
    ) {
        self.0.insert(
            class_name.to_owned(),
            Box::new(move |context| Ok(Box::new(make(context)?))),
        );
    }

    pub fn contains(&self, class_name: &str) -> bool {
        self.0.contains_key(class_name)
    }

    pub(crate) fn get(&self, class_name: &str) -> Option<&Factory> {
        self.0.get(class_name).map(Box::as_ref)
    }
}
