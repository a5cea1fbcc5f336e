//! What this node knows of each YARN application that has a view here. It does no I/O.
//!
//! The NodeManager and the ResourceManager add to it, in any order. Knowledge
//! of the ApplicationMaster only moves to a later attempt, so a slow source cannot undo a fast one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use yarn_sysfs_client::{ApplicationId, ContainerId};
use yarn_sysfs_hadoop::replies::{AppReport, LocalApp};
use yarn_sysfs_store::Extra;

/// Where an attempt's ApplicationMaster runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Master {
    pub container: ContainerId,
    /// The NodeManager's id, `HOST:PORT`.
    pub node: String,
}

/// What is stored, so that following resumes after a restart even while the ResourceManager is down.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    /// Whether the NodeManager has ever listed it. Only then does its absence mean that it ended.
    pub listed: bool,
    pub user: Option<String>,
    /// Its name, if it is a YARN service.
    pub service: Option<String>,
    pub master: Option<Master>,
    /// Whether `master` has registered with the ResourceManager.
    pub registered: bool,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Default)]
pub(crate) struct App {
    pub record: Record,
    /// Its containers on this node.
    pub containers: Vec<ContainerId>,
    /// Those that may have been here before this agent started. `None` until the NodeManager has listed it.
    pub earlier_containers: Option<Vec<ContainerId>>,
    /// Whether the ResourceManager has told this agent about it, or said that it knows of none.
    pub is_answered: bool,
    pub is_unmanaged: bool,
    pub has_ended: bool,
    /// When the ResourceManager was last asked. `None` asks at once.
    pub asked: Option<Instant>,
    pub master_since: Option<Instant>,
    /// The ResourceManager will have no more news: it ended, is unknown there, or is unmanaged.
    pub dormant: bool,
    /// The daemon on the master's node answers, and says that the master runs there.
    pub confirmed: bool,
    /// An ordinary user added it, and YARN has not said whose it is. It is polled least often.
    pub is_unverified: bool,
}

impl App {
    /// 0 while it is unknown.
    pub(crate) fn attempt(&self) -> u32 {
        self.record
            .master
            .as_ref()
            .map_or(0, |master| master.container.attempt.attempt)
    }

    pub(crate) fn newest_local_attempt(&self) -> u32 {
        self.containers
            .iter()
            .map(|container| container.attempt.attempt)
            .max()
            .unwrap_or(0)
    }

    /// Returns whether this was news.
    pub(crate) fn learn_master(&mut self, master: Master, now: Instant) -> bool {
        let news = master.container.attempt.attempt > self.attempt();
        if news {
            self.record.master = Some(master);
            self.record.registered = false;
            self.master_since = Some(now);
            self.confirmed = false;
        }
        news
    }

    /// Takes the NodeManager's word, and returns whether anything changed.
    pub(super) fn learn_local(&mut self, local: &LocalApp, has_just_come: bool) -> bool {
        self.earlier_containers.get_or_insert_with(|| {
            if has_just_come {
                Vec::new()
            } else {
                local.containers.clone()
            }
        });
        let changed = !self.record.listed || self.is_unverified || self.containers != local.containers;
        let newest_before = self.newest_local_attempt();
        self.containers.clone_from(&local.containers);
        self.record.listed = true;
        self.is_unverified = false;
        self.record.user = Some(local.user.clone());
        // A container of an unheard-of attempt may be its ApplicationMaster.
        if self.newest_local_attempt() > newest_before.max(self.attempt()) {
            self.asked = None;
            self.dormant = false;
        }
        changed
    }

    /// Takes the ResourceManager's word, and returns whether anything changed.
    pub(super) fn learn_report(&mut self, report: &AppReport, now: Instant) -> bool {
        let before = (self.record.clone(), self.is_answered, self.has_ended);
        self.is_answered = true;
        self.is_unmanaged = report.unmanaged_application == Some(true);
        self.has_ended = report.has_ended();
        self.asked.get_or_insert(now);
        self.dormant =
            report.has_ended() || (report.is_running() && report.unmanaged_application == Some(true));
        self.record.user = self.record.user.take().or_else(|| report.user.clone());
        self.record.service = report.service_name().map(Into::into);
        let node = report.master_node_id.clone().filter(|node| !node.is_empty());
        if let (Some(container), Some(node)) = (report.master_container(), node) {
            self.learn_master(Master { container, node }, now);
            self.record.registered |= report.is_running() && container.attempt.attempt == self.attempt();
        }
        (&self.record, self.is_answered, self.has_ended) != (&before.0, before.1, before.2)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Tracker {
    /// This node's NodeManager's id, once it has answered.
    pub node_id: Option<String>,
    pub hadoop_version: Option<String>,
    pub node_manager_started_at: Option<u64>,
    /// Whether the NodeManager's last answer was a good one.
    pub node_manager_ok: bool,
    /// The applications in the NodeManager's last good list.
    pub last_listed: Option<BTreeSet<ApplicationId>>,
    pub apps: BTreeMap<ApplicationId, App>,
}

impl Tracker {
    /// The application's master, if it is running on this node for certain.
    pub(crate) fn hosted<'a>(&self, app: &'a App) -> Option<&'a Master> {
        let running = |master: &&Master| self.node_manager_ok && app.containers.contains(&master.container);
        app.record.master.as_ref().filter(running)
    }
}
