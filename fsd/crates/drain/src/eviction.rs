//! Stops the containers that are left at a deadline.
//!
//! YARN gets one grace period to preempt its own containers, because frameworks do not count those
//! as failures. Each time is counted from the start of the eviction, so a restart does not extend it.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use yarn_sysfs_client::wire::containers::ContainerKind;
use yarn_sysfs_containers::{Containers, Remaining};
use yarn_sysfs_hadoop::scheduler::Signal;
use yarn_sysfs_node::Caller;

use crate::placement::DrainControl;

/// The pause before another try at containers that outlasted the deadline.
const RETRY: Duration = Duration::from_secs(5);

pub(crate) struct Eviction<'a> {
    containers: &'a Containers,
    yarn: Option<&'a DrainControl>,
    first_grace_end: Instant,
    second_grace_end: Instant,
}

impl<'a> Eviction<'a> {
    /// `elapsed` is the time since the eviction began, perhaps under an earlier agent.
    pub fn new(containers: &'a Containers, yarn: Option<&'a DrainControl>, elapsed: Duration) -> Self {
        // An instant cannot hold every grace that the config can.
        let grace = containers.stop_grace().min(Duration::from_secs(u32::MAX.into()));
        let after = |time: Duration| Instant::now() + time.saturating_sub(elapsed);
        Self {
            containers,
            yarn,
            first_grace_end: after(grace),
            second_grace_end: after(grace * 2),
        }
    }

    pub async fn run(&self) {
        tokio::join!(self.stop_tracked(), self.signal_untracked());
    }

    async fn stop_tracked(&self) {
        loop {
            let left = self.containers.remaining(Caller::trusted());
            if !left.is_empty() {
                tracing::info!(
                    containers = left.len(),
                    "the drain's deadline has passed; stopping what is left"
                );
            }
            let outcomes = join_all(left.iter().map(|container| self.stop(container))).await;
            let Some(error) = outcomes.into_iter().find_map(Result::err) else {
                return;
            };
            tracing::warn!(error = format!("{error:#}"), "cannot empty the node");
            sleep(RETRY).await;
        }
    }

    async fn stop(&self, Remaining { id, kind, .. }: &Remaining) -> anyhow::Result<()> {
        let mut kill_at = self.first_grace_end;
        if self.yarn.is_some() && *kind == ContainerKind::Yarn {
            // Stopping a container that has ended does nothing.
            let _ = timeout_at(self.first_grace_end, self.containers.wait(id)).await;
            kill_at = self.second_grace_end;
        }
        self.containers
            .stop(id, kill_at.saturating_duration_since(Instant::now()))
            .await
    }

    /// Without the NodeManager's plug-in, YARN's containers are not tracked here.
    async fn signal_untracked(&self) {
        let Some(yarn) = self.yarn else { return };
        for (due, signal) in [
            (self.first_grace_end, Signal::Term),
            (self.second_grace_end, Signal::Kill),
        ] {
            sleep_until(due).await;
            let tracked = self.containers.remaining(Caller::trusted());
            yarn.signal_containers(
                signal,
                tracked.iter().filter_map(|each| each.id.parse().ok()).collect(),
            );
        }
    }
}
