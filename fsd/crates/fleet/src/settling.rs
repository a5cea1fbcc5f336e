//! Compares a node with how it was earlier: whether it has stayed up, and whether anything has crashed.

use std::time::{Duration, Instant};

use yarn_sysfs_client::wire::summary::NodeSummary;

/// The time for which a node has been well whenever it was asked, with the same processes.
#[derive(Default)]
pub(crate) struct Settling(Option<(Instant, NodeSummary)>);

impl Settling {
    /// The node was not well, or did not answer.
    pub fn interrupt(&mut self) {
        self.0 = None;
    }

    /// The node is well. Returns false if a process has been replaced, so that the time starts again.
    pub fn continue_with(&mut self, now: &NodeSummary) -> bool {
        let ended = self.0.take_if(|(_, first)| processes(first) != processes(now));
        self.0.get_or_insert_with(|| (Instant::now(), now.clone()));
        ended.is_none()
    }

    /// Once the time is as long as `settle`, the node as it was at the start.
    pub fn settled(&self, settle: Duration) -> Option<&NodeSummary> {
        let (since, first) = self.0.as_ref()?;
        (since.elapsed() >= settle).then_some(first)
    }
}

/// How long a node must stay up after a failure that took this long to come. With less, it could pass between two crashes.
pub(crate) fn time_to_outlast(time_to_fail: Duration) -> Duration {
    Duration::from_secs(2 * (time_to_fail.as_secs() + 1))
}

fn processes(summary: &NodeSummary) -> Vec<Option<u64>> {
    let daemon = summary
        .status
        .processes
        .iter()
        .map(|process| Some(process.pid.into()));
    let services = summary.status.aux_services.services.iter();
    let services = services.map(|service| service.started_at);
    daemon
        .chain(services)
        .chain([summary.node_manager_started_at])
        .collect()
}

/// What has died and come back between the two. An upgrade of the daemon or of a service does not count.
pub(crate) fn crash_between(before: &NodeSummary, now: &NodeSummary) -> Option<String> {
    for process in &now.status.processes {
        let role = &process.role;
        match before.status.processes.iter().find(|it| it.role == *role) {
            // A new supervisor counts its children's restarts from 0.
            Some(earlier) if role == "supervisor" && earlier.pid != process.pid => {
                return Some("its daemon has restarted".into());
            }
            Some(earlier) if process.restarts > earlier.restarts => {
                return Some(format!("its daemon's {role} has crashed"));
            }
            _ => {}
        }
    }
    for service in &now.status.aux_services.services {
        let mut earlier = before.status.aux_services.services.iter();
        let earlier = earlier.find(|it| it.name == service.name && it.version == service.version);
        if earlier.is_some_and(|earlier| service.restarts > earlier.restarts) {
            return Some(format!("{} started, and then failed", service.name));
        }
    }
    let (earlier, later) = before.node_manager_started_at.zip(now.node_manager_started_at)?;
    (earlier != later).then(|| "its NodeManager has restarted".into())
}
