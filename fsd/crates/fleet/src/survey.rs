//! Asks many nodes at once, and ends by a deadline whatever they do.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::time::{Instant, timeout_at};
use yarn_sysfs_client::wire::summary::NodeSummary;

use crate::daemons::AskError;
use crate::nodes::{Fleet, Node};

#[derive(Clone, Copy)]
pub struct Limits {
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
}

/// The answers are in the order of `nodes`.
pub(crate) async fn survey<T>(
    nodes: Vec<Node>,
    limits: Limits,
    ask: impl AsyncFn(&str) -> Result<T, AskError>,
) -> Vec<Answer<T>> {
    let (began, ask) = (Instant::now(), &ask);
    let waves = nodes.len().div_ceil(limits.at_once) as u32;
    let answers = stream::iter(nodes.into_iter().enumerate()).map(|(position, node)| async move {
        // Earlier nodes get an earlier deadline, so that those which hang leave time for all the others.
        let wave = (position / limits.at_once) as u32 + 1;
        let reply = match timeout_at(began + limits.timeout / waves * wave, ask(&node.host)).await {
            Ok(reply) => reply.map_err(|error| error.to_string()),
            Err(_) => Err("no answer by the deadline".into()),
        };
        let error = reply.as_ref().err().cloned();
        (position, Answer { node, daemon: reply.ok(), error })
    });
    let mut answers: Vec<_> = answers.buffer_unordered(limits.at_once).collect().await;
    answers.sort_by_key(|(position, _)| *position);
    answers.into_iter().map(|(_, answer)| answer).collect()
}

impl Fleet {
    pub(crate) async fn summaries(&self, nodes: Vec<Node>, limits: Limits) -> Vec<Answer<NodeSummary>> {
        survey(nodes, limits, async |host| self.daemons.summary(host).await).await
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn nodes_that_hang_do_not_keep_the_others_from_being_asked() {
        let nodes = (0..9).map(|number| Node { host: number.to_string(), ..Node::default() }).collect();
        let asked = Cell::new(0);
        let ask = async |host: &str| {
            asked.set(asked.get() + 1);
            if host < "6" { std::future::pending().await } else { Ok(asked.get()) }
        };
        let answers = survey(nodes, Limits { at_once: 3, timeout: Duration::from_millis(30) }, ask).await;
        let replies: Vec<_> = answers.iter().map(|answer| answer.daemon).collect();
        assert_eq!(replies, [None, None, None, None, None, None, Some(7), Some(8), Some(9)]);
    }
}
