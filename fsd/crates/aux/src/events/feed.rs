//! Feeds the router from the relays, and from the daemon's own applications and containers.
//!
//! What relays said is stored, since the NodeManager never says it twice.

use std::collections::BTreeSet;
use std::sync::{Arc, Once};

use anyhow::Result;
use tokio::sync::broadcast::error::RecvError;
use yarn_sysfs_client::AppId;
use yarn_sysfs_client::wire::containers::{ContainerInfo, ContainerState};
use yarn_sysfs_node::NodeEvent;
use yarn_sysfs_store::{Durability, StoreError};

use super::router::EventRouter;
use crate::event::{Container, Event};
use crate::host::Host;
use crate::manifest::ServiceName;

const KIND: &str = "aux-apps";

pub(crate) struct EventFeed {
    host: Host,
    pub router: Arc<EventRouter>,
    following: Once,
}

impl EventFeed {
    pub fn open(host: Host) -> Result<Self> {
        let router = Arc::<EventRouter>::default();
        for (key, app) in host.store.load(KIND)? {
            match key.parse() {
                Ok(id) => router.table().restore(id, app),
                Err(_) => tracing::warn!(key, "a stored application has no valid id, and is ignored"),
            }
        }
        Ok(Self {
            host,
            router,
            following: Once::new(),
        })
    }

    /// Takes the NodeManager's word. The services are told even if it cannot be stored.
    pub async fn relay(&self, event: Event, addressee: Option<ServiceName>) -> Result<(), StoreError> {
        let id = event.app().clone();
        let is_start = matches!(
            event,
            Event::ApplicationStarted { .. } | Event::ContainerStarted(_)
        );
        self.router.route(event, addressee);
        if is_start {
            self.router.table().mark_relayed(&id);
        }
        let write = match self.router.table().relayed(&id) {
            Some(app) => self.host.store.put(KIND, id.as_str(), app, Durability::Eventual),
            None => self.host.store.remove(KIND, id.as_str()),
        };
        let (stored, ()) = tokio::join!(write.stored(), self.router.flush());
        stored
    }

    /// Begins when a service first wants events, so that other nodes pay nothing for them.
    pub fn follow_daemon(self: &Arc<Self>) {
        self.following.call_once(|| {
            let mut apps = self.host.node.subscribe();
            let mut containers = self.host.containers.subscribe();
            self.read_all();
            let feed = self.clone();
            self.host.tasks.spawn("route events to services", async move {
                loop {
                    let outcome = tokio::select! {
                        event = apps.recv() => event.map(|event| feed.on_node_event(event)),
                        container = containers.recv() => container.map(|container| feed.on_container(&container)),
                    };
                    match outcome {
                        Ok(()) => {}
                        Err(RecvError::Lagged(_)) => feed.read_all(),
                        Err(RecvError::Closed) => return,
                    }
                }
            });
        });
    }

    fn read_all(&self) {
        let apps = self.host.node.apps();
        let containers = self.host.containers.list();
        let present: BTreeSet<&AppId> = apps.iter().map(|app| &app.id).collect();
        let running = containers
            .iter()
            .filter(|container| container.state == ContainerState::Running);
        let running: BTreeSet<&str> = running.map(|container| container.id.as_str()).collect();
        let ends = self.router.table().unrelayed_ends(&present, &running);
        for end in ends {
            self.router.route(end, None);
        }
        for app in &apps {
            self.on_node_event(NodeEvent::AppAdded(app.id.clone()));
        }
        for container in &containers {
            self.on_container(container);
        }
    }

    fn on_node_event(&self, event: NodeEvent) {
        let event = match event {
            NodeEvent::AppAdded(app) => {
                let Some(found) = self.host.node.app(&app) else {
                    return;
                };
                Event::ApplicationStarted {
                    app,
                    user: found.owner.user,
                    data: None,
                }
            }
            NodeEvent::AppRemoved(app) if !self.is_relayed(&app) => Event::ApplicationEnded { app },
            _ => return,
        };
        self.router.route(event, None);
    }

    fn on_container(&self, info: &ContainerInfo) {
        // The relay tells of YARN's containers, and knows more about them.
        let Some(app) = info.app.as_ref().filter(|app| !self.is_relayed(app)) else {
            return;
        };
        let container = |user| Container {
            app: app.clone(),
            id: info.id.to_string(),
            user,
            master: false,
            memory_mb: info.limits.memory_bytes.map(|size| size.0 >> 20),
            vcores: info.limits.vcores,
        };
        let event = match self.host.node.app(app) {
            Some(app) if info.state == ContainerState::Running => {
                Event::ContainerStarted(container(app.owner.user))
            }
            // The router fills in an end from the start that it has seen.
            _ => Event::ContainerEnded(container(String::new())),
        };
        self.router.route(event, None);
    }

    fn is_relayed(&self, app: &AppId) -> bool {
        self.router.table().relayed(app).is_some()
    }
}
