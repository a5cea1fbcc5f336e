//! The applications and containers on the node, and which service hears of which. No I/O of its own.
//!
//! News comes from the NodeManager's relays and from the daemon itself, often from both. A service
//! hears each thing once, and on joining hears of everything that is still there.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use yarn_sysfs_client::AppId;

use crate::event::{Container, Event, ServiceData};
use crate::instance::{Instance, ServiceProcess};
use crate::manifest::ServiceName;
use crate::service::Audience;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RoutedApp {
    user: String,
    /// A relay told of it, so only the NodeManager can say that it is over.
    relayed: bool,
    /// The latest for each service.
    data: BTreeMap<ServiceName, ServiceData>,
    containers: BTreeMap<String, Container>,
    #[serde(flatten)]
    extra: Map<String, Value>,
}

pub(crate) struct Listener {
    pub instance: Instance,
    pub audience: Audience,
    /// While it drains, the applications that it had.
    pub only: Option<BTreeSet<AppId>>,
}

#[derive(Default)]
pub(crate) struct RoutingTable {
    apps: BTreeMap<AppId, RoutedApp>,
    listeners: BTreeMap<ServiceName, Listener>,
}

impl RoutedApp {
    fn concerns(&self, name: &ServiceName, audience: Audience) -> bool {
        audience == Audience::All || (audience == Audience::Named && self.data.contains_key(name))
    }

    fn started(&self, id: &AppId, name: &ServiceName) -> Event {
        Event::ApplicationStarted {
            app: id.clone(),
            user: self.user.clone(),
            data: self.data.get(name).cloned(),
        }
    }
}

impl Listener {
    fn tell(&self, name: &ServiceName, event: &Event) {
        let is_open = self.only.as_ref().is_none_or(|apps| apps.contains(event.app()));
        if is_open && catch_unwind(AssertUnwindSafe(|| self.instance.service.on_event(event))).is_err() {
            tracing::warn!(service = %name, app = %event.app(), "the service panicked on an event");
        }
    }

    fn replay(&self, name: &ServiceName, id: &AppId, app: &RoutedApp) {
        if app.concerns(name, self.audience) {
            self.tell(name, &app.started(id, name));
        }
        for container in app.containers.values() {
            self.tell(name, &Event::ContainerStarted(container.clone()));
        }
    }
}

impl RoutingTable {
    /// Passes on what is new in `event`. Its service data, if any, is for `addressee` alone.
    pub fn apply(&mut self, event: Event, addressee: Option<ServiceName>) {
        match event {
            Event::ApplicationStarted { app, user, data } => self.start_app(app, user, addressee.zip(data)),
            Event::ApplicationEnded { app } => self.end_app(app),
            Event::ContainerStarted(container) => {
                self.start_app(container.app.clone(), container.user.clone(), None);
                let app = self.apps.entry(container.app.clone()).or_default();
                if !app.containers.contains_key(&container.id) {
                    app.containers.insert(container.id.clone(), container.clone());
                    self.tell_all(&Event::ContainerStarted(container));
                }
            }
            Event::ContainerEnded(container) => {
                let app = self.apps.get_mut(&container.app);
                if let Some(known) = app.and_then(|app| app.containers.remove(&container.id)) {
                    self.tell_all(&Event::ContainerEnded(known));
                }
            }
        }
    }

    pub fn restore(&mut self, id: AppId, app: RoutedApp) {
        self.apps.insert(id, app);
    }

    pub fn mark_relayed(&mut self, id: &AppId) {
        if let Some(app) = self.apps.get_mut(id) {
            app.relayed = true;
        }
    }

    pub fn relayed(&self, id: &AppId) -> Option<&RoutedApp> {
        self.apps.get(id).filter(|app| app.relayed)
    }

    pub fn relayed_ids(&self) -> Vec<AppId> {
        self.apps
            .iter()
            .filter(|(_, app)| app.relayed)
            .map(|(id, _)| id.clone())
            .collect()
    }

    pub fn count_present(&self, apps: &BTreeSet<AppId>) -> usize {
        apps.iter().filter(|id| self.apps.contains_key(*id)).count()
    }

    pub fn processes(&self) -> Vec<Arc<dyn ServiceProcess>> {
        self.listeners
            .values()
            .filter_map(|listener| listener.instance.process.clone())
            .collect()
    }

    pub fn join(&mut self, name: &ServiceName, listener: Listener) {
        self.apps
            .iter()
            .for_each(|(id, app)| listener.replay(name, id, app));
        self.listeners.insert(name.clone(), listener);
    }

    pub fn leave(&mut self, name: &ServiceName) {
        self.listeners.remove(name);
    }

    /// Keeps new applications from a service, and returns its present ones.
    pub fn close(&mut self, name: &ServiceName, audience: Audience) -> BTreeSet<AppId> {
        let present = self.apps.iter().filter(|(_, app)| app.concerns(name, audience));
        let present: BTreeSet<AppId> = present.map(|(id, _)| id.clone()).collect();
        if let Some(listener) = self.listeners.get_mut(name) {
            listener.only = Some(present.clone());
        }
        present
    }

    /// Undoes [`close`](Self::close), telling the service what it missed.
    pub fn reopen(&mut self, name: &ServiceName) {
        let Some(listener) = self.listeners.get_mut(name) else {
            return;
        };
        let Some(had) = listener.only.take() else { return };
        let missed = self.apps.iter().filter(|(id, _)| !had.contains(*id));
        missed.for_each(|(id, app)| listener.replay(name, id, app));
    }

    /// The end of each application and container that only the daemon told of, and no longer has.
    pub fn unrelayed_ends(&self, apps: &BTreeSet<&AppId>, containers: &BTreeSet<&str>) -> Vec<Event> {
        let mut ends = Vec::new();
        for (id, app) in self.apps.iter().filter(|(_, app)| !app.relayed) {
            let gone = app
                .containers
                .values()
                .filter(|container| !containers.contains(container.id.as_str()));
            ends.extend(gone.cloned().map(Event::ContainerEnded));
            ends.extend((!apps.contains(id)).then(|| Event::ApplicationEnded { app: id.clone() }));
        }
        ends
    }

    fn start_app(&mut self, id: AppId, user: String, data: Option<(ServiceName, ServiceData)>) {
        let is_new = !self.apps.contains_key(&id);
        let app = self.apps.entry(id.clone()).or_insert_with(|| RoutedApp {
            user: user.clone(),
            ..RoutedApp::default()
        });
        let mut has_new_data = None;
        if let Some((name, data)) = data.filter(|(name, data)| app.data.get(name) != Some(data)) {
            // Shuffle services find a job's files by YARN's name for its user, not by the local one.
            app.user = user;
            app.data.insert(name.clone(), data);
            has_new_data = Some(name);
        }
        for (name, listener) in &self.listeners {
            if (is_new || has_new_data.as_ref() == Some(name)) && app.concerns(name, listener.audience) {
                listener.tell(name, &app.started(&id, name));
            }
        }
    }

    fn end_app(&mut self, id: AppId) {
        let Some(app) = self.apps.remove(&id) else { return };
        app.containers
            .into_values()
            .for_each(|container| self.tell_all(&Event::ContainerEnded(container)));
        self.tell_all(&Event::ApplicationEnded { app: id });
    }

    fn tell_all(&self, event: &Event) {
        self.listeners
            .iter()
            .for_each(|(name, listener)| listener.tell(name, event));
    }
}
