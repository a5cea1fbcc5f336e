//! Edits a container's bundle, and then becomes the real runtime.
//!
//! - A container that asks for a view must get one or not run. The daemon is asked first, the view goes into the
//!   bundle's mounts, and a hook has the container tracked before it starts.
//! - A container that did not ask must start whatever fails. So its bundle gains no mount, which the runtime
//!   could trip over. It gains only a hook that tries all of the above, and always reports success.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::VIEW_PATH;

use super::admission::Admission;
use super::choices::{self, Choices};
use super::docker_record::DockerRecord;
use super::engine::Engine;
use super::hooks::{self, Completion};
use super::invocation::{Action, Creation, Invocation};
use super::lifecycle::Order;
use super::log::Log;
use super::member::{EngineFacts, Membership};
use super::offer::Offer;
use super::phase::Phase;
use super::put_off::{self, PutOff};
use super::request::{self, Identity};
use super::settings::{DEFAULT_RUNTIME, Settings};
use super::spec::{APP_VARIABLE, CONTAINER_VARIABLE, Spec, is_on};
use super::yarn_container::{self, YarnContainer};
use super::{exec, tools};
use crate::original_hosts::{HOSTS, OriginalHosts};

/// Returns only if it cannot become the runtime, or has stood in for it.
pub fn wrap(settings: &Settings, arguments: &[OsString], dirs: &Dirs) -> Result<ExitCode> {
    let invocation = Invocation::parse(arguments);
    run(&invocation, settings, arguments, dirs).inspect_err(|error| invocation.log.error(error))
}

fn run(
    invocation: &Invocation,
    settings: &Settings,
    arguments: &[OsString],
    dirs: &Dirs,
) -> Result<ExitCode> {
    let Invocation {
        creation,
        exec_process,
        control,
        log,
    } = invocation;
    let runtime = settings.runtime.as_deref().unwrap_or(Path::new(DEFAULT_RUNTIME));
    if let Some(creation) = creation {
        prepare(creation, settings, dirs, log)?;
    }
    if let Some(process) = exec_process
        && let Err(error) = exec::add_variables(process, log)
    {
        log.warn(&error.context("an exec runs without the container's YARN_SYSFS variables"));
    }
    if let Some(control) = control {
        if control.action != Action::Start {
            let order = Order {
                control,
                runtime,
                arguments,
                log,
                dirs,
            };
            if let Some(status) = order.attend()? {
                return Ok(status
                    .code()
                    .map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)));
            }
        } else if let Some(bundle) = log.bundle()
            && put_off::instead_of_start(bundle, dirs)?
        {
            return Ok(ExitCode::SUCCESS);
        }
    }
    let cause = Command::new(runtime).args(arguments).exec();
    Err(anyhow!(
        "cannot run {}: {cause}; install it, or name another with --runtime",
        runtime.display()
    ))
}

/// Fails only for a container that asked for a view.
fn prepare(creation: &Creation, settings: &Settings, dirs: &Dirs, log: &Log) -> Result<()> {
    // The runtime is the one to report a bundle that cannot be read.
    let Ok(spec) = Spec::read(&creation.config) else {
        return Ok(());
    };
    // A bundle may be run twice, and then has the variables that the first run added.
    let may_ask = request::asks_for_a_view(&spec, &Choices::claimed(&spec, None)) && !hooks::has_offer(&spec);
    if !may_ask && !settings.every_yarn_container {
        return Ok(());
    }
    let (id, socket) = (creation.id.as_str(), settings.engine_socket());
    let give_view = || {
        let record = DockerRecord::find(&spec, id)?;
        let start = Start {
            id,
            record: record.as_ref(),
            engine: Engine(&socket),
            dirs,
            log,
        };
        if choices::is_build_step(&spec, id, start.record)? {
            Ok(())
        } else if may_ask {
            start.serve_request(spec)
        } else {
            start.offer_view(spec)
        }
    };
    match give_view() {
        Err(error) if !may_ask => log.warn(&error.context(format!("container {id} starts without a view"))),
        outcome => outcome?,
    }
    Ok(())
}

/// One start of a container.
struct Start<'a> {
    id: &'a str,
    record: Option<&'a DockerRecord>,
    engine: Engine<'a>,
    dirs: &'a Dirs,
    log: &'a Log,
}

impl Start<'_> {
    fn serve_request(&self, spec: Spec) -> Result<()> {
        let put_off = match self.record {
            Some(record) => PutOff::of(record, self.id, self.engine, self.log)?,
            None => None,
        };
        let outcome = self.origins(&spec).and_then(|(in_yarn, choices)| {
            if request::asks_for_a_view(&spec, &choices) {
                return self.require_view(spec, in_yarn, &choices, put_off.clone());
            }
            let id = self.id;
            self.log.warn(&anyhow!(
                "only the image of container {id} sets {APP_VARIABLE}, so that is ignored"
            ));
            Ok(())
        });
        PutOff::absorb(put_off.as_ref(), outcome, self.log)
    }

    /// Who started the container, and what they chose.
    fn origins(&self, spec: &Spec) -> Result<(Option<YarnContainer>, Choices)> {
        if let Some(id) = yarn_container::launched(spec, self.id, self.record) {
            // The application is YARN's whatever the image says, so the image need not be read.
            return Ok((Some(YarnContainer::Launched(id)), Choices::claimed(spec, None)));
        }
        let choices = Choices::of_starter(spec, self.id, self.record, self.engine)?;
        Ok((choices.work_dir_id.map(YarnContainer::ByWorkDir), choices))
    }

    fn require_view(
        &self,
        mut spec: Spec,
        in_yarn: Option<YarnContainer>,
        choices: &Choices,
        put_off: Option<PutOff>,
    ) -> Result<()> {
        let Self { id, record, dirs, .. } = *self;
        spec.check_room_for_view()?;
        let admission = Admission::begin(dirs)?;
        let identity = request::identify(&spec, id, in_yarn, choices, admission.follows_yarn)?;
        admission.check_drain(&identity)?;
        let container = admission.add_app(&identity, spec.host_uid(), || ())?;
        let view = admission.view(&identity.app)?;
        // This replaces the copy that stock YARN mounts there.
        spec.bind(&view, VIEW_PATH, &["noexec"])?;
        let wants_hosts = spec.setting("etc-hosts").is_some_and(is_on);
        let hosts = wants_hosts
            .then(|| original_hosts(&mut spec, &identity, &view))
            .transpose()?;
        set_variables(&mut spec, &identity)?;
        tools::add(&mut spec, dirs)?;
        let facts = EngineFacts {
            id,
            engine: self.engine,
            record,
            compose: choices.compose.as_ref(),
        };
        Phase::reset(&spec.bundle())?;
        let membership = Membership::begin(&mut spec, &identity, &facts, dirs)?;
        let completion = Completion {
            identity,
            root: spec.root()?,
            membership,
            hosts,
            log: self.log.clone(),
            put_off,
        };
        hooks::add_tracking(&mut spec, dirs, &container, &completion)?;
        spec.write()
    }

    fn offer_view(&self, mut spec: Spec) -> Result<()> {
        let may_be_yarns =
            yarn_container::launched(&spec, self.id, self.record).or(yarn_container::in_work_dir(&spec));
        if may_be_yarns.is_none() {
            return Ok(());
        }
        let (Some(in_yarn), _) = self.origins(&spec)? else {
            return Ok(());
        };
        let identity = Identity::of_yarn(in_yarn);
        set_variables(&mut spec, &identity)?;
        let offer = Offer {
            identity,
            uid: spec.host_uid(),
            root: spec.root()?,
            read_only_mounts: spec.read_only_mounts(),
            log: self.log.clone(),
        };
        hooks::add_offer(&mut spec, self.dirs, &offer)?;
        spec.write()
    }
}

/// The engine's file, or else the image's.
fn original_hosts(spec: &mut Spec, identity: &Identity, view: &Path) -> Result<OriginalHosts> {
    let stand_in = view.join("etc-hosts");
    let source = spec.mount_at(HOSTS).and_then(|mount| mount["source"].as_str());
    // A bundle that is run again has the stand-in already.
    let path = match source.map(Path::new).filter(|source| *source != stand_in) {
        Some(source) => source
            .canonicalize()
            .with_context(|| format!("cannot find {}", source.display()))?,
        None => {
            // This makes the runtime create a place for the hook's mount.
            spec.bind(&stand_in, HOSTS, &["noexec"])?;
            spec.root()?.canonicalize()?.join("etc/hosts")
        }
    };
    Ok(OriginalHosts::new(&identity.id, path))
}

fn set_variables(spec: &mut Spec, identity: &Identity) -> Result<()> {
    spec.set_variable(APP_VARIABLE, identity.app.as_str())?;
    spec.set_variable(CONTAINER_VARIABLE, &identity.id)
}
