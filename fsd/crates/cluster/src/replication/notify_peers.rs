//! Tells an application's other nodes that a new attempt's master is starting here.
//!
//! They are then waiting on this node before the master has an address. This only saves time: a
//! node that misses it learns the same from the ResourceManager.

use std::collections::BTreeSet;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use yarn_sysfs_client::ApplicationId;

use super::context::Context;
use super::protocol::Announcement;

const AT_ONCE: usize = 64;

pub(super) async fn announce(context: &Context, id: ApplicationId) -> Result<()> {
    let Some(master) = context
        .read(id, |replica| replica.location.master.clone())
        .flatten()
    else {
        return Ok(());
    };
    let attempt = master.container.attempt;
    // Marked first, since retries would spend the request budget on what is only a short cut.
    context.update(id, |replica| {
        replica.announced = attempt.attempt;
        false
    });
    let mut nodes = BTreeSet::from_iter(
        context
            .feed
            .containers_of(attempt)
            .await?
            .into_iter()
            .map(|(_, node)| node),
    );
    nodes.remove(&master.node);
    let announcement = &Announcement {
        master: master.into(),
    };
    let tell = |node: String| async move {
        if let Err(error) = context.peers.announce(&node, announcement).await {
            tracing::info!(app = %id, node, %error, "cannot announce a new master; the node will ask YARN");
        }
    };
    stream::iter(nodes).for_each_concurrent(AT_ONCE, tell).await;
    Ok(())
}
