//! Makes a member unready before the engine pauses it, or sends it the signal to stop.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;
use serde::Deserialize;
use yarn_sysfs_base::dirs::Dirs;

use super::hooks;
use super::invocation::{Action, Control};
use super::log::Log;
use super::member::Membership;
use super::phase::Phase;
use super::spec::{FILE_NAME, Spec};

/// The daemon answers within a second, even if other nodes are out of reach.
const TIMEOUT: Duration = Duration::from_millis(1500);

/// A command of the engine's for a running container.
pub(super) struct Order<'a> {
    pub control: &'a Control,
    pub runtime: &'a Path,
    pub arguments: &'a [OsString],
    pub log: &'a Log,
    pub dirs: &'a Dirs,
}

impl Order<'_> {
    /// Returns the runtime's exit status, if it had to be run here. The runtime gets the command even if our
    /// part fails.
    pub fn attend(&self) -> Result<Option<ExitStatus>> {
        let Some((bundle, member)) = self.find_member() else {
            return Ok(None);
        };
        let change = |edit: &dyn Fn(&mut Phase)| {
            if let Err(error) = self.change_phase(&bundle, &member, edit) {
                self.log
                    .warn(&error.context(format!("the readiness of {} changes late", member.instance)));
            }
        };
        let run = || Command::new(self.runtime).args(self.arguments).status();
        match &self.control.action {
            Action::Kill(signal) => {
                if signal_number(signal) == signal_number(member.stop_signal.as_deref().unwrap_or("TERM")) {
                    change(&|phase| phase.is_stopping = true);
                }
                Ok(None)
            }
            Action::Pause | Action::Resume => {
                if self.control.action == Action::Pause {
                    change(&|phase| phase.is_paused = true);
                }
                let outcome = run();
                let has_worked = outcome.as_ref().is_ok_and(ExitStatus::success);
                if has_worked == (self.control.action == Action::Resume) {
                    change(&|phase| phase.is_paused = false);
                }
                Ok(Some(outcome?))
            }
            Action::Start => Ok(None),
        }
    }

    fn change_phase(&self, bundle: &Path, member: &Membership, edit: &dyn Fn(&mut Phase)) -> Result<()> {
        let mut phase = Phase::read(bundle)?;
        edit(&mut phase);
        phase.changes += 1;
        let client = self
            .dirs
            .client()
            .with_timeout(TIMEOUT)
            .with_daemon_wait(Duration::ZERO);
        phase.write(bundle).and(phase.report(member, &client))
    }

    fn find_member(&self) -> Option<(PathBuf, Membership)> {
        let logs_dir = self.log.bundle().filter(|dir| dir.join(FILE_NAME).exists());
        let bundle = logs_dir.map(Into::into).or_else(|| self.ask_for_bundle())?;
        let member = hooks::membership_in(&Spec::read(&bundle.join(FILE_NAME)).ok()?)?;
        Some((bundle, member))
    }

    /// Podman names no file of the bundle in these commands.
    fn ask_for_bundle(&self) -> Option<PathBuf> {
        #[derive(Deserialize)]
        struct State {
            bundle: PathBuf,
        }
        let mut state = Command::new(self.runtime);
        state
            .args(&self.arguments[..self.control.global_flags])
            .args(["state", &self.control.id]);
        let state: State = serde_json::from_slice(&state.output().ok()?.stdout).ok()?;
        Some(state.bundle)
    }
}

/// Of a number, or a name such as `term`, `SIGTERM` or `SIGRTMIN+3`.
fn signal_number(text: &str) -> Option<i32> {
    let name = text.trim().to_ascii_uppercase();
    let name = name.strip_prefix("SIG").unwrap_or(&name);
    if let Some(offset) = name.strip_prefix("RTMIN") {
        return Some(libc::SIGRTMIN() + offset.parse().unwrap_or(0));
    }
    let by_name = || format!("SIG{name}").parse::<Signal>().ok().map(|it| it as i32);
    name.parse().ok().or_else(by_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_read_as_engines_spell_it() {
        let numbers = ["15", "TERM", "sigquit", "SIGRTMIN+3", "loud"].map(signal_number);
        assert_eq!(numbers, [Some(15), Some(15), Some(3), Some(37), None]);
    }
}
