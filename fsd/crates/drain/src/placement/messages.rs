//! Puts the outcome of a drain's steps into an operator's words.

use super::control::Progress;
use super::decider::Decider;
use super::facts::{Facts, NodeState};
use super::model::{ClosedBy, Delay, Obstacle, Outcome, Shortfall};

const CANCELLING_KILLS: &str = "do not cancel this node's decommission while containers run: YARN would \
    give back the drain's shrunk capacity, and preempt what does not fit";

const KEEPS_OPPORTUNISTIC: &str =
    "YARN still places opportunistic containers here, and the NodeManager does not send them back";

pub(super) fn progress(outcome: &Outcome, decider: &Decider, facts: &Facts) -> Progress {
    let local = facts.node_manager.as_ref();
    Progress {
        is_closed: matches!(outcome, Outcome::Closed(_)),
        is_open: *outcome == Outcome::Open,
        containers: Some(facts.containers_left()),
        container_ids: local.map(|local| local.containers.clone()).unwrap_or_default(),
        applications: match local {
            Some(local) => Some(local.applications.clone()),
            // YARN has told the applications that the node is gone.
            None => (facts.state == NodeState::Absent).then(Vec::new),
        },
        error: error(outcome, decider),
        warnings: warnings(outcome, decider, facts),
    }
}

fn error(outcome: &Outcome, decider: &Decider) -> Option<String> {
    Some(match outcome {
        Outcome::Open | Outcome::Closed(_) => return None,
        Outcome::Restoring(Delay::Absent) => {
            "the node's capacity is not back yet: its NodeManager is not registered with YARN".into()
        }
        Outcome::Restoring(Delay::Decommissioning) => {
            "the node's capacity is not back yet: YARN is decommissioning the node".into()
        }
        Outcome::Restoring(Delay::CustomResources) => {
            format!(
                "the node's capacity is not all back: restart the NodeManager to offer {} again",
                custom(decider)?
            )
        }
        Outcome::Blocked(Obstacle::NoResizing) => {
            "YARN still places containers here: it cannot resize a node \
            before Hadoop 3.3; turn on yarn.node-labels.enabled"
                .into()
        }
        Outcome::Blocked(Obstacle::Opportunistic) => format!(
            "{KEEPS_OPPORTUNISTIC}; restart it with this release's plug-in, or decommission the node in YARN"
        ),
        Outcome::Blocked(Obstacle::Largest(shortfall)) => format!(
            "YARN still places containers here: without this node, {}, which can fail the applications that \
             are running; the node closes when they have ended, at a deadline, or with `drain --force`",
            refusal(shortfall)
        ),
    })
}

fn warnings(outcome: &Outcome, decider: &Decider, facts: &Facts) -> Vec<String> {
    let mut warnings = Vec::new();
    if facts.state == NodeState::Decommissioning && decider.capacity.is_some() && facts.containers > 0 {
        warnings.push(CANCELLING_KILLS.into());
    }
    let is_forced_shut = facts.state == NodeState::Active && matches!(outcome, Outcome::Closed(_));
    if is_forced_shut && decider.findings.keeps_opportunistic == Some(true) {
        warnings.push(KEEPS_OPPORTUNISTIC.into());
    }
    if *outcome == Outcome::Closed(ClosedBy::Size) {
        warnings.extend(
            decider
                .accepted_shortfall
                .iter()
                .map(|it| format!("until `undrain`, {}", refusal(it))),
        );
        warnings.extend(
            custom(decider)
                .map(|names| format!("after `undrain`, restart the NodeManager to offer {names} again")),
        );
    }
    warnings
}

fn refusal(
    Shortfall {
        resource, elsewhere, ..
    }: &Shortfall,
) -> String {
    format!("YARN refuses every request for more than {elsewhere} {resource}")
}

fn custom(decider: &Decider) -> Option<String> {
    Some(decider.capacity.as_ref()?.custom.as_ref()?.names.join(", "))
}
