//! All that replication knows of YARN: where each application's master and containers are, and which nodes are lost.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard, watch};
use tokio::time::Instant;
use yarn_sysfs_client::{ApplicationId, AttemptId};
use yarn_sysfs_net::HttpError;
use yarn_sysfs_node::table::NodeName;

use crate::node_list::NodeList;
use crate::state::YarnState;
use crate::tracker::{App, Tracker};

const NODE_EXPIRY_KEY: &str = "yarn.nm.liveness-monitor.expiry-interval-ms";
const USUAL_NODE_EXPIRY: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Location {
    /// The latest attempt that is known, and its master's node.
    pub master: Option<(u32, NodeName)>,
    pub own_node: Option<NodeName>,
    /// Whether the master is running on this node for certain.
    pub is_hosted: bool,
    /// Whether the master's container is here, and came while this agent ran.
    pub saw_master_come: bool,
    pub has_registered: bool,
    /// Whether the NodeManager has ever listed the application.
    pub is_listed: bool,
    /// Whether the ResourceManager has told of it, or said that it knows of none.
    pub is_answered: bool,
    pub is_unknown_to_yarn: bool,
    pub is_unmanaged: bool,
    pub is_service: bool,
    pub has_ended: bool,
}

impl Location {
    fn new(tracker: &Tracker, app: &App) -> Self {
        let hosted = tracker.hosted(app);
        let earlier = app.earlier_containers.as_ref();
        Self {
            master: app
                .record
                .master
                .as_ref()
                .map(|master| (app.attempt(), host_of(&master.node).into())),
            own_node: tracker.node_id.as_deref().map(|id| host_of(id).into()),
            is_hosted: hosted.is_some(),
            saw_master_come: hosted
                .zip(earlier)
                .is_some_and(|(master, it)| !it.contains(&master.container)),
            has_registered: app.record.registered,
            is_listed: app.record.listed,
            is_answered: app.is_answered,
            is_unknown_to_yarn: app.dormant && app.record.user.is_none(),
            is_unmanaged: app.is_unmanaged,
            is_service: app.record.service.is_some(),
            has_ended: app.has_ended,
        }
    }
}

/// A NodeManager's port can change when it restarts, so a node goes by the host of its id.
pub fn host_of(node_id: &str) -> &str {
    node_id.rsplit_once(':').map_or(node_id, |(host, _)| host)
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Feed {
    state: Arc<YarnState>,
    changes: watch::Receiver<Tracker>,
    node_list: Arc<Mutex<NodeList>>,
}

impl Feed {
    pub(crate) fn new(state: Arc<YarnState>) -> Self {
        Self {
            changes: state.tracker.subscribe(),
            state,
            node_list: Arc::default(),
        }
    }

    /// Waits until any location may have changed since the last call on this clone.
    pub async fn changed(&mut self) {
        self.changes.changed().await.expect("the feed holds the sender");
    }

    /// It leaves out a view that an ordinary user has added, until YARN has said whose it is.
    pub fn locations(&self) -> Vec<(ApplicationId, Location)> {
        let tracker = self.state.tracker.borrow();
        let verified = tracker.apps.iter().filter(|(_, app)| !app.is_unverified);
        verified
            .map(|(id, app)| (*id, Location::new(&tracker, app)))
            .collect()
    }

    pub fn location(&self, id: ApplicationId) -> Option<Location> {
        let tracker = self.state.tracker.borrow();
        tracker
            .apps
            .get(&id)
            .filter(|app| !app.is_unverified)
            .map(|app| Location::new(&tracker, app))
    }

    /// Whether the NodeManager has listed its applications, and this is none of them.
    pub fn is_absent(&self, id: ApplicationId) -> bool {
        let tracker = self.state.tracker.borrow();
        tracker.node_manager_ok
            && tracker
                .last_listed
                .as_ref()
                .is_some_and(|listed| !listed.contains(&id))
    }

    /// Has the NodeManager asked for its applications now. Returns whether it answered.
    pub async fn ask_node_manager(&self) -> bool {
        let mut polls = self.state.polls.subscribe();
        // The first to end may have begun before this call.
        for _ in 0..2 {
            self.state.poll_now.notify_one();
            polls.changed().await.expect("the feed holds the sender");
        }
        self.state.tracker.borrow().node_manager_ok
    }

    /// Whether the master's node fetches a service's document, and so has the latest sooner or later.
    pub fn fetches_services(&self) -> bool {
        self.state.services_api
    }

    pub fn own_node(&self) -> Option<NodeName> {
        self.state
            .tracker
            .borrow()
            .node_id
            .as_deref()
            .map(|id| host_of(id).into())
    }

    pub fn poll_interval(&self) -> Duration {
        self.state.config.poll_interval
    }

    /// The longest that the master's node takes to learn a document that its service pushed elsewhere.
    pub fn service_lag(&self) -> Duration {
        self.state.config.service_interval * 2 + self.state.config.quiet_service_interval()
    }

    /// A peer has spoken of a later attempt. Has the ResourceManager asked, unless that was done just now.
    pub fn ask_about(&self, id: ApplicationId) {
        let pause = self.poll_interval() / 4;
        self.state.update(id, |app| {
            app.asked.take_if(|asked| asked.elapsed() >= pause).is_some()
        });
    }

    /// While the leader confirms that it runs the master, the ResourceManager is seldom asked.
    pub fn set_confirmed(&self, id: ApplicationId, confirmed: bool) {
        self.state.update(id, |app| {
            std::mem::replace(&mut app.confirmed, confirmed) != confirmed
        });
    }

    /// The nodes that have the attempt's containers, and that of the master before it.
    pub async fn nodes_of(&self, attempt: AttemptId) -> Result<BTreeSet<NodeName>, HttpError> {
        let user = self.user_of(attempt.application);
        let manager = &self.state.resource_manager;
        let containers = manager.containers_of(attempt, user.as_deref()).await?;
        let mut nodes: Vec<_> = containers.into_iter().map(|(_, node)| node).collect();
        if attempt.attempt > 1 {
            nodes.extend(manager.master_before(attempt, user.as_deref()).await?);
        }
        Ok(nodes.iter().map(|id| host_of(id).into()).collect())
    }

    pub async fn live_nodes(&self) -> Result<BTreeSet<NodeName>, HttpError> {
        Ok(self.node_list().await?.live().map(Into::into).collect())
    }

    /// Those that YARN has lost, or that `have_left` the application.
    ///
    /// Empty if `attempt` is not the latest. A leader that was replaced without knowing it must keep its
    /// followers, because their refusals are what stops it.
    pub async fn lost_among(
        &self,
        attempt: AttemptId,
        mut nodes: BTreeSet<NodeName>,
        have_left: &BTreeSet<NodeName>,
    ) -> Result<BTreeSet<NodeName>, HttpError> {
        let expiry = self.state.conf.get_parsed(NODE_EXPIRY_KEY).ok().flatten();
        let expiry = expiry.map_or(USUAL_NODE_EXPIRY, Duration::from_millis);
        let mut list = self.node_list().await?;
        nodes.retain(|node| have_left.contains(node) || list.is_lost(node, expiry));
        drop(list);
        if !nodes.is_empty() && !self.is_latest(attempt).await? {
            self.ask_about(attempt.application);
            nodes.clear();
        }
        Ok(nodes)
    }

    async fn is_latest(&self, attempt: AttemptId) -> Result<bool, HttpError> {
        let user = self.user_of(attempt.application);
        let report = self
            .state
            .resource_manager
            .app(attempt.application, user.as_deref())
            .await?;
        Ok(report
            .and_then(|report| report.master_container())
            .is_some_and(|it| it.attempt == attempt))
    }

    fn user_of(&self, id: ApplicationId) -> Option<String> {
        self.state.read(id, |app| app.record.user.clone()).flatten()
    }

    /// The list is long on a large cluster, so all applications share one answer.
    async fn node_list(&self) -> Result<MutexGuard<'_, NodeList>, HttpError> {
        let mut list = self.node_list.lock().await;
        if list
            .fetched_at
            .is_none_or(|at| at.elapsed() > self.poll_interval() * 2)
        {
            let nodes = self.state.resource_manager.all_nodes().await?;
            list.replace(
                nodes.iter().map(|node| (host_of(&node.id), node.state.as_str())),
                Instant::now(),
            );
        }
        Ok(list)
    }
}
