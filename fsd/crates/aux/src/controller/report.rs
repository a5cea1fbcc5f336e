//! What a controller tells the status hub about its service.

use std::time::Duration;

use yarn_sysfs_client::wire::aux_services::{AuxServiceState, AuxServiceStatus, UnappliedEdit};

use super::state::ServiceController;
use crate::plan::Goal;
use crate::service::Audience;

impl ServiceController {
    pub fn report(&self) {
        let launched = self.record.launched.as_ref();
        let spec = launched
            .map(|launched| &launched.spec)
            .or(self.record.proven.as_ref())
            .or(self.wanted());
        let error = self.error();
        let status = AuxServiceStatus {
            name: self.name.to_string(),
            version: spec.and_then(|spec| spec.version.clone()),
            state: self.state(error.is_some()),
            kind: spec.map(|spec| self.backend.kind(spec)),
            started_at: self
                .live
                .as_ref()
                .and(launched)
                .and_then(|launched| launched.ready_at),
            restarts: self.record.restarts,
            pid: self.live.as_ref().and_then(|live| live.instance.pid()),
            draining_apps: self.record.drain.as_ref().map(|_| self.awaited_apps()),
            drain_deadline: self.drain_deadline(),
            error,
            warning: join([
                self.goal_warning(),
                spec.and_then(|spec| self.backend.warning(spec)),
            ]),
            unapplied_edit: self.unapplied_edit(),
        };
        let needs_relay = self
            .record
            .audience
            .is_some_and(|audience| audience != Audience::None);
        self.shared.hub.set_service(
            &self.name,
            status,
            self.record.metadata.clone().filter(|_| needs_relay),
        );
    }

    fn unapplied_edit(&self) -> Option<UnappliedEdit> {
        if self.candidate().is_some() {
            return self.candidate_error.is_none().then_some(UnappliedEdit::Pending);
        }
        self.ignored_fields().map(|_| UnappliedEdit::SameVersion)
    }

    /// The fields that an edit has changed without a new version.
    fn ignored_fields(&self) -> Option<String> {
        let (wanted, proven) = (self.wanted()?, self.record.proven.as_ref()?);
        let fields = proven.differences(wanted);
        (!wanted.replaces(proven) && !fields.is_empty()).then(|| fields.join(", "))
    }

    fn state(&self, has_error: bool) -> AuxServiceState {
        // A retry leaves a failed service failed, so that its state does not flap.
        let is_first_try =
            self.is_starting && self.restart_backoff.failures == 0 && self.candidate_backoff.failures == 0;
        match &self.live {
            Some(_) if self.record.drain.is_some() => AuxServiceState::Draining,
            Some(_) => AuxServiceState::Running,
            None if has_error && !is_first_try => AuxServiceState::Failed,
            None => AuxServiceState::Starting,
        }
    }

    fn error(&self) -> Option<String> {
        let entry_error = match &self.goal {
            Goal::Refused(error) => Some(error),
            _ => self
                .candidate_error
                .as_ref()
                .or(self.rejection().map(|rejection| &rejection.error)),
        };
        let events_error = self
            .live
            .as_ref()
            .and_then(|live| live.instance.events_error()?.borrow().clone());
        join([self.run_error.clone(), entry_error.cloned(), events_error])
    }

    /// Why the manifest's entry is not what runs, when that is no fault.
    fn goal_warning(&self) -> Option<String> {
        if let Goal::Hold(why) = &self.goal {
            return Some(why.clone());
        }
        if let Some(fields) = self.ignored_fields() {
            return Some(format!(
                "{fields} changed, but the version did not; change it to apply that"
            ));
        }
        let target = self.target().filter(|_| !self.deferred_for().is_zero())?;
        let delay = humantime::format_duration(Duration::from_secs(target.delay.as_secs()));
        Some(format!(
            "{} is spread over the nodes, and comes here {delay} after the edit",
            target.spec.label()
        ))
    }
}

fn join(parts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    parts
        .into_iter()
        .flatten()
        .reduce(|all, part| format!("{all}; {part}"))
}
