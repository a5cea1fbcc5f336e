//! The applications that span nodes: starts and ends their tasks, and passes each its events.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio::net::TcpStream;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::mpsc;
use tokio_rustls::TlsStream;
use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_base::{lock, time};
use yarn_sysfs_client::ApplicationId;
use yarn_sysfs_client::wire::yarn::{SourceStatus, StaleApp};
use yarn_sysfs_node::table::NodeName;
use yarn_sysfs_node::{Node, NodeError, NodeEvent};
use yarn_sysfs_yarn::Feed;

use super::callers::Call;
use super::contact::{self, Report};
use super::context::Context;
use super::history::History;
use super::task::{Input, Task, Visible};
use crate::config::Network;
use crate::peers::{Frame, LinkEvent, Links};
use crate::replica::{Evicted, Message, Standing};

pub struct Replication {
    context: Arc<Context>,
    network: Network,
    apps: Mutex<BTreeMap<ApplicationId, Handle>>,
    link_events: Mutex<Option<mpsc::UnboundedReceiver<LinkEvent>>>,
}

struct Handle {
    incarnation: u64,
    name: NodeName,
    inbox: mpsc::UnboundedSender<Input>,
    visible: Arc<Mutex<Visible>>,
}

impl Replication {
    pub fn new(network: Network, feed: Feed, node: Node, tasks: Tasks) -> Result<Arc<Self>> {
        let (events, link_events) = mpsc::unbounded_channel();
        let context = Context {
            links: Links::new(network.clone(), feed.clone(), node.clone(), tasks.clone(), events),
            // A delta needs two versions.
            history: History::new((node.limits().document_size.0 as usize).saturating_mul(2)),
            boot: time::boot_id()?,
            node,
            feed,
            tasks,
        };
        let link_events = Mutex::new(Some(link_events));
        Ok(Arc::new(Self {
            context: context.into(),
            network,
            apps: Mutex::default(),
            link_events,
        }))
    }

    /// Start following YARN first.
    pub fn start(self: &Arc<Self>) {
        let tasks = &self.context.tasks;
        tasks.spawn("watch applications' locations", self.clone().watch_locations());
        tasks.spawn("watch applications' views", self.clone().watch_views());
        if let Some(events) = lock(&self.link_events).take() {
            tasks.spawn("deliver peers' messages", self.clone().deliver(events));
        }
    }

    pub fn feed(&self) -> &Feed {
        &self.context.feed
    }

    pub async fn accept(&self, stream: TlsStream<TcpStream>) {
        self.context.links.accept(stream).await;
    }

    pub fn has(&self, id: ApplicationId) -> bool {
        lock(&self.apps).contains_key(&id)
    }

    /// If the application has gone, the caller sees its reply dropped.
    pub fn call(&self, id: ApplicationId, call: Call) {
        if let Some(inbox) = self.inbox(id) {
            inbox.send(Input::Call(call)).ok();
        }
    }

    /// Whether the application has a task. One is started if it is due.
    pub fn spans_nodes(&self, id: ApplicationId) -> bool {
        self.inbox(id).is_some()
    }

    /// An application gets a task once its master's node is known, and keeps it for as long as its view.
    fn inbox(&self, id: ApplicationId) -> Option<mpsc::UnboundedSender<Input>> {
        let Context {
            node,
            feed,
            history,
            tasks,
            ..
        } = &*self.context;
        let mut apps = lock(&self.apps);
        let view = node.sharing(&id.into());
        let name = feed.own_node().or_else(|| view.as_ref()?.name.clone());
        if let Some(handle) = apps.get(&id) {
            let is_same = view
                .as_ref()
                .is_some_and(|view| view.incarnation == handle.incarnation);
            if is_same && name.as_ref() == Some(&handle.name) && !handle.inbox.is_closed() {
                return Some(handle.inbox.clone());
            }
            apps.remove(&id);
            history.retain(|app| app != id);
        }
        let (view, name) = (view?, name?);
        if view.name.is_none() && feed.location(id)?.master.is_none() {
            return None;
        }

        let (inbox, inputs) = mpsc::unbounded_channel();
        let (context, visible) = (self.context.clone(), Arc::<Mutex<Visible>>::default());
        let incarnation = view.incarnation;
        apps.insert(
            id,
            Handle {
                incarnation,
                name: name.clone(),
                inbox: inbox.clone(),
                visible: visible.clone(),
            },
        );
        tasks.spawn_finite("replicate an application", async move {
            while !inputs.is_closed() {
                match Task::load(context.clone(), id, incarnation, name.clone(), visible.clone()).await {
                    Ok(task) => return task.run(inputs).await,
                    Err(NodeError::NoSuchApp(_) | NodeError::NotOwner(_)) => return,
                    Err(error) => tracing::warn!(app = %id, %error, "cannot start replication; trying again"),
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
        Some(inbox)
    }

    fn wake(&self, id: ApplicationId) {
        if let Some(inbox) = self.inbox(id) {
            inbox.send(Input::Look).ok();
        }
    }

    fn wake_all(&self) {
        let mut ids: Vec<_> = lock(&self.apps).keys().copied().collect();
        ids.extend(self.feed().locations().into_iter().map(|(id, _)| id));
        ids.into_iter().for_each(|id| self.wake(id));
    }

    async fn watch_locations(self: Arc<Self>) {
        let (mut feed, mut known) = (self.feed().clone(), BTreeMap::new());
        loop {
            feed.own_node()
                .inspect(|name| self.network.tls.add_host_name(name));
            let former = std::mem::replace(&mut known, BTreeMap::from_iter(feed.locations()));
            for (id, _) in known
                .iter()
                .filter(|(id, location)| former.get(id) != Some(location))
            {
                self.wake(*id);
            }
            feed.changed().await;
        }
    }

    async fn watch_views(self: Arc<Self>) {
        let mut events = self.context.node.subscribe();
        self.wake_all();
        loop {
            match events.recv().await {
                Ok(NodeEvent::AppAdded(app) | NodeEvent::AppRemoved(app) | NodeEvent::Document(app)) => {
                    app.yarn().into_iter().for_each(|id| self.wake(id));
                }
                Ok(NodeEvent::Table(_) | NodeEvent::Drain) => {}
                Err(RecvError::Lagged(_)) => self.wake_all(),
                Err(RecvError::Closed) => return,
            }
        }
    }

    async fn deliver(self: Arc<Self>, mut events: mpsc::UnboundedReceiver<LinkEvent>) {
        while let Some(event) = events.recv().await {
            match event {
                LinkEvent::Received(from, frame) => match self.inbox(frame.envelope.app) {
                    Some(inbox) => drop(inbox.send(Input::Frame(from, frame))),
                    None => self.answer_without_task(&from, frame.envelope.app, &frame.envelope.message),
                },
                LinkEvent::Broken(node) => {
                    for handle in lock(&self.apps).values() {
                        handle.inbox.send(Input::LinkBroken(node.clone())).ok();
                    }
                }
            }
        }
    }

    fn answer_without_task(&self, to: &NodeName, id: ApplicationId, message: &Message) {
        self.feed().ask_about(id);
        // A view may hold data that a handover needs. So never answer "nothing" for one whose task has yet to start.
        let has_view = self.context.node.sharing(&id.into()).is_some();
        if let Some(reply) = message
            .blank_reply()
            .filter(|it| !has_view || matches!(it, Message::Refuse { .. }))
        {
            let mut frame = Frame::new(id, reply);
            frame.envelope.has_left = !has_view && self.feed().is_absent(id);
            self.context.links.send(to, frame);
        }
    }

    pub fn evicted(&self, id: ApplicationId) -> Vec<Evicted> {
        lock(&self.apps)
            .get(&id)
            .map(|handle| lock(&handle.visible).evicted.clone())
            .unwrap_or_default()
    }

    /// The daemons that this one follows or has stopped hearing from, and the stale views.
    pub fn status(&self) -> (Vec<SourceStatus>, Vec<StaleApp>) {
        let links = &self.context.links;
        let (mut peers, mut stale_apps) = (BTreeMap::<NodeName, SourceStatus>::new(), Vec::new());
        for (id, handle) in &*lock(&self.apps) {
            let Report {
                standing,
                silent,
                stale_since,
                document_error,
            } = lock(&handle.visible).report.clone();
            let Some(standing) = standing else { continue };
            let nodes = contact::depends_on(&standing);
            let is_shown =
                |node: &&NodeName| !matches!(standing, Standing::Leads(_)) || silent.contains_key(*node);
            for node in nodes.iter().filter(is_shown) {
                let (requests, error) = links.condition(node);
                let silence = silent.get(node);
                let error = error.or(silence.map(|_| format!("it says nothing about {id}")));
                let status = SourceStatus {
                    name: "peer".into(),
                    url: links.url(node),
                    ok: error.is_none(),
                    stale_seconds: silence.map_or(Some(0), |it| it.map(|time| time.as_secs())),
                    error,
                    requests,
                };
                if peers.get(node).is_none_or(|other| other.ok) {
                    peers.insert(node.clone(), status);
                }
            }
            if let Some(since) = stale_since {
                let (waiting_for, cause) = match document_error {
                    Some(error) => (
                        Vec::new(),
                        format!("this node lacks the latest document: {error}"),
                    ),
                    None => (
                        nodes.iter().map(ToString::to_string).collect(),
                        contact::explain(&standing, links),
                    ),
                };
                stale_apps.push(StaleApp {
                    app: id.to_string(),
                    since,
                    waiting_for,
                    cause,
                });
            }
        }
        (peers.into_values().collect(), stale_apps)
    }
}
