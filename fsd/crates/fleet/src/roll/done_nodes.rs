//! Watches the nodes that are done, so that a release which fails only after a while does not reach every node.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use yarn_sysfs_base::table::plain;
use yarn_sysfs_client::wire::summary::NodeSummary;

use super::health::{self, Baseline};
use super::steps::{SURVEY, Steps};
use crate::nodes::Node;
use crate::settling::{crash_between, time_to_outlast};
use crate::survey::Answer;

pub(super) struct DoneNode {
    pub node: Node,
    since: Instant,
    /// When it was last healthy. `None` until this run has seen it so.
    healthy: Option<NodeSummary>,
    fault: Option<Fault>,
}

struct Fault {
    cause: String,
    /// A crash halts the roll at once. Waiting would not help, since the node looks healthy between crashes.
    is_crash: bool,
}

impl DoneNode {
    pub fn new(node: Node, healthy: NodeSummary) -> Self {
        Self {
            healthy: Some(healthy),
            ..Self::by_earlier_run(node)
        }
    }

    pub fn by_earlier_run(node: Node) -> Self {
        Self {
            node,
            since: Instant::now(),
            healthy: None,
            fault: None,
        }
    }

    fn observe(&mut self, answer: Answer<NodeSummary>, listed: &[Node]) {
        let Some(now) = answer.daemon else {
            self.fault = answer.error.map(|cause| Fault {
                cause,
                is_crash: false,
            });
            return;
        };
        let before = self.healthy.as_ref().unwrap_or(&now);
        let crash = crash_between(before, &now);
        let is_crash = crash.is_some();
        let cause = crash.or_else(|| health::fault(&now, listed, &Baseline::of(before)));
        self.fault = cause.map(|cause| Fault { cause, is_crash });
        if self.fault.is_none() {
            self.healthy = Some(now);
        }
    }

    /// What the next run holds it to.
    fn baseline(&self, settle: Duration) -> Option<Baseline> {
        let mut baseline = Baseline::of(self.healthy.as_ref()?);
        baseline.settle_ms = time_to_outlast(self.since.elapsed() + settle).as_millis() as u64;
        Some(baseline)
    }
}

/// Waits until all are healthy, and fails at once if anything on one has crashed.
/// A node that makes it fail is no longer done, so that the next run takes it first.
pub(super) async fn check(steps: &Steps<'_>, done: &mut [DoneNode]) -> Result<()> {
    let probe = async || {
        let listed = match steps.listed().await {
            Ok(listed) => listed,
            Err(error) => return Ok(Some(format!("{error:#}"))),
        };
        let nodes = done.iter().map(|done| done.node.clone()).collect();
        let answers = steps.fleet.summaries(nodes, SURVEY).await;
        let mut pending = None;
        let mut crash = None;
        for (done, answer) in done.iter_mut().zip(answers) {
            done.observe(answer, &listed);
            if let Some(Fault { cause, is_crash }) = &done.fault {
                let first = if *is_crash { &mut crash } else { &mut pending };
                first.get_or_insert(format!("{}, which was done: {cause}", done.node.host));
            }
        }
        if let Some(crash) = crash {
            bail!(crash);
        }
        Ok(pending)
    };
    let Err(error) = steps.poll("earlier nodes", "healthy", probe).await else {
        return Ok(());
    };
    steps.record(|state| {
        for failed in done.iter().filter(|done| done.fault.is_some()) {
            let host = &failed.node.host;
            state.done.remove(host);
            state
                .begun
                .insert(host.clone(), failed.baseline(steps.options.settle));
        }
    })?;
    Err(anyhow!(plain(format!("{error:#}"))))
}
