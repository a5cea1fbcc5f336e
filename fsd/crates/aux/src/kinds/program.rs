//! An entry with a `launch_command`, which a shell runs.

use std::sync::Arc;

use anyhow::{Context, Result};
use yarn_sysfs_client::wire::aux_services::AuxServiceKind;

use super::external::ExternalService;
use super::kind::ServiceKind;
use super::run::{LaunchPlan, Launcher};
use crate::context::AuxContext;
use crate::instance::Instance;
use crate::manifest::Spec;
use crate::service::{Audience, Registry};
use crate::user::ServiceUser;

pub(super) struct Program;

impl ServiceKind for Program {
    fn label(&self) -> AuxServiceKind {
        AuxServiceKind::Program
    }

    fn accepts(&self, spec: &Spec, _: &Registry) -> bool {
        spec.class().is_none()
    }

    fn create(&self, context: &Arc<AuxContext>, spec: &Spec, run: u64) -> Result<Instance> {
        let launcher = Launcher {
            audience: Audience::All,
            readiness: spec.readiness.clone(),
            plan,
        };
        Ok(ExternalService::instance(context, spec, run, launcher))
    }
}

fn plan(_: &AuxContext, spec: &Spec, _: &ServiceUser) -> Result<LaunchPlan> {
    let line = spec.launch_command.as_ref().context("it has no launch_command")?;
    Ok(LaunchPlan {
        command: vec!["/bin/sh".into(), "-c".into(), line.into()],
        ..LaunchPlan::default()
    })
}
