//! Edits a container's bundle, and then becomes the real runtime.
//!
//! - A container that asks for a view must get one or fail. The daemon is asked first, the view goes into the
//!   bundle's mounts, and a hook has the container tracked before it starts.
//! - A container that did not ask must start whatever fails. So its bundle gains no mount, which the runtime
//!   could trip over. It gains only a hook that tries all of the above, and always reports success.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, anyhow};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::VIEW_PATH;

use super::admission::Admission;
use super::docker_record::DockerRecord;
use super::hooks::{self, Completion, Offer};
use super::invocation::{Creation, Invocation};
use super::log::Log;
use super::member::{HealthSource, Membership};
use super::request::{self, APP_VARIABLE, CONTAINER_VARIABLE, Identity};
use super::settings::{DEFAULT_RUNTIME, Settings};
use super::spec::{Spec, is_on};
use super::{exec, tools, yarn_container};

/// Returns only if it cannot become the runtime.
pub fn wrap(settings: &Settings, arguments: &[OsString], dirs: &Dirs) -> anyhow::Error {
    let Invocation {
        creation,
        exec_process,
        log,
    } = Invocation::parse(arguments);
    if let Some(Err(error)) = exec_process.map(|process| exec::add_variables(&process, &log)) {
        log.warn(&error.context("an exec runs without the container's YARN_SYSFS variables"));
    }
    let error = match creation.map(|creation| prepare(&creation, settings, dirs, &log)) {
        Some(Err(error)) => error,
        _ => become_runtime(settings, arguments),
    };
    log.error(&error);
    error
}

fn become_runtime(settings: &Settings, arguments: &[OsString]) -> anyhow::Error {
    let runtime = settings.runtime.as_deref().unwrap_or(Path::new(DEFAULT_RUNTIME));
    let cause = Command::new(runtime).args(arguments).exec();
    anyhow!(
        "cannot run {}: {cause}; install it, or name another with --runtime",
        runtime.display()
    )
}

/// Fails only for a container that asked for a view.
fn prepare(creation: &Creation, settings: &Settings, dirs: &Dirs, log: &Log) -> Result<()> {
    // The runtime is the one to report a bundle that cannot be read.
    let Ok(spec) = Spec::read(&creation.config) else {
        return Ok(());
    };
    // A bundle may be run twice, and then has the variables that the first run added.
    if request::asks_for_a_view(&spec) && !hooks::has_offer(&spec) {
        return require_view(spec, creation, settings, dirs, log);
    }
    if settings.every_yarn_container
        && let Err(error) = offer_view(spec, creation, dirs, log)
    {
        log.warn(&error.context(format!("container {} starts without a view", creation.id)));
    }
    Ok(())
}

fn require_view(
    mut spec: Spec,
    creation: &Creation,
    settings: &Settings,
    dirs: &Dirs,
    log: &Log,
) -> Result<()> {
    spec.check_room_for_view()?;
    let admission = Admission::begin(dirs)?;
    let in_yarn = yarn_container::find(&spec, &creation.id)?;
    let record = DockerRecord::find(&spec, &creation.id)?.unwrap_or_default();
    let identity = request::identify(
        &spec,
        &creation.id,
        in_yarn,
        record.compose_project(),
        admission.follows_yarn,
    )?;
    admission.check_drain(&identity)?;
    let container = admission.add_app(&identity, spec.host_uid())?;
    let view = admission.view(&identity.app)?;
    // This replaces the copy that stock YARN mounts there.
    spec.bind(&view, VIEW_PATH, &["noexec"])?;
    if spec.setting("etc-hosts").is_some_and(is_on) {
        spec.bind(&view.join("etc-hosts"), "/etc/hosts", &["noexec"])?;
    }
    set_variables(&mut spec, &identity)?;
    tools::add(&mut spec, dirs)?;
    let health = HealthSource {
        engine_socket: settings.engine_socket(),
        docker_id: creation.id.clone(),
    };
    let membership = Membership::begin(&mut spec, &identity, &record, health, &dirs.client())?;
    let completion = Completion {
        identity,
        root: spec.root()?,
        membership,
        log: log.clone(),
    };
    hooks::add_tracking(&mut spec, dirs, &container, &completion)?;
    spec.write()
}

fn offer_view(mut spec: Spec, creation: &Creation, dirs: &Dirs, log: &Log) -> Result<()> {
    let Some(in_yarn) = yarn_container::find(&spec, &creation.id)? else {
        return Ok(());
    };
    let identity = Identity::of_yarn(in_yarn);
    set_variables(&mut spec, &identity)?;
    let offer = Offer {
        identity,
        uid: spec.host_uid(),
        root: spec.root()?,
        read_only_mounts: spec.read_only_mounts(),
        log: log.clone(),
    };
    hooks::add_offer(&mut spec, dirs, &offer)?;
    spec.write()
}

fn set_variables(spec: &mut Spec, identity: &Identity) -> Result<()> {
    spec.set_variable(APP_VARIABLE, identity.app.as_str())?;
    spec.set_variable(CONTAINER_VARIABLE, &identity.id)
}
