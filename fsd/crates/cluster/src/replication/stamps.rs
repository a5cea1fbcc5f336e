//! Gives the replicas their stored stamps at a start, and stores those that change.

use std::sync::Arc;
use std::time::Duration;

use yarn_sysfs_base::task::Tasks;

use super::context::{Context, Replicas};

/// One write covers a burst.
const SAVE_INTERVAL: Duration = Duration::from_millis(250);

pub(super) fn start(context: &Arc<Context>, tasks: &Tasks) {
    context.replicas.send_modify(|replicas| {
        for (id, replica) in replicas {
            let saved = context.stamps.get(*id);
            // A damaged stamp costs one more copy, like a missing one.
            let old = context
                .feed
                .first_release_stamp(*id)
                .and_then(|old| serde_json::from_value(old).ok());
            if let Some(stamp) = saved.document.max(old) {
                replica.set_stamp(stamp, None);
            }
            replica.interrupted_copy = saved.incoming;
        }
    });
    tasks.spawn("store documents' stamps", keep_saving(context.clone()));
}

async fn keep_saving(context: Arc<Context>) {
    let mut changes = context.replicas.subscribe();
    loop {
        save(&context, &changes.borrow_and_update());
        tokio::time::sleep(SAVE_INTERVAL).await;
        changes.changed().await.expect("the context holds the sender");
    }
}

fn save(context: &Context, replicas: &Replicas) {
    context.stamps.retain(|id| replicas.contains_key(id));
    for (id, replica) in replicas {
        replica
            .stamp
            .iter()
            .for_each(|stamp| context.stamps.save_eventually(*id, stamp));
    }
}
