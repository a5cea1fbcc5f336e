//! Prometheus metrics. Only publishes are counted as they happen, so metrics that nobody reads cost nothing.

pub mod service;
mod snapshot;

use std::time::Duration;

use prometheus_client::encoding::text;
use prometheus_client::registry::Registry;
use snapshot::Snapshot;
use yarn_sysfs_client::wire::Status;
use yarn_sysfs_node::PublishCounters;
use yarn_sysfs_store::Store;

pub fn render(status: Status, publishes: &PublishCounters, store: &Store, agent_age: Duration) -> String {
    let mut registry = Registry::with_prefix("yarn_sysfs");
    publishes.register(&mut registry);
    registry.register_collector(Box::new(Snapshot {
        status,
        state_disk_works: store.trouble().is_none(),
        unsaved_records: store.unsaved() as u64,
        agent_age_seconds: agent_age.as_secs(),
    }));
    let mut page = String::new();
    text::encode(&mut page, &registry).expect("writing to a String cannot fail");
    page
}
