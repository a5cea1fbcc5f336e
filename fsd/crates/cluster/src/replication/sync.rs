//! Keeps the replicas in step with YARN's word on masters, and with the node's views.

use std::collections::btree_map::Entry;
use std::sync::Arc;

use tokio::sync::broadcast::{Receiver, error::RecvError};
use tokio::time::Instant;
use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_node::NodeEvent;
use yarn_sysfs_yarn::feed::Changes;

use super::context::Context;
use super::replica::Replica;

pub(super) fn start(context: &Arc<Context>, tasks: &Tasks) {
    let follow = follow(
        context.clone(),
        context.feed.subscribe(),
        context.node.subscribe(),
    );
    apply_locations(context, None);
    tasks.spawn("keep replicas in step", follow);
}

async fn follow(context: Arc<Context>, mut locations: Changes, mut events: Receiver<NodeEvent>) {
    loop {
        let event = tokio::select! {
            event = events.recv() => event,
            () = locations.next() => {
                apply_locations(&context, Some(Instant::now()));
                continue;
            }
        };
        match event {
            Ok(NodeEvent::Document(app) | NodeEvent::Registry(app)) => {
                app.yarn().into_iter().for_each(|id| context.refresh(id));
            }
            Ok(NodeEvent::AppRemoved(app)) => {
                let Some(id) = app.yarn() else { continue };
                context
                    .replicas
                    .send_if_modified(|replicas| replicas.remove(&id).is_some());
                context.trim_history();
                // A view that has since taken its place starts empty, and must be sent everything again.
                if context.node.app(&app).is_some() {
                    apply_locations(&context, Some(Instant::now()));
                }
            }
            Ok(_) => {}
            Err(RecvError::Lagged(_)) => {
                let all: Vec<_> = context.replicas.borrow().keys().copied().collect();
                for id in all {
                    context.refresh(id);
                    // One of the events that were missed may have been a removal.
                    context.update(id, |replica| replica.cursor.take().is_some());
                }
            }
            Err(RecvError::Closed) => return,
        }
    }
}

/// `now` is `None` at the agent's start.
fn apply_locations(context: &Context, now: Option<Instant>) {
    let locations = context.feed.locations();
    context.replicas.send_if_modified(|replicas| {
        let count = replicas.len();
        replicas.retain(|id, _| locations.contains_key(id));
        let mut has_changed = replicas.len() != count;
        for (id, location) in locations {
            has_changed |= match replicas.entry(id) {
                Entry::Occupied(mut replica) => replica.get_mut().set_location(location),
                Entry::Vacant(vacant) => {
                    let Some(view) = context.node.app(&id.into()) else {
                        continue;
                    };
                    let replica = vacant.insert(Replica::default());
                    replica.set_view(view.registry, view.version, now);
                    replica.set_location(location);
                    true
                }
            };
        }
        has_changed
    });
    context.trim_history();
}
