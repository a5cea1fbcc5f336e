//! How a source has been answering, for `status`. A fault is logged when it starts and when it ends.

use std::fmt::Display;
use std::sync::Mutex;
use std::time::Instant;

use yarn_sysfs_base::lock;
use yarn_sysfs_client::wire::yarn::SourceStatus;

pub struct Health {
    name: &'static str,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    url: String,
    answered: Option<Instant>,
    error: Option<String>,
    limitation: Option<String>,
    requests: u64,
}

impl Health {
    pub fn new(name: &'static str, url: impl Display) -> Self {
        Self {
            name,
            state: Mutex::new(State {
                url: url.to_string(),
                ..State::default()
            }),
        }
    }

    pub fn count_request(&self) {
        lock(&self.state).requests += 1;
    }

    pub fn moved_to(&self, url: impl Display) {
        lock(&self.state).url = url.to_string();
    }

    pub fn record<T, E: Display>(&self, outcome: &Result<T, E>) {
        let mut state = lock(&self.state);
        let error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        match (&state.error, &error) {
            (None, Some(error)) => tracing::warn!(source = self.name, error, "keeping the last known files"),
            (Some(_), None) => tracing::info!(source = self.name, url = state.url, "answering again"),
            _ => {}
        }
        if error.is_none() {
            state.answered = Some(Instant::now());
        }
        state.error = error;
    }

    /// Says why the source's answers are incomplete although it gives them, or that they no longer are.
    pub(crate) fn set_limitation(&self, limitation: Option<String>) {
        let mut state = lock(&self.state);
        if let (None, Some(limitation)) = (&state.limitation, &limitation) {
            tracing::warn!(source = self.name, limitation, "its answers are incomplete");
        }
        state.limitation = limitation;
    }

    pub(crate) fn limitation(&self) -> Option<String> {
        lock(&self.state).limitation.clone()
    }

    pub fn status(&self) -> SourceStatus {
        let state = lock(&self.state);
        let ok = state.answered.is_some() && state.error.is_none();
        SourceStatus {
            name: self.name.into(),
            url: state.url.clone(),
            ok,
            stale_seconds: state
                .answered
                .map(|at| if ok { 0 } else { at.elapsed().as_secs() }),
            error: state.error.clone().or_else(|| state.limitation.clone()),
            requests: state.requests,
        }
    }
}
