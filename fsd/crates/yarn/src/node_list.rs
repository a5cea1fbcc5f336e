//! Which nodes YARN has lost. Only its positive word counts: after a failover, its list lacks healthy nodes for a while.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

/// In each of these states, the ResourceManager has given the node's containers up.
const LOST_STATES: [&str; 4] = ["LOST", "DECOMMISSIONED", "SHUTDOWN", "REBOOTED"];
/// An absence that nobody has looked at for this long is counted from the start again.
const LONGEST_GAP: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct NodeList {
    pub fetched_at: Option<Instant>,
    /// By host. A NodeManager that came back on another port is listed twice.
    is_live: BTreeMap<String, bool>,
    /// When each was first and last seen to be missing.
    absences: BTreeMap<String, (Instant, Instant)>,
}

impl NodeList {
    /// `nodes` gives each host with its state.
    pub fn replace<'a>(&mut self, nodes: impl Iterator<Item = (&'a str, &'a str)>, now: Instant) {
        self.fetched_at = Some(now);
        self.is_live.clear();
        for (host, state) in nodes {
            *self.is_live.entry(host.into()).or_default() |= !LOST_STATES.contains(&state);
        }
        self.absences
            .retain(|host, (_, last)| !self.is_live.contains_key(host) && now < *last + LONGEST_GAP);
    }

    pub fn live(&self) -> impl Iterator<Item = &str> {
        self.is_live
            .iter()
            .filter(|(_, is_live)| **is_live)
            .map(|(host, _)| host.as_str())
    }

    /// A new ResourceManager never lists a node that died before it took over. So a node also counts as lost
    /// once it has been missing from the list for `expiry`, which is YARN's own timeout.
    pub fn is_lost(&mut self, host: &str, expiry: Duration) -> bool {
        let Some(now) = self.fetched_at else {
            return false;
        };
        if let Some(is_live) = self.is_live.get(host) {
            return !is_live;
        }
        let (first, last) = self.absences.entry(host.into()).or_insert((now, now));
        *last = now;
        now >= *first + expiry
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_lost_by_its_state_or_by_a_long_absence() {
        let (mut list, start, expiry) = (NodeList::default(), Instant::now(), Duration::from_secs(600));
        let nodes = [
            ("back", "LOST"),
            ("back", "RUNNING"),
            ("gone", "LOST"),
            ("sick", "UNHEALTHY"),
        ];
        for minute in 0..=10 {
            list.replace(nodes.into_iter(), start + Duration::from_secs(60 * minute));
            let lost = ["back", "gone", "sick", "absent"].map(|host| list.is_lost(host, expiry));
            assert_eq!(lost, [false, true, false, minute == 10]);
        }
        list.replace(nodes.into_iter(), start + Duration::from_secs(3600));
        assert!(!list.is_lost("absent", expiry));
    }
}
