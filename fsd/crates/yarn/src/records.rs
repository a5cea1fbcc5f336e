//! Keeps the tracker in step with the node's applications, and the store in step with the tracker.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::{Receiver, error::RecvError};
use tokio::time::Instant;
use yarn_sysfs_client::{AppId, ApplicationId};
use yarn_sysfs_node::{NodeEvent, origin};
use yarn_sysfs_store::{Durability, Extra, Store, StoreError};

use crate::host::Host;
use crate::state::YarnState;
use crate::tracker::{App, Record, Tracker};

const APPS: &str = "yarn-apps";
/// Stored so that peers are followed, and a drain is kept up, while the NodeManager is down.
const NODE_ID: (&str, &str) = ("yarn", "node");

#[derive(Default, Serialize, Deserialize)]
struct NodeRecord {
    id: Option<String>,
    #[serde(flatten)]
    extra: Extra,
}

/// What the store has.
struct Saved {
    node: NodeRecord,
    apps: BTreeMap<ApplicationId, Record>,
}

pub(super) fn start(host: &Host, state: &Arc<YarnState>) -> Result<(), StoreError> {
    let node: NodeRecord = host.store.get(NODE_ID.0, NODE_ID.1)?.unwrap_or_default();
    let stored = host.store.load::<Record>(APPS)?.into_iter();
    let apps: BTreeMap<_, _> = stored
        .filter_map(|(key, record)| Some((key.parse().ok()?, record)))
        .collect();
    state.tracker.send_modify(|tracker| {
        tracker.node_id.clone_from(&node.id);
        for (id, record) in &apps {
            tracker.apps.insert(
                *id,
                App {
                    record: record.clone(),
                    ..App::default()
                },
            );
        }
    });
    let events = host.node.subscribe();
    track_all(host, state);
    host.tasks
        .spawn("track applications", track(host.clone(), state.clone(), events));
    let saved = Saved { node, apps };
    host.tasks.spawn(
        "store what is known of YARN",
        keep_saving(host.store.clone(), state.clone(), saved),
    );
    Ok(())
}

fn track_all(host: &Host, state: &YarnState) {
    let views = host.node.apps();
    let present: BTreeMap<_, _> = views
        .iter()
        .filter_map(|view| Some((view.id.yarn()?, view)))
        .collect();
    state.tracker.send_modify(|tracker| {
        tracker.apps.retain(|id, _| present.contains_key(id));
        for (id, view) in present {
            note_view(tracker, id, view.is_unverified);
            // A view that YARN added was once listed by the NodeManager, even if a crash lost that record.
            tracker.apps.entry(id).or_default().record.listed |= view.origin == origin::YARN;
        }
    });
}

/// Returns whether that was news.
fn note_view(tracker: &mut Tracker, id: ApplicationId, is_unverified: bool) -> bool {
    let is_new = !tracker.apps.contains_key(&id);
    let app = tracker.apps.entry(id).or_default();
    let has_changed = std::mem::replace(&mut app.is_unverified, is_unverified) != is_unverified;
    if has_changed {
        app.asked = is_unverified.then(Instant::now);
    }
    is_new || has_changed
}

async fn track(host: Host, state: Arc<YarnState>, mut events: Receiver<NodeEvent>) {
    loop {
        match events.recv().await {
            Ok(NodeEvent::AppRemoved(app)) => {
                // A view that has since taken its place starts empty, so everything is learnt again.
                if let Some(id) = app.yarn() {
                    state
                        .tracker
                        .send_if_modified(|tracker| tracker.apps.remove(&id).is_some());
                }
                track_one(&host, &state, &app);
            }
            Ok(NodeEvent::AppAdded(app) | NodeEvent::Document(app)) => track_one(&host, &state, &app),
            Ok(NodeEvent::Table(app)) => {
                let Some(id) = app.yarn() else { continue };
                track_one(&host, &state, &app);
                let newest = host
                    .node
                    .addresses(&app)
                    .iter()
                    .map(|address| address.attempt_id)
                    .max();
                // A new master has spoken before the NodeManager was asked about its container.
                if newest > state.read(id, App::attempt) {
                    state.poll_now.notify_one();
                }
            }
            Ok(_) => {}
            Err(RecvError::Lagged(_)) => track_all(&host, &state),
            Err(RecvError::Closed) => return,
        }
    }
}

/// Goes by the node's present state, since the event may be an old one.
fn track_one(host: &Host, state: &YarnState, app: &AppId) {
    let Some(id) = app.yarn() else { return };
    let Some(view) = host.node.app(app) else { return };
    if state
        .tracker
        .send_if_modified(|tracker| note_view(tracker, id, view.is_unverified))
    {
        state.poll_now.notify_one();
    }
}

/// Nothing waits for these writes: whatever a crash loses is learnt again.
async fn keep_saving(store: Store, state: Arc<YarnState>, mut saved: Saved) {
    let mut changes = state.tracker.subscribe();
    loop {
        saved.catch_up(&store, &changes.borrow_and_update());
        // One write covers a burst.
        tokio::time::sleep(state.config.poll_interval).await;
        changes.changed().await.expect("the state holds the sender");
    }
}

impl Saved {
    fn catch_up(&mut self, store: &Store, tracker: &Tracker) {
        for (id, app) in &tracker.apps {
            if self.apps.get(id) != Some(&app.record) {
                store.put(APPS, &id.to_string(), &app.record, Durability::Eventual);
                self.apps.insert(*id, app.record.clone());
            }
        }
        for (id, _) in self.apps.extract_if(.., |id, _| !tracker.apps.contains_key(id)) {
            store.remove(APPS, &id.to_string());
        }
        if self.node.id != tracker.node_id {
            self.node.id.clone_from(&tracker.node_id);
            store.put(NODE_ID.0, NODE_ID.1, &self.node, Durability::Eventual);
        }
    }
}
