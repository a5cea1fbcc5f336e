//! Starts, reports and ends a drain, and keeps its deadline.

use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::timeout;
use yarn_sysfs_client::wire::drain::{DrainReport, DrainRequest};
use yarn_sysfs_client::wire::yarn::Placement;
use yarn_sysfs_containers::Containers;
use yarn_sysfs_node::{Caller, Node, NodeError, Views};
use yarn_sysfs_store::PendingWrite;
use yarn_sysfs_yarn::{Host, Yarn};

use crate::clock::{Clock, Now};
use crate::eviction::Eviction;
use crate::placement::{self, DrainControl, Goal};
use crate::plan::Plan;

/// How soon a step of the wall clock, or a suspend, is noticed.
const CLOCK_CHECK: Duration = Duration::from_millis(500);
/// How long a view that a stopped reader blocks can put an eviction off.
const NOTICE_TIMEOUT: Duration = Duration::from_secs(10);

/// The owner of a drain that names none.
const OPERATOR: &str = "operator";

/// Cheap to clone.
#[derive(Clone)]
pub struct Drainer {
    node: Node,
    containers: Containers,
    yarn: Option<DrainControl>,
    clock: Clock,
    /// Tells this part's tasks that the record has changed.
    changed: watch::Sender<()>,
}

impl Drainer {
    pub fn new(node: Node, containers: Containers, yarn: &Yarn) -> Result<Self> {
        let yarn = yarn.is_attached().then(DrainControl::default);
        let clock = Clock::new()?;
        Ok(Self {
            node,
            containers,
            yarn,
            clock,
            changed: watch::Sender::default(),
        })
    }

    /// Takes up a stored drain. Call it before YARN is followed.
    pub fn start(&self, host: &Host, yarn: &Yarn) -> Result<()> {
        self.tell_yarn(self.plan(&self.clock.now()).as_ref());
        if let Some((state, control)) = yarn.state().zip(self.yarn.as_ref()) {
            placement::start(host, state, control)?;
        }
        let tasks = &host.tasks;
        tasks.spawn("keep a drain's time", self.clone().keep_time());
        tasks.spawn("evict at a drain's deadline", self.clone().evict_when_due());
        Ok(())
    }

    /// Whether YARN may place containers here. `None` unless a drain has a say in it.
    pub fn placement(&self) -> Option<Placement> {
        self.yarn.as_ref()?.placement()
    }

    /// Starts a drain, or changes the one that is on.
    pub async fn drain(&self, caller: Caller, request: DrainRequest) -> Result<DrainReport, NodeError> {
        self.request(caller, |plan, now| {
            let is_new = plan.is_none();
            let plan = plan.get_or_insert_default();
            if is_new || request.owner.is_none() {
                plan.owner = Some(request.owner.unwrap_or_else(|| OPERATOR.into()));
            }
            plan.force |= request.force;
            if let Some(seconds) = request.timeout_seconds {
                plan.set_timeout(seconds, now);
            }
        })
        .await
    }

    pub async fn undrain(&self, caller: Caller) -> Result<DrainReport, NodeError> {
        self.request(caller, |plan, _| *plan = None).await
    }

    pub async fn report(&self, caller: Caller) -> DrainReport {
        let drain = self.node.drain();
        let left = self.containers.remaining(caller);
        let visible = left.iter().filter(|each| each.is_visible);
        let mut report = DrainReport {
            draining: drain.is_some(),
            deadline: drain.as_ref().and_then(|drain| drain.deadline),
            owner: drain.and_then(|drain| Plan::read(drain, &self.clock.now()).owner),
            empty: left.is_empty(),
            remaining: visible.map(|each| each.id.clone()).collect(),
            ..DrainReport::default()
        };
        let Some(yarn) = &self.yarn else {
            report.application_count = Some(0);
            return report;
        };
        let progress = yarn.progress();
        report.empty &= progress.is_closed && progress.containers == Some(0);
        report.yarn_containers = progress.containers.filter(|_| report.draining);
        report.warning = progress.error;
        report.yarn_answered = Some(progress.is_open || progress.containers.is_some());
        report.notices = progress.warnings;
        report.application_count = progress.applications.as_ref().map(|all| all.len() as u64);
        let may_see =
            |id: &_| caller.is_admin || self.node.app(id).is_some_and(|app| app.owner.uid == caller.uid);
        // Add YARN's own list. The daemon has no record of queued containers, and without the plug-in of any.
        let of_yarn = progress.container_ids.iter().filter(|_| report.draining);
        let visible = of_yarn.filter(|id| may_see(&id.application().into()));
        report.remaining.extend(visible.map(ToString::to_string));
        report.remaining.sort_unstable();
        report.remaining.dedup();
        let applications = progress.applications.into_iter().flatten().map(Into::into);
        report.applications = applications.filter(may_see).collect();
        report
    }

    async fn request(
        &self,
        caller: Caller,
        change: impl FnOnce(&mut Option<Plan>, &Now),
    ) -> Result<DrainReport, NodeError> {
        caller.require_admin("drain or undrain the node")?;
        let write = self.update(change);
        let plan = self.plan(&self.clock.now());
        self.tell_yarn(plan.as_ref());
        tracing::info!(draining = plan.is_some(), "the node's state is set");
        let ask_yarn = async {
            if let Some(yarn) = &self.yarn {
                yarn.first_attempt().await;
            }
        };
        let (stored, synced, ()) = tokio::join!(write.stored(), self.node.sync_views(Views::All), ask_yarn);
        synced?;
        let mut report = self.report(caller).await;
        let unsaved =
            |error| format!("this is in effect, but a reboot would undo it until the disk takes it: {error}");
        report.notices.extend(stored.err().map(unsaved));
        Ok(report)
    }

    /// The only place that changes the drain. It reads and changes the record in one step.
    fn update(&self, change: impl FnOnce(&mut Option<Plan>, &Now)) -> PendingWrite {
        let now = self.clock.now();
        let write = self.node.change_drain(|record| {
            let mut plan = record.map(|record| Plan::read(record, &now));
            change(&mut plan, &now);
            plan.map(Plan::into_record)
        });
        self.changed.send_replace(());
        write
    }

    fn plan(&self, now: &Now) -> Option<Plan> {
        self.node.drain().map(|record| Plan::read(record, now))
    }

    fn tell_yarn(&self, plan: Option<&Plan>) {
        if let Some(yarn) = &self.yarn {
            yarn.set_goal(plan.map_or(Goal::Open, Plan::goal));
        }
    }

    /// `None` unless there is a deadline.
    fn time_left(&self) -> Option<Duration> {
        let now = self.clock.now();
        self.plan(&now)?.time_left(&now)
    }

    fn time_stopping(&self) -> Option<Duration> {
        let now = self.clock.now();
        self.plan(&now)?.time_stopping(&now)
    }

    /// Runs for the life of the agent, asleep unless a drain has a deadline.
    async fn keep_time(self) {
        let mut changes = self.changed.subscribe();
        loop {
            let Some(left) = self.time_left() else {
                changes.changed().await.expect("this holds the sender");
                continue;
            };
            if self.plan(&self.clock.now()).map(Plan::into_record) != self.node.drain() {
                // The wall clock has stepped. Reading the plan has corrected its deadline.
                self.update(|_, _| {});
            }
            if left.is_zero() && self.time_stopping().is_none() {
                self.begin_eviction().await;
            }
            let pause = if left.is_zero() {
                CLOCK_CHECK
            } else {
                left.min(CLOCK_CHECK)
            };
            let _ = timeout(pause, changes.changed()).await;
        }
    }

    /// Containers must be able to read of the drain before anything signals them.
    async fn begin_eviction(&self) {
        // YARN's containers may have no record here.
        let views = if self.yarn.is_some() {
            Views::All
        } else {
            Views::WithContainers
        };
        if !matches!(
            timeout(NOTICE_TIMEOUT, self.node.sync_views(views)).await,
            Ok(Ok(()))
        ) {
            tracing::warn!("the drain's deadline has passed, though not every view shows the drain yet");
        }
        // The drain may have ended meanwhile, or its deadline moved.
        self.update(|plan, now| plan.iter_mut().for_each(|plan| plan.begin_stopping(now)));
        self.tell_yarn(self.plan(&self.clock.now()).as_ref());
    }

    /// Runs for the life of the agent. An undrain or a later deadline calls an eviction off.
    async fn evict_when_due(self) {
        let mut changes = self.changed.subscribe();
        loop {
            let elapsed = loop {
                match self.time_stopping() {
                    Some(elapsed) => break elapsed,
                    None => changes.changed().await.expect("this holds the sender"),
                }
            };
            let evict = async {
                Eviction::new(&self.containers, self.yarn.as_ref(), elapsed)
                    .run()
                    .await;
                std::future::pending::<()>().await;
            };
            tokio::select! {
                biased;
                _ = changes.wait_for(|()| self.time_stopping().is_none()) => {}
                () = evict => {}
            }
        }
    }
}
