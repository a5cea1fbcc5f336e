//! The files that the root and every view hold: `node.json` with the drain, and `aux-services.json`.

use bytes::Bytes;
use yarn_sysfs_base::json;
use yarn_sysfs_store::{Durability, PendingWrite};

use crate::app::NodeEvent;
use crate::drain::{self, Drain};
use crate::error::NodeError;
use crate::node::{NODE_FILE, Node};
use crate::repair::Views;
use crate::state::State;

impl Node {
    /// Reads and changes the drain in one step. It is in effect when this returns, whatever the disk does.
    ///
    /// The views follow in the background. [`Node::sync_views`] waits for them.
    pub fn change_drain(&self, change: impl FnOnce(Option<Drain>) -> Option<Drain>) -> PendingWrite {
        let mut state = self.context.state();
        state.drain = change(state.drain.take());
        let stored = match &state.drain {
            Some(record) => self
                .context
                .store
                .put(drain::KIND, drain::KEY, record, Durability::Eventual),
            None => self.context.store.remove(drain::KIND, drain::KEY),
        };
        let content = json(&self.info_during(state.drain.as_ref()));
        self.replace_node_file(&mut state, NODE_FILE, content);
        drop(state);
        self.context.notify(NodeEvent::Drain);
        stored
    }

    /// Puts a file at the root and in every view. It is not stored: give it again before [`Node::start`].
    pub async fn set_node_file(&self, name: &'static str, content: Bytes) -> Result<(), NodeError> {
        self.replace_node_file(&mut self.context.state(), name, content);
        self.sync_views(Views::Clean).await
    }

    fn replace_node_file(&self, state: &mut State, name: &'static str, content: Bytes) {
        if state.node_files.insert(name, content.clone()) != Some(content) {
            state.generation += 1;
            self.context.repair.notify_one();
        }
    }
}
