//! What replication knows of one application. It does no I/O.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::Instant;
use yarn_sysfs_client::Address;
use yarn_sysfs_node::{Registry, Version};
use yarn_sysfs_yarn::feed::{Location, Role};

use super::protocol::{self, AppNews, Delta, Report, Stamp, Table};
use super::sharing;

const LONGEST_SEAL_DELAY: Duration = Duration::from_secs(3);

/// What the daemon on the master's node has sent, and this node has yet to apply.
#[derive(Debug)]
pub(super) struct Delivery {
    pub from: String,
    pub addresses: Vec<Address>,
    pub document: Option<Stamp>,
    /// That leads to `document`.
    pub delta: Option<Delta>,
    /// With the attempt that it is of.
    pub table: Option<(Arc<Table>, u32)>,
}

/// An application's state as followers get it. It is hashed once, however many they are.
#[derive(Debug)]
pub(super) struct SealedNews {
    pub news: AppNews,
    /// The JSON that the cursor names.
    pub content: Bytes,
}

impl SealedNews {
    pub fn new(news: AppNews) -> Self {
        let content = serde_json::to_vec(&news).expect("news is plain data");
        Self {
            news: AppNews {
                cursor: protocol::cursor(&content),
                ..news
            },
            content: content.into(),
        }
    }
}

/// The news of an application that this node does not have.
impl Default for SealedNews {
    fn default() -> Self {
        Self::new(AppNews::default())
    }
}

#[derive(Debug, Default)]
pub(super) struct Replica {
    pub location: Location,
    registry: Arc<Registry>,
    /// Of a leader: whether it has heard from its followers, or had none before.
    pub is_table_complete: bool,
    /// Of a follower: what the leader has of this node. `None` until a leader that takes reports has answered.
    at_leader: Option<Report>,
    /// Of a follower: the leader is new, and has yet to hear what this node knows of the others.
    must_report_others: bool,
    /// Of the view's document.
    pub version: Option<Version>,
    /// When that last changed, if it has since the agent started.
    changed_at: Option<Instant>,
    /// The last document that was published here as the master's node, or copied from that node.
    pub stamp: Option<Stamp>,
    /// The version that `stamp` is known to describe.
    stamped_version: Option<Version>,
    /// Of a copy that an earlier agent may have published, and not lived to stamp.
    pub interrupted_copy: Option<Stamp>,
    /// The leader's name for the last state that it sent.
    pub cursor: Option<String>,
    /// Only the latest is kept, so a burst costs one copy.
    pub delivery: Option<Arc<Delivery>>,
    pub delivery_error: Option<String>,
    /// The last attempt of which this node has told the others.
    pub announced: u32,
    /// When the registry last changed, if it has since the news was sealed.
    pub unsealed_change: Option<Instant>,
    /// Wakes this application's followers, and no others.
    news: watch::Sender<Arc<SealedNews>>,
}

impl Replica {
    /// Returns whether it has changed.
    pub fn set_location(&mut self, location: Location) -> bool {
        if location == self.location {
            return false;
        }
        if location.master != self.location.master {
            self.cursor = None;
            self.at_leader = None;
            self.is_table_complete = location.attempt() <= 1;
        }
        self.location = location;
        self.seal();
        true
    }

    /// Returns whether anything has changed. `now` is `None` for what the agent found at its start.
    pub fn set_view(
        &mut self,
        registry: Arc<Registry>,
        version: Option<Version>,
        now: Option<Instant>,
    ) -> bool {
        let has_new_registry = !Arc::ptr_eq(&registry, &self.registry) && registry != self.registry;
        self.registry = registry;
        if has_new_registry {
            self.unsealed_change = Some(Instant::now());
        }
        let has_changed = std::mem::replace(&mut self.version, version) != version;
        if has_changed {
            self.changed_at = now;
        }
        has_changed || has_new_registry
    }

    /// `version` is `None` for a stored stamp, which a crash may have left behind the view.
    pub fn set_stamp(&mut self, stamp: Stamp, version: Option<Version>) {
        self.stamped_version = version;
        if self.stamp.as_ref() != Some(&stamp) {
            self.stamp = Some(stamp);
            self.seal();
        }
    }

    pub fn needs_stamp(&self) -> bool {
        self.location.role == Role::Leader && self.version.is_some() && self.version != self.stamped_version
    }

    /// The stamp for a document of the leader's own.
    pub fn next_stamp(&self, digest: String, now_ms: u64) -> Stamp {
        let is_this_copy = |copy: &&Stamp| copy.digest == digest && Some(*copy) > self.stamp.as_ref();
        if let Some(copy) = self.interrupted_copy.as_ref().filter(is_this_copy) {
            return copy.clone();
        }
        match &self.stamp {
            Some(last) if last.digest == digest => last.clone(),
            // The clock keeps serials rising even if a crash lost the last one.
            last => {
                let serial = now_ms.max(last.as_ref().map_or(0, |last| last.serial.saturating_add(1)));
                Stamp {
                    attempt: self.location.attempt(),
                    serial,
                    digest,
                }
            }
        }
    }

    /// Nobody has a first attempt's containers before its master runs, so nobody needs telling of that.
    pub fn needs_announcement(&self) -> bool {
        self.location.is_hosted && self.location.attempt() > self.announced.max(1)
    }

    pub fn has_reached(&self, stamp: &Stamp) -> bool {
        self.version.is_some() && self.stamp.as_ref() >= Some(stamp)
    }

    /// Of the document that this node will have once its delivery is made.
    pub fn expected_digest(&self) -> Option<String> {
        let awaited = self
            .delivery
            .as_ref()
            .and_then(|delivery| delivery.document.as_ref());
        awaited.max(self.held_stamp()).map(|stamp| stamp.digest.clone())
    }

    /// Of the document that the view most likely has. A stop may have come before the last copy's stamp was stored.
    pub fn held_stamp(&self) -> Option<&Stamp> {
        self.version
            .and(self.stamp.as_ref().max(self.interrupted_copy.as_ref()))
    }

    /// Whether a service's master has pushed to this node within `lag`, so that the daemon on the
    /// master's node, which may have to ask the ResourceManager, could still have an older document.
    pub fn may_be_ahead(&self, lag: Duration) -> bool {
        let is_pushed = self.location.is_service && self.version != self.stamped_version;
        is_pushed && self.changed_at.is_some_and(|at| at.elapsed() < lag)
    }

    pub fn is_settling(&self) -> bool {
        self.location.role == Role::Leader && !self.is_table_complete
    }

    pub fn complete_table(&mut self) {
        self.is_table_complete = true;
        self.seal();
    }

    pub fn leads_others(&self) -> bool {
        self.location.role == Role::Leader && self.registry.registrations.iter().any(|each| !each.is_local())
    }

    pub fn report(&self) -> Report {
        let own_node = &self.location.own_node;
        let mut report = sharing::report(&self.registry, own_node, self.location.attempt());
        if self.must_report_others {
            let others = self.registry.registrations.iter().filter(|each| !each.is_local());
            report.of_other_nodes = others.map(|each| sharing::share(each, own_node)).collect();
        }
        report
    }

    pub fn needs_report(&self) -> bool {
        self.at_leader.as_ref().is_some_and(|known| {
            let report = self.report();
            report.registrations != known.registrations
                || !report.of_other_nodes.is_empty()
                || report
                    .addresses
                    .iter()
                    .any(|address| !known.addresses.contains(address))
        })
    }

    /// Learns from the leader's news what it has of this node.
    pub fn note_table(&mut self, table: Option<&Table>) {
        let sent = self.at_leader.take();
        self.must_report_others |= sent.is_none() && table.is_some_and(|table| !table.is_complete);
        self.at_leader = table.map(|table| {
            let own = table
                .registrations
                .iter()
                .filter(|shared| shared.node == self.location.own_node);
            Report {
                registrations: own.cloned().collect(),
                ..sent.unwrap_or_default()
            }
        });
    }

    pub fn note_reported(&mut self, leader: &str, report: Report) {
        if self.location.leader() == Some(leader) {
            self.must_report_others &=
                report.of_other_nodes.is_empty() && !self.report().of_other_nodes.is_empty();
            self.at_leader = Some(report);
        }
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<SealedNews>> {
        self.news.subscribe()
    }

    /// `(quiet, longest)`: changes of the registry are sent once none has come for `quiet`, or after `longest`.
    ///
    /// Both grow with what a change costs, so that members that flap or join in a crowd cause bounded work.
    pub fn seal_delays(&self) -> (Duration, Duration) {
        let milliseconds = |count: usize| Duration::from_millis(count as u64);
        let quiet = milliseconds(20 + self.news.receiver_count()).min(LONGEST_SEAL_DELAY);
        (
            quiet,
            (quiet * 4 + milliseconds(2 * self.registry.registrations.len())).min(LONGEST_SEAL_DELAY),
        )
    }

    /// Makes the present state the one that followers get.
    pub fn seal(&mut self) {
        self.unsealed_change = None;
        let sealed = SealedNews::new(AppNews {
            cursor: String::new(),
            master: self.location.master.clone().map(Into::into),
            hosted: self.location.is_hosted,
            addresses: self
                .registry
                .addresses
                .iter()
                .map(|stored| stored.address.clone())
                .collect(),
            document: self.stamp.clone(),
            table: (self.location.role == Role::Leader)
                .then(|| sharing::table(&self.registry, &self.location.own_node, self.is_table_complete)),
        });
        self.news.send_if_modified(|current| {
            let has_changed = current.news.cursor != sealed.news.cursor;
            *current = Arc::new(sealed);
            has_changed
        });
    }
}

#[cfg(test)]
mod tests {
    use yarn_sysfs_yarn::tracker::Master;

    use super::*;

    const LAG: Duration = Duration::from_secs(60);

    fn replica(role: Role, attempt: u32) -> Replica {
        let mut replica = Replica::default();
        replica.set_location(location(role, attempt));
        replica
    }

    fn location(role: Role, attempt: u32) -> Location {
        let container = format!("container_1_0001_{attempt:02}_000001").parse().unwrap();
        let master = Some(Master {
            container,
            node: "a:1".into(),
        });
        Location {
            master,
            own_node: "a:1".into(),
            role,
            is_hosted: role == Role::Leader,
            is_service: true,
        }
    }

    fn publish(replica: &mut Replica, version: u64) -> Option<Version> {
        replica.set_view(Arc::default(), Some(Version(version)), Some(Instant::now()));
        replica.version
    }

    #[test]
    fn a_publish_during_stamping_is_stamped_too() {
        let mut leader = replica(Role::Leader, 1);
        let read = publish(&mut leader, 1);
        let latest = publish(&mut leader, 2);
        leader.set_stamp(leader.next_stamp("one".into(), 500), read);
        assert!(leader.needs_stamp());

        let first = leader.stamp.clone().unwrap();
        leader.set_stamp(leader.next_stamp("two".into(), 400), latest);
        assert!(
            !leader.needs_stamp() && leader.stamp > Some(first),
            "though the clock went back"
        );
    }

    #[test]
    fn a_new_leader_does_not_pass_its_copy_off_as_new() {
        let mut node = replica(Role::Follower, 1);
        let copied = Stamp {
            attempt: 1,
            serial: 7,
            digest: "old".into(),
        };
        let version = publish(&mut node, 1);
        node.set_stamp(copied.clone(), version);
        node.set_location(location(Role::Leader, 2));
        assert_eq!(node.next_stamp("old".into(), 900), copied);
        assert_eq!(node.next_stamp("new".into(), 900).attempt, 2);
    }

    #[test]
    fn nor_a_copy_whose_stamp_a_crash_lost() {
        let mut node = replica(Role::Leader, 2);
        let copied = Stamp {
            attempt: 1,
            serial: 7,
            digest: "old".into(),
        };
        node.interrupted_copy = Some(copied.clone());
        assert_eq!(node.next_stamp("old".into(), 900), copied);
        node.set_stamp(node.next_stamp("new".into(), 900), None);
        assert_eq!(
            node.next_stamp("old".into(), 901).attempt,
            2,
            "it has been published again"
        );
    }

    #[test]
    fn only_a_push_puts_a_follower_ahead() {
        let mut follower = replica(Role::Follower, 1);
        let version = publish(&mut follower, 1);
        follower.set_stamp(
            Stamp {
                attempt: 1,
                serial: 1,
                digest: "copy".into(),
            },
            version,
        );
        assert!(!follower.may_be_ahead(LAG));
        publish(&mut follower, 2);
        assert!(follower.may_be_ahead(LAG) && !follower.may_be_ahead(Duration::ZERO));
    }

    #[test]
    fn followers_wake_only_for_what_they_are_sent() {
        let mut leader = replica(Role::Leader, 1);
        let followers = leader.subscribe();
        publish(&mut leader, 1);
        leader.set_location(Location {
            is_service: false,
            ..leader.location.clone()
        });
        assert!(!followers.has_changed().unwrap());
        leader.set_stamp(leader.next_stamp("one".into(), 1), leader.version);
        assert!(followers.has_changed().unwrap());
    }
}
