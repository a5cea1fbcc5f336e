//! The files of an application's containers.

use std::collections::BTreeMap;

use yarn_sysfs_client::AppId;

use crate::app::ContainerFiles;
use crate::error::NodeError;
use crate::node::Node;

type Files = BTreeMap<String, ContainerFiles>;

impl Node {
    /// Sets the whole of `containers/`. It is not stored: see [`Node::restore_containers`].
    pub async fn set_containers(&self, id: &AppId, containers: Files) -> Result<(), NodeError> {
        // Set before any wait, so that of two calls the later one wins even if the view is blocked.
        self.replace_containers(id, containers)?;
        self.workers
            .sync_view(id)
            .await
            .inspect_err(|_| self.context.repair.notify_one())
    }

    /// Sets `containers/`, and leaves the view to follow in the background.
    pub fn restore_containers(&self, id: &AppId, containers: Files) {
        if self.replace_containers(id, containers).is_ok() {
            self.context.repair.notify_one();
        }
    }

    fn replace_containers(&self, id: &AppId, containers: Files) -> Result<(), NodeError> {
        self.context.with_entry(id, |entry| {
            entry.containers = containers;
            entry.containers_are_dirty = true;
            entry.is_dirty |= entry.needs_hosts() && entry.hosts.is_none();
        })
    }
}
