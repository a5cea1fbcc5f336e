//! All that replication knows of YARN: where each application's master is. It reports back what peers say.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;
use yarn_sysfs_client::{ApplicationId, AttemptId, ContainerId};
use yarn_sysfs_net::HttpError;

use crate::services::QUIET_AFTER;
use crate::state::YarnState;
use crate::tracker::{App, Master, Tracker};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Location {
    pub master: Option<Master>,
    /// The id of this node's NodeManager. Empty while the role is unknown.
    pub own_node: String,
    pub role: Role,
    /// Whether the master is running on this node for certain.
    pub is_hosted: bool,
    pub is_service: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    /// The master's node or this node's id is not known yet.
    #[default]
    Unknown,
    /// The latest master is on this node, running or not.
    Leader,
    Follower,
}

impl Location {
    fn new(tracker: &Tracker, app: &App) -> Self {
        let master = app.record.master.clone();
        let role = match (&master, &tracker.node_id) {
            (Some(master), Some(own)) if master.node == *own => Role::Leader,
            (Some(_), Some(_)) => Role::Follower,
            _ => Role::Unknown,
        };
        Self {
            master,
            own_node: tracker.node_id.clone().unwrap_or_default(),
            role,
            is_hosted: tracker.hosted(app).is_some(),
            is_service: app.record.service.is_some(),
        }
    }

    /// 0 while it is unknown.
    pub fn attempt(&self) -> u32 {
        self.master
            .as_ref()
            .map_or(0, |master| master.container.attempt.attempt)
    }

    /// The node to follow, if the master is on another.
    pub fn leader(&self) -> Option<&str> {
        self.master
            .as_ref()
            .filter(|_| self.role == Role::Follower)
            .map(|master| master.node.as_str())
    }
}

pub struct MasterFeed(pub Arc<YarnState>);

/// Tells when any location may have changed.
pub struct Changes(watch::Receiver<Tracker>);

impl Changes {
    pub async fn next(&mut self) {
        self.0.changed().await.expect("the feed holds the sender");
    }
}

impl MasterFeed {
    pub fn subscribe(&self) -> Changes {
        Changes(self.0.tracker.subscribe())
    }

    /// It leaves out a view that an ordinary user has added, until YARN has said whose it is.
    pub fn locations(&self) -> BTreeMap<ApplicationId, Location> {
        let tracker = self.0.tracker.borrow();
        let verified = tracker.apps.iter().filter(|(_, app)| !app.is_unverified);
        verified
            .map(|(id, app)| (*id, Location::new(&tracker, app)))
            .collect()
    }

    pub fn location(&self, id: ApplicationId) -> Option<Location> {
        let tracker = self.0.tracker.borrow();
        tracker
            .apps
            .get(&id)
            .filter(|app| !app.is_unverified)
            .map(|app| Location::new(&tracker, app))
    }

    /// The first release kept a document's stamp in YARN's record of the application.
    pub fn first_release_stamp(&self, id: ApplicationId) -> Option<Value> {
        self.0.read(id, |app| app.record.extra.get("document").cloned())?
    }

    /// How long the master's node can take to learn a document that its service pushed elsewhere,
    /// given the age of the one that it has. It fetches less often once that is old.
    pub fn service_lag(&self, age: Duration) -> Duration {
        let config = &self.0.config;
        // Half the time leaves room for a difference between the two nodes' clocks.
        let may_be_resting = age > config.service_interval * QUIET_AFTER / 2;
        config.service_interval * 2
            + if may_be_resting {
                config.quiet_service_interval()
            } else {
                Duration::ZERO
            }
    }

    pub fn report_master(&self, master: Master) {
        self.0.update(master.container.application(), |app| {
            app.learn_master(master, Instant::now())
        });
    }

    /// While a peer confirms that it runs the master, the ResourceManager is seldom asked.
    pub fn set_confirmed(&self, id: ApplicationId, confirmed: bool) {
        self.0.update(id, |app| {
            std::mem::replace(&mut app.confirmed, confirmed) != confirmed
        });
    }

    /// Asks the ResourceManager for the attempt's containers, each with its node.
    pub async fn containers_of(
        &self,
        attempt: AttemptId,
    ) -> Result<Vec<(Option<ContainerId>, String)>, HttpError> {
        let user = self
            .0
            .read(attempt.application, |app| app.record.user.clone())
            .flatten();
        self.0
            .resource_manager
            .containers_of(attempt, user.as_deref())
            .await
    }

    pub fn poll_interval(&self) -> Duration {
        self.0.config.poll_interval
    }
}
