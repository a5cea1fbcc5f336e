//! The steps that adopt, start and stop one run of a service.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use yarn_sysfs_base::time::now_ms;

use super::record::Launched;
use super::state::{LiveRun, ServiceController};
use crate::events::Listener;
use crate::instance::Instance;
use crate::manifest::Spec;
use crate::plan::Goal;
use crate::service::Audience;

/// A run that lasts this long starts the back-off afresh.
const STEADY_UPTIME: Duration = Duration::from_secs(30);

pub(super) enum StartError {
    Failed(anyhow::Error),
    /// The manifest asks for something else, or the old version needs a restart first.
    Interrupted,
}

impl From<anyhow::Error> for StartError {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

/// What an earlier agent left.
pub(super) enum Inherited {
    Ready,
    Starting(Instance, Box<Spec>),
    Nothing,
}

impl ServiceController {
    /// Takes over the process that an earlier agent launched. It does not wait, so that no status
    /// ever shows a running service as starting. [`resume`](Self::resume) does the rest.
    pub fn adopt(&mut self) -> Inherited {
        let Some(launched) = self.record.launched.take() else {
            return Inherited::Nothing;
        };
        // `create` can fail only for an in-process service, and that died with the last agent.
        let Ok(instance) = self.backend.create(&launched.spec, launched.run) else {
            return Inherited::Nothing;
        };
        let Some(process) = instance.process.clone() else {
            return Inherited::Nothing;
        };
        if !process.adopt() {
            self.run_error = launched
                .ready_at
                .map(|_| "it ended while the daemon was away".into());
            return Inherited::Nothing;
        }
        self.record.launched = Some(launched.clone());
        if launched.ready_at.is_none() {
            return Inherited::Starting(instance, launched.spec.into());
        }
        self.listen(&instance, &launched.spec);
        process.open_events();
        self.live = Some(LiveRun {
            instance,
            since: Instant::now(),
        });
        Inherited::Ready
    }

    pub async fn resume(&mut self, inherited: Inherited) {
        match inherited {
            Inherited::Ready => {}
            Inherited::Nothing => self.backend.stop_orphan().await,
            Inherited::Starting(instance, spec) => {
                if let Err(StartError::Failed(error)) = self.start(instance, &spec).await {
                    self.candidate_error = Some(format!("{} did not start: {error:#}", spec.label()));
                }
            }
        }
    }

    /// Replaces whatever runs with a run of `spec`.
    pub async fn bring_up(&mut self, spec: &Spec) -> Result<(), StartError> {
        self.is_starting = true;
        self.report();
        let outcome = self.replace(spec).await;
        self.is_starting = false;
        outcome
    }

    async fn replace(&mut self, spec: &Spec) -> Result<(), StartError> {
        self.record.runs += 1;
        let run = self.record.runs;
        // Fetch and check beside the old version, which a failure here leaves untouched.
        let prepared = self
            .race(spec, self.backend.prepare(spec, self.record.proven.as_ref()))
            .await;
        self.settle(prepared).await?;
        let instance = self.backend.create(spec, run)?;
        let checked = self.race(spec, self.check(&instance)).await;
        if let Err(error) = self.settle(checked).await {
            self.shut_down(&instance).await;
            return Err(error);
        }
        // Both versions want the same ports and recovery directory.
        self.stop().await;
        self.record.launched = Some(Launched {
            run,
            spec: spec.clone(),
            ready_at: None,
            extra: Default::default(),
        });
        if instance.process.is_some() {
            // Before the launch, so that the next agent finds whatever this one started.
            self.save().await;
        }
        self.report();
        self.start(instance, spec).await
    }

    async fn check(&self, instance: &Instance) -> Result<()> {
        guarded(self.shared.timeouts.start, "its check", instance.service.init()).await?;
        if self.live.is_some() {
            // If the disk cannot store a record, neither version might start again. So test it before
            // stopping the old one.
            let saved = self.backend.save(&self.record).await;
            saved.context("the running version stays until the state disk works")?;
        }
        Ok(())
    }

    fn listen(&self, instance: &Instance, spec: &Spec) -> Audience {
        let audience = spec.applications.unwrap_or_else(|| instance.service.audience());
        if audience != Audience::None {
            self.backend.follow_events();
            let only = self.record.drain.as_ref().map(|drain| drain.apps.clone());
            self.shared.router.table().join(
                &self.name,
                Listener {
                    instance: instance.clone(),
                    audience,
                    only,
                },
            );
        }
        audience
    }

    async fn start(&mut self, instance: Instance, spec: &Spec) -> Result<(), StartError> {
        let audience = self.listen(&instance, spec);
        let start = async {
            instance
                .service
                .start()
                .await
                .map(|()| instance.service.metadata())
        };
        let started = self
            .race(spec, guarded(self.shared.timeouts.start, "its start", start))
            .await;
        let metadata = match self.settle(started).await {
            Ok(metadata) => metadata,
            Err(error) => {
                self.end_run(&instance).await;
                return Err(error);
            }
        };
        self.live = Some(LiveRun {
            instance,
            since: Instant::now(),
        });
        self.note_ready(spec);
        self.record.metadata = Some(BASE64_STANDARD.encode(metadata));
        self.record.audience = Some(audience);
        self.report();
        self.save().await;
        Ok(())
    }

    fn note_ready(&mut self, spec: &Spec) {
        tracing::info!(service = %self.name, version = spec.version, "a service is running");
        let was_down = self.run_error.take().is_some();
        if self.record.proven.as_ref() == Some(spec) {
            self.record.restarts += u64::from(was_down);
        } else {
            self.record.proven = Some(spec.clone());
            self.record.restarts = 0;
            self.record.rejected = None;
            self.record.deferral = None;
            self.candidate_error = None;
            self.restart_backoff.reset();
            self.candidate_backoff.reset();
        }
        if let Some(launched) = &mut self.record.launched {
            launched.ready_at = Some(now_ms());
        }
    }

    /// Runs `step`, unless the manifest stops asking for `spec` or the old version fails first.
    async fn race<T>(&self, spec: &Spec, step: impl Future<Output = Result<T>>) -> Raced<T> {
        // An edit cancels only a candidate's start. The proven version is the fallback, so its start always goes on.
        let is_candidate = self.record.proven.as_ref() != Some(spec);
        tokio::select! {
            biased;
            outcome = step => Raced::Finished(outcome),
            () = superseded(self.goals.clone(), spec), if is_candidate => Raced::Superseded,
            error = failure(self.live.as_ref()) => Raced::OldVersionFailed(error),
        }
    }

    async fn settle<T>(&mut self, raced: Raced<T>) -> Result<T, StartError> {
        match raced {
            Raced::Finished(outcome) => return Ok(outcome?),
            Raced::Superseded => {}
            Raced::OldVersionFailed(error) => self.on_failure(error).await,
        }
        Err(StartError::Interrupted)
    }

    pub async fn on_failure(&mut self, error: anyhow::Error) {
        if self
            .live
            .as_ref()
            .is_some_and(|live| live.since.elapsed() >= STEADY_UPTIME)
        {
            self.restart_backoff.reset();
        }
        self.note_down(format!("{error:#}"));
        if let Some(live) = self.live.take() {
            // A process that hangs takes long to stop, and must not show as running meanwhile.
            self.report();
            self.end_run(&live.instance).await;
        }
    }

    pub async fn stop(&mut self) {
        if let Some(live) = self.live.take() {
            self.end_run(&live.instance).await;
        }
    }

    async fn end_run(&mut self, instance: &Instance) {
        self.shared.router.table().leave(&self.name);
        self.shut_down(instance).await;
        self.record.launched = None;
    }

    async fn shut_down(&self, instance: &Instance) {
        // A program kills what outlasts its own timeout, and needs a moment more for that.
        let limit = self.shared.timeouts.stop * 2 + Duration::from_secs(10);
        let stop = async {
            instance.service.stop().await;
            if instance.process.is_none() {
                self.backend.wait_for_spawns().await;
            }
            Ok(())
        };
        if let Err(error) = guarded(limit, "its stop", stop).await {
            tracing::warn!(service = %self.name, %error, "a service did not stop cleanly");
        }
    }
}

enum Raced<T> {
    Finished(Result<T>),
    Superseded,
    OldVersionFailed(anyhow::Error),
}

/// Completes when the run, if there is one, stops working.
pub(super) async fn failure(live: Option<&LiveRun>) -> anyhow::Error {
    let Some(live) = live else { return pending().await };
    let failure = AssertUnwindSafe(live.instance.service.failure())
        .catch_unwind()
        .await;
    failure.unwrap_or_else(|_| anyhow!("it panicked"))
}

async fn superseded(mut goals: watch::Receiver<Goal>, spec: &Spec) {
    let is_other = |goal: &Goal| match goal {
        Goal::Run(target) => target.spec != *spec,
        Goal::Leave => true,
        Goal::Refused(_) | Goal::Hold(_) => false,
    };
    if goals.wait_for(is_other).await.is_err() {
        pending().await
    }
}

/// Turns a hang or a panic in a service's code into an error.
async fn guarded<T>(limit: Duration, what: &str, call: impl Future<Output = Result<T>>) -> Result<T> {
    match timeout(limit, AssertUnwindSafe(call).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(anyhow!("it panicked in {what}")),
        Err(_) => Err(anyhow!(
            "{what} took more than {}",
            humantime::format_duration(limit)
        )),
    }
}
