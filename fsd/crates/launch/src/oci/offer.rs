//! Gives a view to a container that did not ask for one. Nothing here may fail it, or keep it waiting.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::ClientError;
use yarn_sysfs_client::wire::codes;
use yarn_sysfs_client::wire::containers::NewContainer;
use yarn_sysfs_executor::Process;

use super::admission::{Admission, track};
use super::inject;
use super::log::Log;
use super::request::Identity;
use super::sidecar;

/// The longest that a daemon which hangs can delay the container.
const STEP_TIMEOUT: Duration = Duration::from_millis(800);
const TAKE_UP_INTERVAL: Duration = Duration::from_secs(1);

/// What the wrapper tells the hook.
#[derive(Serialize, Deserialize)]
pub(super) struct Offer {
    pub identity: Identity,
    pub uid: Option<u32>,
    /// The container's root directory.
    pub root: PathBuf,
    pub read_only_mounts: Vec<String>,
    pub log: Log,
}

impl Offer {
    /// The work is on another thread, so that neither a hang nor a panic reaches the runtime.
    pub fn try_to_make(self, pid: u32, dirs: &Dirs) -> Result<()> {
        let (id, log) = (self.identity.id.clone(), self.log.clone());
        let (text, own_dirs) = (serde_json::to_string(&self)?, dirs.clone());
        // `None` tells of a step that is done.
        let (report, reports) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            let outcome = self.make(pid, &own_dirs, &|| drop(report.send(None)));
            report.send(Some(outcome)).ok();
        })?;
        let (error, is_away) = loop {
            match reports.recv_timeout(STEP_TIMEOUT) {
                Ok(None) => {}
                Ok(Some(Ok(()))) => return Ok(()),
                Ok(Some(Err(error))) => {
                    let is_away = is_away(&error);
                    break (error, is_away);
                }
                Err(RecvTimeoutError::Timeout) => {
                    break (anyhow!("the daemon did not answer in {STEP_TIMEOUT:?}"), true);
                }
                Err(RecvTimeoutError::Disconnected) => break (anyhow!("the hook panicked"), false),
            }
        };
        log.warn(&error.context(format!("container {id} starts without a view")));
        if is_away {
            sidecar::spawn(&["take-up", &text, &pid.to_string()], dirs)?;
        }
        Ok(())
    }

    fn make(&self, pid: u32, dirs: &Dirs, on_step: &dyn Fn()) -> Result<()> {
        let Self {
            identity, root, log, ..
        } = self;
        let admission = Admission::begin(dirs)?;
        on_step();
        let container = admission.add_app(identity, self.uid, on_step)?;
        on_step();
        match track(dirs, &NewContainer { pid, ..container }) {
            Err(error) if is_away(&error) => return Err(error),
            // The view is of use without that.
            Err(error) => log.warn(&error.context(format!("container {} is not tracked", identity.id))),
            Ok(()) => {}
        }
        on_step();
        let view = admission.view(&identity.app)?;
        inject::mount_view(&view, pid, root, &self.read_only_mounts)?;
        if let Err(error) = inject::mount_self(&view, &identity.id, pid, root) {
            log.warn(&error.context(format!("container {} has an empty self/", identity.id)));
        }
        Ok(())
    }

    /// Has the container tracked once the daemon is back, so that `status` lists it and a drain waits for it.
    pub fn take_up(&self, pid: u32, dirs: &Dirs) -> Result<()> {
        let Some(process) = Process::look_up(pid)? else {
            return Ok(());
        };
        let try_once = || {
            let container = Admission::begin(dirs)?.add_app(&self.identity, self.uid, || ())?;
            track(dirs, &NewContainer { pid, ..container })
        };
        while !process.ends_within(TAKE_UP_INTERVAL)? {
            match try_once() {
                Err(error) if is_away(&error) => {}
                outcome => return outcome,
            }
        }
        Ok(())
    }
}

fn is_away(error: &anyhow::Error) -> bool {
    let failed_call = error.downcast_ref::<ClientError>();
    failed_call.is_some_and(|error| error.code().is_none_or(|code| code == codes::UNAVAILABLE))
}
