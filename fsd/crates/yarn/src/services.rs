//! Fetches YARN services' documents from the ResourceManager's services API.
//!
//! The master's node fetches each of its services, and other nodes copy from it. Services for
//! which no peer answers share one request an interval. Each request makes the ResourceManager read
//! HDFS and call the master, so a service that is stable and does not change is fetched less often.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::{AppId, ApplicationId, ContainerId};
use yarn_sysfs_node::{NodeError, Publish, Version, Writer};

use crate::host::Host;
use crate::state::YarnState;
use crate::tracker::{App, Tracker};

/// A stable service is quiet once this many fetches in a row have brought no news.
const QUIET_AFTER: u32 = 30;

/// The last fetch of a service that was stable and had no news.
struct QuietPeriod {
    fetches: u32,
    last_fetch: Instant,
    signs: LocalSigns,
}

/// What this node sees of a service at no cost. A change to it ends a quiet period.
#[derive(PartialEq)]
struct LocalSigns {
    version: Option<Version>,
    attempt: u32,
    containers: Vec<ContainerId>,
}

pub(super) async fn follow(host: Host, state: Arc<YarnState>) {
    let mut changes = state.tracker.subscribe();
    let mut quiet_periods = BTreeMap::<ApplicationId, QuietPeriod>::new();
    for round in 0.. {
        changes
            .wait_for(|tracker| !due(tracker, round).is_empty())
            .await
            .expect("the state holds the sender");
        let due = due(&changes.borrow(), round);
        quiet_periods.retain(|id, period| local_signs(&host, &state, *id).as_ref() == Some(&period.signs));
        let mut outcome = None;
        for id in due {
            let is_resting = |period: &QuietPeriod| {
                period.fetches >= QUIET_AFTER
                    && period.last_fetch.elapsed() < state.config.quiet_service_interval()
            };
            if quiet_periods.get(&id).is_some_and(is_resting) {
                continue;
            }
            let signs = local_signs(&host, &state, id);
            let is_quiet = fetch(&host, &state, id).await;
            let fetches = quiet_periods
                .remove(&id)
                .map_or(1, |period| period.fetches.saturating_add(1));
            if let (Ok(true), Some(signs)) = (&is_quiet, signs) {
                quiet_periods.insert(
                    id,
                    QuietPeriod {
                        fetches,
                        last_fetch: Instant::now(),
                        signs,
                    },
                );
            }
            outcome = Some(outcome.unwrap_or(Ok(true)).and(is_quiet));
        }
        if let Some(outcome) = outcome {
            state.resource_manager.services_health.record(&outcome);
        }
        sleep(state.config.service_interval).await;
    }
}

fn local_signs(host: &Host, state: &YarnState, id: ApplicationId) -> Option<LocalSigns> {
    let version = host.node.app(&id.into())?.version;
    state.read(id, |app| LocalSigns {
        version,
        attempt: app.attempt(),
        containers: app.containers.clone(),
    })
}

fn due(tracker: &Tracker, round: usize) -> Vec<ApplicationId> {
    let wanted = |app: &App| {
        let is_running_service = app.record.service.is_some() && app.record.registered && !app.dormant;
        is_running_service && !app.confirmed && !app.is_unverified
    };
    let services = tracker.apps.iter().filter(|(_, app)| wanted(app));
    let (mut due, others): (Vec<_>, Vec<_>) = services.partition(|(_, app)| tracker.hosted(app).is_some());
    due.extend(round.checked_rem(others.len()).map(|index| others[index]));
    due.into_iter().map(|(id, _)| *id).collect()
}

/// Returns whether the service is stable, and its document was as the view has it.
async fn fetch(host: &Host, state: &YarnState, id: ApplicationId) -> Result<bool> {
    let names = state.read(id, |app| app.record.service.clone().zip(app.record.user.clone()));
    let Some((name, user)) = names.flatten() else {
        return Ok(false);
    };
    let app = AppId::from(id);
    let (before, seen) = host.node.document(Writer::Yarn, &app).await?.unzip();
    let (body, fetched) = state.resource_manager.service(&name, &user).await?;
    // Names are reused, so this could be the document of a later application.
    ensure!(
        fetched["id"] == app.as_str(),
        "the services API did not answer with the document of {id}"
    );
    // While the master is away, the answer is a stub with no components.
    if fetched["components"].as_array().is_none_or(Vec::is_empty) {
        return Ok(false);
    }
    let is_stable = fetched["state"] == "STABLE";
    let is_same = off_thread(move || {
        // A document that is too deep to compare counts as different.
        let current = before.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        current.map(normalized) == Some(normalized(fetched))
    });
    if is_same.await {
        return Ok(is_stable);
    }
    match host.node.publish(&app, Publish::copy(body, seen)).await {
        // A push that came in meanwhile may be newer than this answer.
        Ok(_) | Err(NodeError::VersionMismatch(_)) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// What a master's push and the ResourceManager's copy of one state have in common. They spell
/// "nothing" differently, and the copy counts `lifetime` down.
fn normalized(mut document: Value) -> Value {
    fn prune(value: &mut Value) -> bool {
        match value {
            Value::Null => false,
            Value::Array(items) => {
                items.retain_mut(prune);
                !items.is_empty()
            }
            Value::Object(fields) => {
                fields.retain(|_, field| prune(field));
                !fields.is_empty()
            }
            _ => true,
        }
    }
    document.as_object_mut().map(|fields| fields.remove("lifetime"));
    prune(&mut document);
    document
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_change_of_substance_is_news() {
        let pushed =
            json!({"lifetime": 60, "quicklinks": {}, "components": [{"name": "a", "artifact": null}]});
        let copy = |name| json!({"lifetime": 59, "quicklinks": [], "components": [{"name": name}]});
        assert_eq!(normalized(pushed.clone()), normalized(copy("a")));
        assert_ne!(normalized(pushed), normalized(copy("b")));
    }
}
