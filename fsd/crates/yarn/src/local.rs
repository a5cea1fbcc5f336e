//! Gives each application on the NodeManager a view, and removes it when the application has ended.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use tokio::time::{sleep, timeout};
use yarn_sysfs_client::{AppId, ApplicationId};
use yarn_sysfs_hadoop::replies::LocalApp;
use yarn_sysfs_node::{Owner, Writer};

use crate::host::Host;
use crate::state::YarnState;

const SHORTEST_GAP: Duration = Duration::from_millis(50);
/// So that one slow account look-up does not hold up the other applications of a poll.
const APPS_AT_ONCE: usize = 4;

pub(super) async fn follow(host: Host, state: Arc<YarnState>) {
    loop {
        let outcome = poll(&host, &state).await;
        state.node_manager.health.record(&outcome);
        state.polls.send_modify(|count| *count += 1);
        if timeout(state.config.poll_interval, state.poll_now.notified())
            .await
            .is_ok()
        {
            sleep(SHORTEST_GAP).await;
        }
    }
}

async fn poll(host: &Host, state: &YarnState) -> Result<()> {
    let listed = list(state).await;
    let ok = listed.is_ok();
    state
        .tracker
        .send_if_modified(|tracker| std::mem::replace(&mut tracker.node_manager_ok, ok) != ok);
    let listed = listed?;
    let ids = listed.iter().map(|app| app.id).collect();
    let missing = missing_from(state, &ids);
    // One application's trouble must not hold up the others, so only the first error is kept.
    let updates = stream::iter(listed)
        .map(|app| apply(host, state, app))
        .buffer_unordered(APPS_AT_ONCE);
    let mut outcome = updates.fold(Ok(()), async |first, next| first.and(next)).await;
    state.tracker.send_if_modified(|tracker| {
        tracker.last_listed = Some(ids);
        false
    });
    for id in missing {
        outcome = outcome.and(ask_about(host, state, id).await);
    }
    outcome
}

async fn list(state: &YarnState) -> Result<Vec<LocalApp>> {
    // A NodeManager that has been away may be back on another port, and so under another id.
    if !state.tracker.borrow().node_manager_ok {
        let info = state.node_manager.info().await?;
        state.users.forget_node_manager();
        state.tracker.send_modify(|tracker| {
            tracker.node_id = Some(info.id);
            tracker.hadoop_version = info.hadoop_version;
            tracker.node_manager_started_at = info.nm_startup_time;
        });
    }
    Ok(state.node_manager.apps().await?)
}

/// The applications that the NodeManager listed before, and does not now.
fn missing_from(state: &YarnState, listed: &BTreeSet<ApplicationId>) -> Vec<ApplicationId> {
    let tracker = state.tracker.borrow();
    let missing = tracker
        .apps
        .iter()
        .filter(|(id, app)| app.record.listed && !listed.contains(id));
    missing.map(|(id, _)| *id).collect()
}

/// A list can be filtered by user, so absence from it proves nothing.
async fn ask_about(host: &Host, state: &YarnState, id: ApplicationId) -> Result<()> {
    match state.node_manager.app(id).await? {
        Some(app) => apply(host, state, app).await,
        None => remove(host, state, id).await,
    }
}

async fn apply(host: &Host, state: &YarnState, local: LocalApp) -> Result<()> {
    let id = AppId::from(local.id);
    let view = host.node.app(&id);
    if local.has_ended() {
        let is_known = view.is_some() || state.read(local.id, |_| ()).is_some();
        return if is_known {
            remove(host, state, local.id).await
        } else {
            Ok(())
        };
    }
    // The view is checked every time, since another user can add it again once its owner has removed it.
    let was_listed = state.read(local.id, |app| app.record.listed) == Some(true);
    if !was_listed || view.is_none_or(|view| view.is_unverified) {
        let claim = async {
            let uid = state.users.uid(&local.user).await?;
            anyhow::Ok(
                host.node
                    .claim_app(
                        &id,
                        Owner {
                            user: local.user.clone(),
                            uid,
                        },
                    )
                    .await?,
            )
        };
        claim.await.with_context(|| format!("cannot give {id} a view"))?;
    }
    state.tracker.send_if_modified(|tracker| {
        let has_just_come = tracker
            .last_listed
            .as_ref()
            .is_some_and(|last| !last.contains(&local.id));
        tracker
            .apps
            .entry(local.id)
            .or_default()
            .learn_local(&local, has_just_come)
    });
    Ok(())
}

pub(super) async fn remove(host: &Host, state: &YarnState, id: ApplicationId) -> Result<()> {
    if host
        .node
        .remove_app(Writer::Admin, &id.into())
        .await
        .with_context(|| format!("cannot remove {id}"))?
    {
        tracing::info!(app = %id, "the application has ended");
    }
    state
        .tracker
        .send_if_modified(|tracker| tracker.apps.remove(&id).is_some());
    Ok(())
}
