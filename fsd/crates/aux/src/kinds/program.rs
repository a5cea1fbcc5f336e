//! An entry with a `launch_command`, which a shell runs.

use std::sync::Arc;

use anyhow::{Context, Result};
use yarn_sysfs_client::wire::aux_services::AuxServiceKind;

use super::external::ExternalService;
use super::kind::ServiceKind;
use super::run::{LaunchPlan, Launcher, in_shell};
use crate::context::AuxContext;
use crate::instance::Instance;
use crate::manifest::{HealthCheck, Spec};
use crate::service::{Audience, ServiceClasses};
use crate::user::ServiceUser;

pub(super) struct Program;

impl ServiceKind for Program {
    fn label(&self) -> AuxServiceKind {
        AuxServiceKind::Program
    }

    fn accepts(&self, spec: &Spec, _: &ServiceClasses) -> bool {
        spec.class().is_none()
    }

    fn create(&self, context: &Arc<AuxContext>, spec: &Spec, run: u64) -> Result<Instance> {
        let readiness = match (&spec.readiness, &spec.liveness) {
            // Wait for the liveness check instead. Otherwise it would fail a program that is only slow to start.
            (HealthCheck::Default, Some(liveness)) => &liveness.check,
            (readiness, _) => readiness,
        };
        let launcher = Launcher {
            audience: Audience::All,
            readiness: readiness.clone(),
            plan,
        };
        Ok(ExternalService::instance(context, spec, run, launcher))
    }
}

fn plan(_: &AuxContext, spec: &Spec, _: &ServiceUser) -> Result<LaunchPlan> {
    let line = spec.launch_command.as_ref().context("it has no launch_command")?;
    Ok(LaunchPlan {
        command: in_shell(line),
        ..LaunchPlan::default()
    })
}
