//! What a controller needs from outside itself.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use yarn_sysfs_client::wire::aux_services::AuxServiceKind;

use super::record::ServiceRecord;
use crate::events::EventRouter;
use crate::instance::Instance;
use crate::manifest::Spec;
use crate::status_hub::StatusHub;

/// One service's files, processes and stored record. Tests replace it to inject faults.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    fn kind(&self, spec: &Spec) -> AuxServiceKind;

    /// What the operator should know of how this entry runs.
    fn warning(&self, spec: &Spec) -> Option<String>;

    /// Makes the service's directories, and fetches the files of `spec`. Those of `proven` stay untouched.
    async fn prepare(&self, spec: &Spec, proven: Option<&Spec>) -> Result<()>;

    fn create(&self, spec: &Spec, run: u64) -> Result<Instance>;

    /// Ends a process that an earlier agent left, and that no record accounts for.
    async fn stop_orphan(&self);

    /// Waits until no child of the agent holds the sockets that an in-process service has closed.
    async fn wait_for_spawns(&self) {}

    /// Removes the files of all other versions and runs.
    async fn tidy(&self, versions: &[&Spec], run: Option<u64>);

    /// After an error the record stays queued, and is written when the disk allows.
    async fn save(&self, record: &ServiceRecord) -> Result<()>;

    /// Removes the service's directory and its record.
    async fn remove(&self);

    /// From now on, passes the daemon's own application and container events to the router.
    fn follow_events(&self);
}

/// What all controllers share.
#[derive(Clone)]
pub(crate) struct Shared {
    pub timeouts: Timeouts,
    pub router: Arc<EventRouter>,
    pub hub: Arc<StatusHub>,
}

#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub start: Duration,
    pub stop: Duration,
    pub drain: Duration,
}
