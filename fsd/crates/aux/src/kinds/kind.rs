//! What each kind of service implements.

use std::sync::Arc;

use anyhow::Result;
use yarn_sysfs_client::wire::aux_services::AuxServiceKind;

use crate::context::AuxContext;
use crate::instance::Instance;
use crate::manifest::Spec;
use crate::service::ServiceClasses;

pub(crate) trait ServiceKind: Sync {
    /// What status calls it.
    fn label(&self) -> AuxServiceKind;

    fn accepts(&self, spec: &Spec, classes: &ServiceClasses) -> bool;

    /// Whether it runs as the services' user, and outlives the agent.
    fn has_process(&self) -> bool {
        true
    }

    /// Makes a run that has not started. For a kind with a process this does no I/O, and must not fail
    /// for an entry that has run before: it is also how a running process is adopted.
    fn create(&self, context: &Arc<AuxContext>, spec: &Spec, run: u64) -> Result<Instance>;
}
