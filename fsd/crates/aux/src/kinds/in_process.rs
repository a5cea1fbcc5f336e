//! A class that is built in, or that an embedding program registered. It runs inside the agent.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use yarn_sysfs_client::wire::aux_services::AuxServiceKind;

use super::kind::ServiceKind;
use crate::context::AuxContext;
use crate::instance::Instance;
use crate::manifest::Spec;
use crate::service::{ServiceClasses, ServiceContext};

pub(super) struct InProcess;

impl ServiceKind for InProcess {
    fn label(&self) -> AuxServiceKind {
        AuxServiceKind::InProcess
    }

    fn accepts(&self, spec: &Spec, classes: &ServiceClasses) -> bool {
        spec.class().is_some_and(|class| classes.contains(class))
    }

    fn has_process(&self) -> bool {
        false
    }

    fn create(&self, context: &Arc<AuxContext>, spec: &Spec, _run: u64) -> Result<Instance> {
        ensure!(spec.limits.is_empty(), "an in-process service cannot have limits");
        ensure!(
            spec.liveness.is_none(),
            "an in-process service cannot have a liveness_check"
        );
        let dir = context.dir_of(&spec.name);
        let settings = ServiceContext {
            name: spec.name.to_string(),
            version: spec.version.clone(),
            properties: spec.properties.clone(),
            files_dir: dir.files(spec),
            recovery_dir: dir.recovery(),
        };
        let make = spec.class().and_then(|class| context.classes.get(class));
        let make = make.context("its class is not registered")?;
        let made = catch_unwind(AssertUnwindSafe(|| make(&settings)));
        let service = made.map_err(|_| anyhow!("it panicked as it was made"))??;
        Ok(Instance {
            service: service.into(),
            process: None,
        })
    }
}
