//! Takes the decider's steps, from the start of a drain until everything is given back.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_hadoop::scheduler_replies::NodeReport;
use yarn_sysfs_yarn::Host;
use yarn_sysfs_yarn::YarnState;

use super::control::{self, DrainControl, Progress, Request};
use super::decider::{Decider, Findings};
use super::facts::{Facts, NodeManagerFacts};
use super::model::{Goal, Step};
use super::saved::{OwnLabel, SavedLabel};
use super::signals::Signals;
use super::survey::{self, LabelUse, NODE_MANAGER_TIMEOUT, UnfitLabel};
use super::{messages, storage};

/// A restarted NodeManager registers with its full capacity, so one change is not enough.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// How soon a node that must stay open looks at the other nodes again.
const SHORTFALL_LIFE: Duration = Duration::from_secs(10);
/// The overcommit timer runs for 24.8 days.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_STEPS: usize = 40;
/// How often a node that does not drain looks for the drain's label.
const IDLE_INTERVAL: Duration = Duration::from_secs(15);

struct Controller {
    host: Host,
    state: Arc<YarnState>,
    control: DrainControl,
    requests: watch::Receiver<Request>,
    decider: Decider,
    found_at: Instant,
    renewed_at: Instant,
    unfit_label: Option<UnfitLabel>,
    own_label: OwnLabel,
    /// Whether the cluster has labels on. `None` if that is to be asked.
    has_labels: Option<bool>,
    signals: Signals,
}

/// Set the goal first. The default one would end a stored drain at the ResourceManager.
pub(crate) fn start(host: &Host, state: &Arc<YarnState>, control: &DrainControl) -> Result<()> {
    let decider = Decider::new(
        storage::load(&host.store, storage::CAPACITY)?,
        storage::load(&host.store, storage::LABEL)?,
    );
    state
        .label_before_drain
        .send_replace(decider.label.as_ref().and_then(|saved| saved.previous.clone()));
    let controller = Controller {
        host: host.clone(),
        state: state.clone(),
        control: control.clone(),
        requests: control.requests(),
        decider,
        found_at: Instant::now(),
        renewed_at: Instant::now(),
        unfit_label: None,
        own_label: storage::load(&host.store, storage::OWN_LABEL)?.unwrap_or_default(),
        has_labels: None,
        signals: Signals::default(),
    };
    host.tasks.spawn("keep up a drain", controller.run());
    Ok(())
}

impl Controller {
    async fn run(mut self) {
        // The jitter keeps two nodes from shrinking at the same moment again and again.
        let mut pause = Backoff::new(CHECK_INTERVAL, CHECK_INTERVAL);
        let mut last = Request::default();
        loop {
            let request = *self.requests.borrow_and_update();
            if request != last {
                self.decider.findings = Findings::default();
                self.unfit_label = None;
                self.has_labels = None;
            }
            if request.goal != last.goal {
                self.signals = Signals::default();
            }
            if request != last || self.found_at.elapsed() > SHORTFALL_LIFE {
                self.decider.findings.shortfall = None;
                // The NodeManager may have been restarted with the plug-in.
                self.decider.findings.keeps_opportunistic.take_if(|keeps| *keeps);
                self.found_at = Instant::now();
            }
            last = request;
            if self.renewed_at.elapsed() > RENEWAL_INTERVAL {
                self.decider.timer_is_safe = false;
                self.has_labels = None;
                self.renewed_at = Instant::now();
            }
            if request.goal != Goal::Open || self.decider.has_changed_yarn() {
                self.attempt(request).await;
            }
            let is_idle = request.goal == Goal::Open && !self.decider.has_changed_yarn();
            if is_idle {
                self.control.report(
                    request,
                    None,
                    Progress {
                        is_open: true,
                        ..Progress::default()
                    },
                );
                self.idle().await;
            } else {
                timeout(pause.next_delay(), self.requests.changed()).await.ok();
            }
        }
    }

    /// Returns after a while, or as soon as there is a new request.
    async fn idle(&mut self) {
        let mut requests = self.requests.clone();
        let look = async {
            sleep(IDLE_INTERVAL).await;
            self.find_stray_label().await
        };
        let found = tokio::select! {
            _ = requests.changed() => return,
            found = look => found,
        };
        match found {
            // With a record, it is undone like any drain's.
            Ok(Some(record)) => self.save_label(Some(record)).await,
            Ok(None) => {}
            Err(error) => tracing::debug!(error = format!("{error:#}"), "cannot read the node's label"),
        }
    }

    /// Each ResourceManager may keep labels on its own disk, so a failover can bring back that of an old drain.
    async fn find_stray_label(&mut self) -> Result<Option<SavedLabel>> {
        let name = &self.state.config.drain_label;
        if name.is_empty() {
            return Ok(None);
        }
        if self.has_labels.is_none() {
            self.has_labels = Some(survey::has_labels_on(&self.state).await?);
        }
        if self.has_labels == Some(false) {
            return Ok(None);
        }
        let report = self.state.resource_manager.node(&self.state.node_id()?).await?;
        let Some(report) = report.filter(|report| report.node_labels.contains(name)) else {
            return Ok(None);
        };
        tracing::warn!(
            label = name,
            "the node has a drain's label, but does not drain; taking it off"
        );
        Ok(Some(SavedLabel {
            name: name.clone(),
            previous: self.own_label.name.clone(),
            node: Some(report.id),
            ..SavedLabel::default()
        }))
    }

    async fn save_label(&mut self, record: Option<SavedLabel>) {
        let store = &self.host.store;
        let previous = record.as_ref().and_then(|saved| saved.previous.clone());
        // Also from the record that goes, which an earlier release may have made.
        if let Some(saved) = record.as_ref().or(self.decider.label.as_ref())
            && saved.previous != self.own_label.name
        {
            self.own_label.name.clone_from(&saved.previous);
            storage::save(store, storage::OWN_LABEL, Some(&self.own_label)).await;
        }
        storage::save(store, storage::LABEL, record.as_ref()).await;
        self.state.label_before_drain.send_replace(previous);
        self.decider.label = record;
    }

    /// The ResourceManager keeps the label of an id that has gone, and a NodeManager may get that port again.
    async fn unlabel_former_id(&mut self, node: &str) -> Result<()> {
        let Some(mut saved) = self.decider.label.clone() else {
            return Ok(());
        };
        let Some(former) = saved.node.replace(node.into()).filter(|former| former != node) else {
            return Ok(());
        };
        let resource_manager = &self.state.resource_manager;
        match resource_manager
            .set_label(&former, saved.previous.as_deref())
            .await
        {
            Err(refusal) if survey::is_refusal(&refusal) => {
                tracing::warn!(former, %refusal, "the node's former id keeps its label");
            }
            outcome => outcome?,
        }
        self.save_label(Some(saved)).await;
        Ok(())
    }

    async fn attempt(&mut self, request: Request) {
        match self.take_steps(request).await {
            Ok(Some((heard_at, progress))) => self.control.report(request, Some(heard_at), progress),
            Ok(None) => {}
            Err(error) => {
                let subject = match request.goal {
                    Goal::Open => "the node's label or capacity is not back yet",
                    _ => "cannot stop YARN placing containers",
                };
                self.control
                    .report(request, None, control::unknown(format!("{subject}: {error:#}")));
            }
        }
    }

    /// `None` if the goal changed meanwhile.
    async fn take_steps(&mut self, request: Request) -> Result<Option<(Instant, Progress)>> {
        let node = self.state.node_id()?;
        self.unlabel_former_id(&node).await?;
        let (mut heard_at, mut report, mut facts) = self.read(&node).await?;
        // After a failover, the other ResourceManager may not have the label yet.
        self.decider.findings.label.take_if(|label| label.is_some());
        for _ in 0..MAX_STEPS {
            if *self.requests.borrow() != request {
                return Ok(None);
            }
            let step = self.decider.next(request.goal, &facts);
            if let Step::Done(outcome) = &step {
                let mut progress = messages::progress(outcome, &self.decider, &facts);
                if self.state.node_manager.why_apps_are_hidden().is_some() {
                    progress.applications = None;
                }
                if let Some(cause) = &self.unfit_label {
                    let label = &self.state.config.drain_label;
                    progress
                        .warnings
                        .push(format!("the drain cannot use the node label {label}: {cause}"));
                }
                if let (Some(order), Some(local)) = (self.control.signal_order(), &facts.node_manager) {
                    let sent = self
                        .signals
                        .send(&self.state.resource_manager, &order, &local.containers)
                        .await;
                    progress
                        .warnings
                        .extend(sent.err().map(|error| format!("{error:#}")));
                }
                return Ok(Some((heard_at, progress)));
            }
            let changes_yarn = matches!(step, Step::Resize(..) | Step::SetLabel(_) | Step::ReadAgain);
            self.take(step, request.goal, &report).await?;
            // A decommission that began during a slow step must not go unseen.
            if changes_yarn || heard_at.elapsed() > CHECK_INTERVAL {
                (heard_at, report, facts) = self.read(&node).await?;
            }
        }
        bail!("the ResourceManager took the change, but does not show it")
    }

    async fn read(&self, node: &str) -> Result<(Instant, NodeReport, Facts)> {
        let YarnState {
            node_manager,
            resource_manager,
            ..
        } = &*self.state;
        let ask = async { tokio::try_join!(node_manager.info(), node_manager.apps()) };
        // A failure here is already in `status`. Without the NodeManager's answer, the steps that need it wait.
        let answer = timeout(NODE_MANAGER_TIMEOUT, ask).await.ok().and_then(Result::ok);
        if let Some((info, _)) = answer.as_ref().filter(|(info, _)| info.id != node) {
            bail!("the NodeManager has a new id, {}", info.id);
        }
        let local = answer.map(|(info, apps)| NodeManagerFacts::new(&info, &apps));
        let report = resource_manager.node(node).await?;
        let report = report.with_context(|| format!("the ResourceManager does not know {node}"))?;
        let facts = Facts::new(&report, local);
        Ok((Instant::now(), report, facts))
    }

    async fn take(&mut self, step: Step, goal: Goal, report: &NodeReport) -> Result<()> {
        let Self {
            host, state, decider, ..
        } = self;
        match step {
            Step::FindLabel => {
                let found = survey::prepare_label(state).await?;
                let is_fit = matches!(found, LabelUse::Fit);
                decider.findings.label = Some(is_fit.then(|| state.config.drain_label.clone()));
                if let LabelUse::Unfit(cause) = found {
                    self.unfit_label = Some(cause);
                }
            }
            Step::FindMinimum => decider.findings.minimum = Some(survey::minimum_allocation(state).await?),
            Step::FindOpportunistic => {
                decider.findings.keeps_opportunistic = Some(survey::keeps_opportunistic(state).await?);
            }
            Step::FindShortfall(full) => match survey::shortfall(state, report, full).await {
                Ok(shortfall) => decider.findings.shortfall = Some(shortfall),
                Err(error) if goal == (Goal::Closed { force: false }) => return Err(error),
                // The operator has asked for the node to close, whatever that costs.
                Err(error) => {
                    tracing::warn!(
                        error = format!("{error:#}"),
                        "cannot tell whether other nodes are as large"
                    );
                    decider.findings.shortfall = Some(None);
                }
            },
            Step::SaveCapacity(record) => {
                storage::save(&host.store, storage::CAPACITY, record.as_ref()).await;
                decider.capacity = record;
            }
            Step::SaveLabel(record) => {
                let node = Some(report.id.clone());
                self.save_label(record.map(|saved| SavedLabel { node, ..saved }))
                    .await;
            }
            Step::SetLabel(label) => {
                match state
                    .resource_manager
                    .set_label(&report.id, label.as_deref())
                    .await
                {
                    Ok(()) => tracing::info!(label, "set the node's label at the ResourceManager"),
                    // The daemon is no admin there, or labels come from the NodeManagers.
                    Err(refusal) if goal != Goal::Open && survey::is_refusal(&refusal) => {
                        decider.findings.label = Some(None);
                        self.unfit_label = Some(UnfitLabel::Refused(refusal));
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            Step::Resize(size, excess) => {
                state
                    .resource_manager
                    .set_capacity(&report.id, size, excess)
                    .await?;
                tracing::info!(
                    size.memory_mb,
                    size.vcores,
                    ?excess,
                    "set the node's capacity at the ResourceManager"
                );
                decider.resized(size, excess);
            }
            Step::ReadAgain | Step::Done(_) => {}
        }
        Ok(())
    }
}
