//! Ends the applications whose end no relay reported, as happens when the NodeManager restarts.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use yarn_sysfs_hadoop::node_manager::NodeManager;

use crate::event::Event;
use crate::events::EventFeed;

const INTERVAL: Duration = Duration::from_secs(10);

pub(crate) async fn sweep(feed: Arc<EventFeed>, node_manager: NodeManager) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        if let Err(error) = sweep_once(&feed, &node_manager).await {
            tracing::debug!(
                error = format!("{error:#}"),
                "cannot learn which applications have ended"
            );
        }
    }
}

async fn sweep_once(feed: &EventFeed, node_manager: &NodeManager) -> Result<()> {
    let relayed = feed.router.table().relayed_ids();
    if relayed.is_empty() {
        return Ok(());
    }
    let listed = node_manager.apps().await?;
    let live: BTreeSet<_> = listed
        .iter()
        .filter(|app| !app.has_ended())
        .map(|app| app.id)
        .collect();
    for app in relayed {
        let Some(id) = app.as_str().parse().ok().filter(|id| !live.contains(id)) else {
            continue;
        };
        // A list can be filtered by user, so absence from it proves nothing.
        if node_manager.app(id).await?.is_none_or(|local| local.has_ended()) {
            feed.relay(Event::ApplicationEnded { app }, None).await?;
        }
    }
    Ok(())
}
