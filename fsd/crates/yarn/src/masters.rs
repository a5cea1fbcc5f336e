//! Asks the ResourceManager where ApplicationMasters are, as `budget` allows, and passes their addresses on.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, timeout_at};
use yarn_sysfs_client::{Address, AppId, ApplicationId, Endpoint};
use yarn_sysfs_hadoop::replies::AppReport;

use crate::budget::{AUDIT_INTERVAL, Budget, Step};
use crate::host::Host;
use crate::local;
use crate::state::YarnState;

/// How soon a failed ResourceManager is tried again, in poll intervals, when nothing else needs it.
const RETRY_POLLS: u32 = 5;

pub(super) async fn follow(host: Host, state: Arc<YarnState>) {
    let mut budget = Budget::new(state.config.poll_interval, Instant::now());
    let mut changes = state.tracker.subscribe();
    let mut next_ping = Instant::now();
    loop {
        let mut step = Step::Wait(None);
        state.tracker.send_if_modified(|tracker| {
            step = budget.next(tracker, Instant::now());
            false
        });
        changes.mark_unchanged();
        match step {
            Step::AskAbout(id) => ask_about(&host, &state, id).await,
            Step::AskAboutAll => {
                // An error is already recorded for `status`, and each application is still asked about in its turn.
                if let Ok(reports) = state.resource_manager.live_apps().await {
                    for report in reports {
                        learn(&host, &state, &report).await;
                    }
                }
            }
            Step::Wait(_) if next_ping <= Instant::now() => state.resource_manager.ping().await,
            Step::Wait(until) => {
                timeout_at(
                    until.map_or(next_ping, |until| until.min(next_ping)),
                    changes.changed(),
                )
                .await
                .ok();
                continue;
            }
        }
        next_ping = Instant::now() + quiet_time(&state);
    }
}

fn quiet_time(state: &YarnState) -> Duration {
    if state.resource_manager.health.status().ok {
        AUDIT_INTERVAL
    } else {
        state.config.poll_interval * RETRY_POLLS
    }
}

async fn ask_about(host: &Host, state: &YarnState, id: ApplicationId) {
    let user = state.read(id, |app| app.record.user.clone()).flatten();
    match state.resource_manager.app(id, user.as_deref()).await {
        Ok(Some(report)) if report.id == id => learn(host, state, &report).await,
        Ok(None) => learn_unknown(host, state, id).await,
        // The source's health has the error.
        Ok(Some(_)) | Err(_) => {}
    }
}

/// YARN does not know the id. If it once did, the application has ended. If not, a user may have made the id up.
async fn learn_unknown(host: &Host, state: &YarnState, id: ApplicationId) {
    state.update(id, |app| {
        app.is_answered = true;
        !std::mem::replace(&mut app.dormant, true)
    });
    let is_forgotten = state.read(id, |app| app.record.user.is_some() && !app.record.listed) == Some(true);
    if is_forgotten && let Err(error) = local::remove(host, state, id).await {
        tracing::warn!(
            error = format!("{error:#}"),
            "cannot remove an application that YARN has forgotten"
        );
    }
}

async fn learn(host: &Host, state: &YarnState, report: &AppReport) {
    state.update(report.id, |app| app.learn_report(report, Instant::now()));
    let Some(listed) = state.read(report.id, |app| app.record.listed) else {
        return;
    };
    // Where the NodeManager knows the application, its containers may still be stopping: wait for its word.
    let outcome = match report.has_ended() && !listed {
        true => local::remove(host, state, report.id).await,
        false => pass_address_on(state, report),
    };
    if let Err(error) = outcome {
        tracing::warn!(app = %report.id, error = format!("{error:#}"), "cannot apply the ResourceManager's report");
    }
}

fn pass_address_on(state: &YarnState, report: &AppReport) -> Result<()> {
    let Some((host, port)) = report.master_address() else {
        return Ok(());
    };
    let Endpoint { host, port } = Endpoint::new(host, port)?;
    let address = Address {
        name: "am".parse()?,
        app_id: AppId::from(report.id),
        // An unmanaged master has no container, and only ever one attempt.
        attempt_id: report
            .master_container()
            .map_or(1, |container| container.attempt.attempt),
        host,
        port,
        // The start time is the same on every node. It is also early, so an address that the master sets itself wins.
        timestamp: report.started_time.unwrap_or_default(),
    };
    if let Some(addresses) = state.master_addresses.get() {
        addresses.send(address)?;
    }
    Ok(())
}
