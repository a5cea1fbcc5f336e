//! Asks YARN what a handover or a leader has to know: the application's nodes, and which are lost.
//!
//! While all is well it asks nothing. A failed request changes nothing, and is made again.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::Instant;
use yarn_sysfs_client::AttemptId;
use yarn_sysfs_node::table::NodeName;
use yarn_sysfs_yarn::Feed;

use crate::replica::Census;

/// How long the rest of the cluster has to say that it has a table.
const OTHERS_TIMEOUT: Duration = Duration::from_secs(3);
/// In poll intervals: the pause between requests doubles from the first to the second.
const PAUSES: (u32, u32) = (1, 8);

type Nodes = BTreeSet<NodeName>;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Question {
    pub nodes: bool,
    pub others: bool,
    /// Those that may be lost.
    pub silent: Nodes,
}

/// `None` for what was not asked, or not answered.
#[derive(Default)]
pub(super) struct Findings {
    nodes: Option<Nodes>,
    others: Option<Nodes>,
    lost: Option<Nodes>,
}

pub(super) struct Inquiry {
    feed: Feed,
    pub census: Census,
    /// The nodes whose NodeManagers no longer have the application.
    pub have_left: Nodes,
    has_asked_for_others: bool,
    others_since: Option<Instant>,
    request: Option<JoinHandle<Findings>>,
    /// When the last request began, and how many poll intervals must follow it.
    last: Option<(Instant, u32)>,
}

impl Inquiry {
    pub fn new(feed: Feed) -> Self {
        Self {
            feed,
            census: Census::default(),
            have_left: Nodes::new(),
            has_asked_for_others: false,
            others_since: None,
            request: None,
            last: None,
        }
    }

    /// A node that talks to the leader is not lost, whatever was said of it before.
    pub fn hear(&mut self, node: &NodeName) {
        self.census.lost.remove(node);
        self.have_left.remove(node);
    }

    /// Starts a request if one is due. Returns when to call it again.
    pub fn pursue(&mut self, attempt: AttemptId, question: Question) -> Option<Instant> {
        let now = Instant::now();
        let others_until = self
            .others_since
            .map(|since| since + OTHERS_TIMEOUT)
            .filter(|until| now < *until);
        // Unless one of its nodes is lost, nothing suggests that the application ever had a table.
        if self.others_since.is_some() && others_until.is_none() && self.census.lost.is_empty() {
            self.census.others = Some(Nodes::new());
        }
        if question == Question::default() {
            self.last = None;
            return None;
        }
        if self.request.is_some() {
            return others_until;
        }
        let wants_others = question.others && self.census.others.is_none();
        let is_new = wants_others && !std::mem::replace(&mut self.has_asked_for_others, true);
        let last = self.last.filter(|_| !is_new);
        let due = last.map_or(now, |(at, polls)| at + self.feed.poll_interval() * polls);
        if now < due {
            return Some(others_until.map_or(due, |until| until.min(due)));
        }
        self.last = Some((
            now,
            self.last.map_or(PAUSES.0, |(_, polls)| (polls * 2).min(PAUSES.1)),
        ));
        let (feed, have_left) = (self.feed.clone(), self.have_left.clone());
        self.request = Some(tokio::spawn(async move {
            // The ResourceManager's entry in `status` has any error.
            let mut findings = Findings::default();
            if question.nodes && !wants_others {
                findings.nodes = feed.nodes_of(attempt).await.ok();
            }
            if wants_others {
                findings.others = feed.live_nodes().await.ok();
            }
            if !question.silent.is_empty() {
                findings.lost = feed.lost_among(attempt, question.silent, &have_left).await.ok();
            }
            findings
        }));
        others_until
    }

    /// Waits for the request in progress, and notes its answers. It may be cancelled.
    pub async fn answered(&mut self) {
        let Some(request) = &mut self.request else {
            return std::future::pending().await;
        };
        let Findings { nodes, others, lost } = request.await.unwrap_or_default();
        self.request = None;
        self.census.nodes = nodes.or(self.census.nodes.take());
        self.census.lost.extend(lost.into_iter().flatten());
        if others.is_some() {
            (self.census.others, self.others_since) = (others, Some(Instant::now()));
        }
    }
}

impl Drop for Inquiry {
    fn drop(&mut self) {
        self.request.iter().for_each(JoinHandle::abort);
    }
}
