//! Asks many nodes at once, and ends by a deadline whatever they do.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::time::{Instant, timeout_at};
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_client::wire::summary::NodeSummary;

use crate::daemons::AskError;
use crate::groups::{Group, by_cause};
use crate::nodes::{Fleet, Node};

/// For this long, a host that has gone counts as a fault in the reports on the cluster's health.
pub(crate) const DEPARTURE_GRACE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub struct Pace {
    pub at_once: usize,
    /// For all nodes together.
    pub timeout: Duration,
}

/// One node's reply, or else why there is none.
#[derive(Debug, Serialize)]
pub struct Answer<T> {
    #[serde(flatten)]
    pub node: Node,
    pub daemon: Option<T>,
    pub error: Option<String>,
    #[serde(skip)]
    pub(crate) refuses_token: bool,
}

impl<T> Answer<T> {
    pub(crate) fn is_unreachable(&self) -> bool {
        self.daemon.is_none() && !self.refuses_token
    }
}

pub(crate) fn answered<T>(nodes: &[Answer<T>]) -> impl Iterator<Item = (&str, &T)> {
    nodes
        .iter()
        .filter_map(|answer| Some((&*answer.node.host, answer.daemon.as_ref()?)))
}

pub(crate) fn silent<T>(nodes: &[Answer<T>]) -> Vec<Group> {
    by_cause(
        nodes
            .iter()
            .filter_map(|answer| Some((&*answer.node.host, answer.error.clone()?))),
    )
}

/// The answers are in the order of `nodes`.
pub(crate) async fn survey<T>(
    nodes: Vec<Node>,
    pace: Pace,
    ask: impl AsyncFn(&str) -> Result<T, AskError>,
) -> Vec<Answer<T>> {
    let deadline = Instant::now() + pace.timeout;
    let mut replies = BTreeMap::new();
    // The second pass gives the time that is left to the nodes that timed out in the first.
    for _ in 0..2 {
        let unanswered = nodes
            .iter()
            .enumerate()
            .filter(|(position, _)| !replies.contains_key(position));
        let answered = ask_in_waves(unanswered.collect(), pace.at_once, deadline, &ask).await;
        replies.extend(answered);
    }
    let answer = |(position, node)| {
        let (daemon, error, refuses_token) = match replies.remove(&position) {
            Some(Ok(reply)) => (Some(reply), None, false),
            Some(Err(error)) => (None, Some(error.to_string()), error.is_refusal_of_token()),
            None => (None, Some("no answer by the deadline".into()), false),
        };
        Answer {
            node,
            daemon,
            error,
            refuses_token,
        }
    };
    nodes.into_iter().enumerate().map(answer).collect()
}

/// Earlier nodes get an earlier deadline, so that those which hang leave time for all the others.
async fn ask_in_waves<T>(
    nodes: Vec<(usize, &Node)>,
    at_once: usize,
    deadline: Instant,
    ask: &impl AsyncFn(&str) -> Result<T, AskError>,
) -> Vec<(usize, Result<T, AskError>)> {
    let (began, waves) = (Instant::now(), nodes.len().div_ceil(at_once) as u32);
    if began >= deadline {
        return Vec::new();
    }
    let replies = stream::iter(nodes.into_iter().enumerate()).map(|(turn, (position, node))| async move {
        let share = (deadline - began) / waves * ((turn / at_once) as u32 + 1);
        Some((position, timeout_at(began + share, ask(&node.host)).await.ok()?))
    });
    replies
        .buffer_unordered(at_once)
        .filter_map(std::future::ready)
        .collect()
        .await
}

impl Fleet {
    /// Takes out the hosts that have left the cluster, and returns their names. The ResourceManager lists a
    /// host that left exactly like one that died. So a host stays in `answers` until it has been silent for
    /// `grace`.
    pub(crate) fn take_departed<T>(&self, answers: &mut Vec<Answer<T>>, grace: Duration) -> Vec<String> {
        let has_departed = |answer: &Answer<T>| {
            let silence = now_ms().saturating_sub(answer.node.health_checked_at.unwrap_or(0));
            answer.node.has_ended() && answer.is_unreachable() && Duration::from_millis(silence) >= grace
        };
        // A report on no node must not pass.
        if !self.selection.only.is_empty() || answers.iter().all(has_departed) {
            return Vec::new();
        }
        let departed = answers.extract_if(.., |answer| has_departed(answer));
        departed.map(|answer| answer.node.host).collect()
    }

    pub(crate) async fn summaries(&self, nodes: Vec<Node>, pace: Pace) -> Vec<Answer<NodeSummary>> {
        survey(nodes, pace, async |host| self.daemons.summary(host).await).await
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn nodes_that_hang_do_not_keep_the_others_from_being_asked() {
        let nodes = (0..9)
            .map(|number| Node {
                host: number.to_string(),
                ..Node::default()
            })
            .collect();
        let asked = Cell::new(0);
        let ask = async |host: &str| {
            asked.set(asked.get() + 1);
            if host < "6" {
                std::future::pending().await
            } else {
                Ok(asked.get())
            }
        };
        let answers = survey(
            nodes,
            Pace {
                at_once: 3,
                timeout: Duration::from_millis(30),
            },
            ask,
        )
        .await;
        let replies: Vec<_> = answers.iter().map(|answer| answer.daemon).collect();
        assert_eq!(
            replies,
            [None, None, None, None, None, None, Some(7), Some(8), Some(9)]
        );
    }

    #[tokio::test]
    async fn an_early_node_that_missed_its_share_of_the_time_is_asked_again() {
        let nodes = (0..20)
            .map(|number| Node {
                host: number.to_string(),
                ..Node::default()
            })
            .collect();
        let is_first = Cell::new(true);
        let ask = async |_: &str| {
            if is_first.take() {
                std::future::pending().await
            } else {
                Ok(())
            }
        };
        let answers = survey(
            nodes,
            Pace {
                at_once: 1,
                timeout: Duration::from_secs(4),
            },
            ask,
        )
        .await;
        assert_eq!(answered(&answers).count(), 20);
    }
}
