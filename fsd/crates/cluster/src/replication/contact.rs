//! Whether this node is in touch with those that it depends on, and so whether its view can be trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_node::table::NodeName;

use crate::peers::Links;
use crate::replica::Standing;

/// A follower speaks to its leader at least this often.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(3);
/// Long enough for two heartbeats to be missed, and for an upgrade of either daemon.
const SILENT_AFTER: Duration = Duration::from_secs(8);

pub(super) struct Contact {
    /// When this node took its present role.
    since: Instant,
    heard: BTreeMap<NodeName, Instant>,
    /// When it last knew that its copy was the latest, or else when this task started.
    current_at: Instant,
    /// In milliseconds since the epoch. It outlasts a restart, and only contact ends it.
    pub stale_since: Option<u64>,
}

/// What `status` shows of one application.
#[derive(Clone, Default)]
pub(super) struct Report {
    pub standing: Option<Standing>,
    /// The nodes that this one depends on and has not heard from lately.
    pub silent: BTreeMap<NodeName, Option<Duration>>,
    pub stale_since: Option<u64>,
    pub document_error: Option<String>,
}

impl Contact {
    pub fn new(stale_since: Option<u64>) -> Self {
        let now = Instant::now();
        Self {
            since: now,
            heard: BTreeMap::new(),
            current_at: now,
            stale_since,
        }
    }

    pub fn change_role(&mut self) {
        self.since = Instant::now();
    }

    pub fn hear(&mut self, node: &NodeName) {
        self.heard.insert(node.clone(), Instant::now());
    }

    /// This node's copy is known to be the latest.
    pub fn confirm(&mut self) {
        (self.current_at, self.stale_since) = (Instant::now(), None);
    }

    pub fn has_heard_lately(&self, node: &NodeName) -> bool {
        self.heard.get(node).is_some_and(|at| at.elapsed() < SILENT_AFTER)
    }

    pub fn is_recent(&self) -> bool {
        self.stale_since.is_none() && self.current_at.elapsed() < SILENT_AFTER
    }

    /// Call it at least once in a heartbeat.
    pub fn update(&mut self) {
        let unsure_for = self.current_at.elapsed();
        if unsure_for >= SILENT_AFTER {
            self.stale_since
                .get_or_insert(now_ms().saturating_sub(unsure_for.as_millis() as u64));
        }
    }

    pub fn silent(&self, standing: &Standing) -> BTreeMap<NodeName, Option<Duration>> {
        let silence = |node: &NodeName| {
            let heard = self.heard.get(node).copied();
            let is_silent = heard.unwrap_or(self.since).max(self.since).elapsed() >= SILENT_AFTER;
            is_silent.then(|| (node.clone(), heard.map(|at| at.elapsed())))
        };
        depends_on(standing).iter().filter_map(silence).collect()
    }
}

pub(super) fn depends_on(standing: &Standing) -> BTreeSet<NodeName> {
    match standing {
        Standing::Follows(leader) => leader.iter().cloned().collect(),
        Standing::TakesOver { waits_for, .. } => waits_for.clone(),
        Standing::Leads(followers) => followers.iter().map(|(node, _)| node.clone()).collect(),
    }
}

/// One line that says what this node waits for, and names the nodes.
pub(super) fn explain(standing: &Standing, links: &Links) -> String {
    const MOST_NAMED: usize = 5;
    let nodes = depends_on(standing);
    let describe = |node: &NodeName| match links.condition(node) {
        (_, Some(error)) => format!("{node} ({error})"),
        (_, None) => node.to_string(),
    };
    let mut named: Vec<_> = nodes.iter().take(MOST_NAMED).map(describe).collect();
    if nodes.len() > MOST_NAMED {
        named.push(format!("{} more", nodes.len() - MOST_NAMED));
    }
    let named = named.join(", ");
    match standing {
        Standing::Follows(None) => "YARN has not said on which node the master runs".into(),
        Standing::Follows(Some(_)) => {
            format!("waiting for the leader, the daemon on the master's node {named}")
        }
        Standing::TakesOver { .. } if nodes.is_empty() => {
            "the handover waits for the ResourceManager to list the application's nodes".into()
        }
        Standing::TakesOver { .. } => {
            format!("the handover waits until YARN has lost, or it has heard from: {named}")
        }
        Standing::Leads(_) if nodes.is_empty() => "waiting for this node's disk or view".into(),
        Standing::Leads(_) => format!("waiting for a second node to store it, one of: {named}"),
    }
}
