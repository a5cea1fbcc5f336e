//! One node's way through a roll: drain, run the command, wait until it is healthy, undrain.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};
use yarn_sysfs_client::wire::NodeState;
use yarn_sysfs_client::wire::drain::{DrainReport, DrainRequest};
use yarn_sysfs_client::wire::summary::NodeSummary;

use super::command;
use super::health::{self, Baseline};
use super::journal::{Journal, State};
use super::options::{DrainOptions, Options};
use crate::daemons::AskError;
use crate::nodes::{Fleet, Node};
use crate::settling::{Settling, crash_between, time_to_outlast};
use crate::survey::Pace;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
pub(super) const SURVEY: Pace = Pace {
    at_once: 256,
    timeout: ANSWER_TIMEOUT,
};
/// Restarts allowed after the command. It may return before it has restarted the daemon and the NodeManager.
const MOST_RESTARTS: u32 = 2;
/// The nodes of a batch share the ResourceManager's list for this long.
const LIST_LIFE: Duration = Duration::from_secs(1);

pub(super) struct Steps<'a> {
    pub fleet: &'a Fleet,
    pub options: &'a Options,
    pub journal: RefCell<Journal>,
    pub say: &'a dyn Fn(String),
    pub listed: Mutex<Option<(Instant, Rc<[Node]>)>>,
}

/// Why a step is not over yet.
pub(super) type Pending = Option<String>;

impl Steps<'_> {
    /// Returns the node as it was once it was healthy again.
    pub async fn roll_node(&self, node: &Node) -> Result<NodeSummary> {
        let host = &node.host;
        let before = answer(self.fleet.daemons.summary(host)).await;
        let begun = self.journal.borrow().state.begun.get(host).cloned().flatten();
        let baseline = begun.or(before.as_ref().ok().map(Baseline::of));
        self.record(|state| state.begun.insert(host.clone(), baseline.clone()))?;
        if let Some(options) = &self.options.drain {
            self.drain(node, options, &before).await?;
        }
        (self.say)(format!("{host}: running the command"));
        command::run(&self.options.command, node, self.options.timeout).await?;
        // A list from before the command proves nothing.
        self.listed.lock().await.take();
        let after = self
            .wait_until_healthy(host, &baseline.unwrap_or_default())
            .await?;
        self.undrain_if_ours(host).await?;
        self.record(|state| {
            state.begun.remove(host);
            state.drained.remove(host);
            state.emptied.remove(host);
            state.done.insert(host.clone());
        })?;
        let hadoop = after
            .status
            .yarn
            .as_ref()
            .and_then(|yarn| yarn.hadoop_version.as_ref());
        let hadoop = hadoop
            .map(|version| format!(" and Hadoop {version}"))
            .unwrap_or_default();
        (self.say)(format!(
            "{host}: done, with release {}{hadoop}",
            after.status.release
        ));
        Ok(after)
    }

    async fn drain(&self, node: &Node, options: &DrainOptions, before: &Result<NodeSummary>) -> Result<()> {
        let (host, daemons) = (&node.host, &self.fleet.daemons);
        let is_new = before
            .as_ref()
            .is_ok_and(|before| before.status.node.state != NodeState::Draining);
        // The last run's command may have broken the daemon or the NodeManager, and this run's may be the cure.
        let was_emptied = self.journal.borrow().state.emptied.contains(host);
        if was_emptied && !is_new && self.is_empty_for_yarn(host).await? {
            return Ok(());
        }
        if let Err(error) = before {
            bail!("cannot drain it: {error:#}");
        }
        if is_new {
            self.record(|state| {
                state.emptied.remove(host);
                state.drained.insert(host.clone());
            })?;
        }
        let request = DrainRequest {
            timeout_seconds: options.deadline.map(|it| it.as_secs()),
            force: options.force,
            owner: Some(self.journal.borrow().owner.clone()),
        };
        let started = answer(daemons.drain(host, &request)).await;
        let is_ours = match &started {
            Ok(report) => Some(self.journal.borrow().owns(host, report)),
            Err(error) if is_new && error.downcast_ref().is_some_and(AskError::is_refusal_of_token) => {
                Some(false)
            }
            // The request may have arrived all the same.
            Err(_) => None,
        };
        self.record(|state| match is_ours {
            Some(true) => state.drained.insert(host.clone()),
            Some(false) => state.drained.remove(host),
            None => false,
        })?;
        started.context("cannot drain it")?;
        self.poll(host, "empty", async || {
            match answer(daemons.drain_report(host)).await {
                Ok(report) if !report.draining => bail!("somebody ended its drain"),
                Ok(report) => Ok(left_to_drain(&report, options)),
                Err(error) => Ok(Some(format!("{error:#}"))),
            }
        })
        .await?;
        self.record(|state| state.emptied.insert(host.clone()))
    }

    async fn is_empty_for_yarn(&self, host: &str) -> Result<bool> {
        Ok(self
            .listed()
            .await?
            .iter()
            .all(|node| node.host != host || node.yarn_containers == 0))
    }

    async fn wait_until_healthy(&self, host: &str, before: &Baseline) -> Result<NodeSummary> {
        let began = Instant::now();
        let mut after_failure = Duration::from_millis(before.settle_ms);
        let mut restarts = 0;
        let mut settling = Settling::default();
        let mut last = NodeSummary::default();
        let probe = async || {
            let (now, fault) = match self.examine(host, before).await {
                Ok(examined) => examined,
                Err(error) => {
                    settling.interrupt();
                    return Ok(Some(format!("{error:#}")));
                }
            };
            if let Some(crash) = crash_between(&last, &now) {
                restarts += 1;
                ensure!(restarts <= MOST_RESTARTS, "it keeps failing: {crash}");
                after_failure = after_failure.max(time_to_outlast(began.elapsed()));
            }
            last = now;
            if fault.is_some() {
                settling.interrupt();
                return Ok(fault);
            }
            settling.continue_with(&last);
            let settle = after_failure
                .min(self.options.timeout / 2)
                .max(self.options.settle);
            let first = settling.settled(settle);
            if first.is_some_and(|first| health::has_heard_node_manager_since(first, &last)) {
                return Ok(None);
            }
            let settle = humantime::format_duration(settle);
            Ok(Some(format!(
                "it is up, and has yet to stay so for {settle} with no restart"
            )))
        };
        self.poll(host, "healthy", probe).await?;
        Ok(last)
    }

    /// The node as it is now, and why it is not healthy.
    async fn examine(&self, host: &str, before: &Baseline) -> Result<(NodeSummary, Option<String>)> {
        let now = answer(self.fleet.daemons.summary(host)).await?;
        let fault = health::fault(&now, &self.listed().await?, before);
        Ok((now, fault))
    }

    async fn undrain_if_ours(&self, host: &str) -> Result<()> {
        let daemons = &self.fleet.daemons;
        // Each attempt looks again, since somebody may take the drain over at any time.
        let mut is_undone = false;
        let mut attempt = async || {
            let drain = answer(daemons.drain_report(host)).await?;
            let is_ours = self.journal.borrow().owns(host, &drain) || (is_undone && !drain.draining);
            if is_ours {
                is_undone = true;
                let is_confirmed = answer(daemons.undrain(host)).await?.yarn_answered != Some(false);
                ensure!(is_confirmed, "YARN has not confirmed it");
            } else if drain.draining {
                (self.say)(format!("{host}: this roll did not drain it, so it stays drained"));
            }
            Ok(())
        };
        self.poll(host, "undrained", async || {
            Ok(attempt().await.err().map(|error| format!("{error:#}")))
        })
        .await
    }

    /// Names and drops the hosts that have left the cluster. An unfinished node stays: the roll may have broken it.
    pub async fn without_departed(&self, mut nodes: Vec<Node>) -> Result<Vec<Node>> {
        let listed = self.listed().await?;
        let may_have_left = |node: &&Node| {
            let mut entries = listed.iter().filter(|it| it.host == node.host);
            entries.all(Node::has_ended) && !self.journal.borrow().state.begun.contains_key(&node.host)
        };
        let doubtful = nodes.iter().filter(may_have_left).cloned().collect();
        for answer in self.fleet.summaries(doubtful, SURVEY).await {
            if self.fleet.selection.only.is_empty() && answer.is_unreachable() {
                let host = &answer.node.host;
                (self.say)(format!(
                    "{host}: left out, as YARN has given it up and its daemon does not answer"
                ));
                nodes.retain(|node| node.host != *host);
            }
        }
        Ok(nodes)
    }

    /// Asks until nothing is pending, and shows each new reason. After the timeout it fails with the last one.
    pub async fn poll(
        &self,
        subject: &str,
        goal: &str,
        mut probe: impl AsyncFnMut() -> Result<Pending>,
    ) -> Result<()> {
        let (deadline, mut shown) = (Instant::now() + self.options.timeout, None);
        while let Some(reason) = probe().await? {
            if Instant::now() >= deadline {
                bail!(
                    "not {goal} after {}: {reason}",
                    humantime::format_duration(self.options.timeout)
                );
            }
            if shown.as_ref() != Some(&reason) {
                (self.say)(format!("{subject}: waiting until {goal}: {reason}"));
                shown = Some(reason);
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    pub async fn listed(&self) -> Result<Rc<[Node]>> {
        let mut cached = self.listed.lock().await;
        match &*cached {
            Some((at, nodes)) if at.elapsed() < LIST_LIFE => Ok(nodes.clone()),
            _ => Ok(cached
                .insert((Instant::now(), self.fleet.listed().await?.into()))
                .1
                .clone()),
        }
    }

    pub fn record<T>(&self, change: impl FnOnce(&mut State) -> T) -> Result<()> {
        self.journal.borrow_mut().record(change)
    }
}

async fn answer<T>(request: impl Future<Output = Result<T, AskError>>) -> Result<T> {
    Ok(timeout(ANSWER_TIMEOUT, request)
        .await
        .ok()
        .context("its daemon does not answer")??)
}

fn left_to_drain(report: &DrainReport, options: &DrainOptions) -> Pending {
    if !report.empty {
        let count = report
            .remaining
            .len()
            .max(report.yarn_containers.unwrap_or(0) as usize);
        let remarks: String = report
            .warning
            .iter()
            .chain(&report.notices)
            .map(|it| format!("; {it}"))
            .collect();
        return Some(format!("containers left: {count}{remarks}"));
    }
    match report.application_count {
        _ if !options.wait_applications => None,
        Some(0) => None,
        Some(count) => Some(format!("applications that may still fetch data from it: {count}")),
        None => Some("it is not known which applications may still fetch data from it".into()),
    }
}
