//! The files of an application's containers.

use std::collections::BTreeMap;

use yarn_sysfs_client::AppId;

use crate::app::ContainerFiles;
use crate::caller::Writer;
use crate::error::NodeError;
use crate::node::Node;

type Files = BTreeMap<String, ContainerFiles>;

impl Node {
    /// Sets the whole of `containers/`. It is not stored: see [`Node::restore_containers`].
    pub async fn set_containers(&self, id: &AppId, containers: Files) -> Result<(), NodeError> {
        // Set before any wait, so that of two calls the later one wins even if the view is blocked.
        self.context.state().set_containers(id, containers)?;
        self.workers
            .sync_view(id)
            .await
            .inspect_err(|_| self.context.repair.notify_one())
    }

    /// Sets `containers/`, and leaves the view to follow in the background.
    pub fn restore_containers(&self, id: &AppId, containers: Files) {
        if self.context.state().set_containers(id, containers).is_ok() {
            self.context.repair.notify_one();
        }
    }

    /// Whether one more of the application's containers may have an `etc-hosts` of its own.
    pub fn check_room_for_hosts(&self, writer: Writer, id: &AppId) -> Result<(), NodeError> {
        let limits = self.context.limits();
        self.context.state().check_room_for_hosts(writer, id, &limits)
    }
}
