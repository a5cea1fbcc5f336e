//! Keeps a connection to each daemon that this one has something to say to.
//!
//! A message may be lost, and a later one of its kind replaces it in the queue. So a peer that is
//! slow or away holds a few messages for each application, and no more.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::mem::{Discriminant, discriminant};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsStream;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::lock;
use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_client::{ApplicationId, Endpoint};
use yarn_sysfs_net::tls;
use yarn_sysfs_node::Node;
use yarn_sysfs_node::table::NodeName;
use yarn_sysfs_yarn::Feed;

use super::frame::Frame;
use super::greeting::{self, Peer};
use crate::config::Network;
use crate::replica::Message;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
/// The kernel gives a connection up when what was sent has gone unacknowledged for this long.
const UNACKNOWLEDGED_TIMEOUT_MS: u32 = 4000;
/// Followers speak far more often, so a link that is quiet for this long is not needed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const REDIAL: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(500));

pub enum LinkEvent {
    Received(NodeName, Box<Frame>),
    /// What was on its way to or from this node may be lost.
    Broken(NodeName),
}

pub struct Links {
    network: Network,
    feed: Feed,
    node: Node,
    tasks: Tasks,
    events: mpsc::UnboundedSender<LinkEvent>,
    links: Mutex<HashMap<NodeName, Arc<Link>>>,
}

struct Link {
    state: Mutex<LinkState>,
    changed: Notify,
}

type Slot = (ApplicationId, Discriminant<Message>);

struct LinkState {
    order: VecDeque<Slot>,
    queued: HashMap<Slot, Frame>,
    /// Both ends may dial at once. Each reads every connection, and writes to the latest that is still open.
    connections: Vec<u64>,
    last_connection: u64,
    used_at: Instant,
    sent: u64,
    error: Option<String>,
}

impl Links {
    pub fn new(
        network: Network,
        feed: Feed,
        node: Node,
        tasks: Tasks,
        events: mpsc::UnboundedSender<LinkEvent>,
    ) -> Arc<Self> {
        Arc::new(Self {
            network,
            feed,
            node,
            tasks,
            events,
            links: Mutex::default(),
        })
    }

    pub fn send(self: &Arc<Self>, to: &NodeName, frame: Frame) {
        let link = self.link(to);
        let mut state = lock(&link.state);
        let slot = (frame.envelope.app, discriminant(&frame.envelope.message));
        if state.queued.insert(slot, frame).is_none() {
            state.order.push_back(slot);
        }
        link.changed.notify_waiters();
    }

    /// How many messages it has been sent, and what is wrong with the link, if anything is known to be.
    pub fn condition(&self, node: &NodeName) -> (u64, Option<String>) {
        let links = lock(&self.links);
        let state = links.get(node).map(|link| lock(&link.state));
        state
            .map(|state| (state.sent, state.error.clone()))
            .unwrap_or_default()
    }

    pub fn url(&self, node: &str) -> String {
        let endpoint = Endpoint::new(node, self.network.peer_port);
        endpoint.map_or_else(|_| node.into(), |endpoint| format!("https://{endpoint}"))
    }

    /// Serves a connection that another daemon has made, until it ends.
    pub async fn accept(self: &Arc<Self>, mut stream: TlsStream<TcpStream>) {
        match self.greet(&mut stream).await {
            Ok(peer) => self.converse(&self.link(&peer.node), &peer, stream).await,
            // The node that dialled reports it.
            Err(error) => tracing::debug!(%error, "refused a peer"),
        }
    }

    fn link(self: &Arc<Self>, node: &NodeName) -> Arc<Link> {
        let mut links = lock(&self.links);
        let link = links.entry(node.clone()).or_insert_with(|| {
            let state = LinkState {
                order: VecDeque::new(),
                queued: HashMap::new(),
                connections: Vec::new(),
                last_connection: 0,
                used_at: Instant::now(),
                sent: 0,
                error: None,
            };
            let link = Arc::new(Link {
                state: state.into(),
                changed: Notify::new(),
            });
            self.tasks
                .spawn_finite("keep a link up", self.clone().keep_up(node.clone(), link.clone()));
            link
        });
        lock(&link.state).used_at = Instant::now();
        link.clone()
    }

    /// Dials whenever something is queued and there is no connection.
    async fn keep_up(self: Arc<Self>, node: NodeName, link: Arc<Link>) {
        let mut backoff = REDIAL;
        loop {
            let changed = link.changed.notified();
            let (must_dial, is_idle) = {
                let state = lock(&link.state);
                let is_down = state.connections.is_empty();
                (
                    is_down && !state.order.is_empty(),
                    is_down && state.used_at.elapsed() > IDLE_TIMEOUT,
                )
            };
            if is_idle {
                lock(&self.links).remove(&node);
                return;
            }
            if !must_dial {
                timeout(IDLE_TIMEOUT, changed).await.ok();
                continue;
            }
            match self.dial(&node).await {
                Ok((peer, stream)) => {
                    let began = Instant::now();
                    self.converse(&link, &peer, stream).await;
                    if began.elapsed() > GREETING_TIMEOUT {
                        backoff = REDIAL;
                    }
                }
                Err(error) => {
                    let cause = error.get_ref().and_then(|inner| inner.downcast_ref());
                    let named = cause.map(|cause| tls::mismatch(cause, self.network.tls.is_of_site()));
                    link.fail(&node, named.unwrap_or_else(|| error.to_string()));
                }
            }
            backoff.sleep().await;
        }
    }

    async fn dial(&self, node: &NodeName) -> io::Result<(Peer, TlsStream<TcpStream>)> {
        let Endpoint { host, port } =
            Endpoint::new(node, self.network.peer_port).map_err(io::Error::other)?;
        let silent = |_| io::Error::other("it does not answer");
        // The name is looked up first, so that a slow resolver does not count against the connection.
        let addresses: Vec<_> = tokio::net::lookup_host((host.as_str(), port)).await?.collect();
        let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(&*addresses))
            .await
            .map_err(silent)??;
        stream.set_nodelay(true)?;
        let handshake = timeout(GREETING_TIMEOUT, self.network.tls.connect(&host, stream));
        let mut stream = handshake.await.map_err(silent)??;
        let peer = self.greet(&mut stream).await?;
        if peer.node != *node {
            return Err(io::Error::other(format!(
                "the daemon there is that of {}",
                peer.node
            )));
        }
        Ok((peer, stream))
    }

    async fn greet(&self, stream: &mut TlsStream<TcpStream>) -> io::Result<Peer> {
        sockopt::set_tcp_user_timeout(stream.get_ref().0, UNACKNOWLEDGED_TIMEOUT_MS)?;
        let own = self.feed.own_node().unwrap_or_default();
        let exchange = timeout(GREETING_TIMEOUT, greeting::exchange(stream, &self.network, own));
        exchange
            .await
            .map_err(|_| io::Error::other("it does not answer"))?
    }

    async fn converse(&self, link: &Link, peer: &Peer, stream: TlsStream<TcpStream>) {
        let connection = {
            let mut state = lock(&link.state);
            state.last_connection += 1;
            let connection = state.last_connection;
            state.connections.push(connection);
            if state.error.take().is_some() {
                tracing::info!(node = &*peer.node, "a peer answers again");
            }
            connection
        };
        let (mut reader, mut writer) = tokio::io::split(stream);
        let used_at = Mutex::new(Instant::now());
        let idle = async {
            while lock(&used_at).elapsed() < IDLE_TIMEOUT {
                sleep(IDLE_TIMEOUT / 2).await;
            }
        };
        tokio::select! {
            _ = self.receive(link, peer, &mut reader, &used_at) => {}
            _ = self.transmit(link, connection, peer, &mut writer, &used_at) => {}
            () = idle => {}
        }
        {
            let mut state = lock(&link.state);
            // What is queued would be out of date when it arrives. Its senders hear of the break.
            if state.connections.last() == Some(&connection) {
                state.order.clear();
                state.queued.clear();
            }
            state.connections.retain(|other| *other != connection);
        }
        link.changed.notify_waiters();
        self.events.send(LinkEvent::Broken(peer.node.clone())).ok();
    }

    async fn receive(
        &self,
        link: &Link,
        peer: &Peer,
        reader: &mut (impl AsyncRead + Unpin),
        used_at: &Mutex<Instant>,
    ) -> io::Result<()> {
        loop {
            let frame = Frame::read(reader, self.node.limits().document_size.0).await?;
            *lock(used_at) = Instant::now();
            peer.check(self.network.keyring.keys())?;
            match frame {
                Ok(frame) => {
                    lock(&link.state).error = None;
                    self.events
                        .send(LinkEvent::Received(peer.node.clone(), frame.into()))
                        .ok();
                }
                Err(fault) => link.fail(&peer.node, format!("its message was refused: {fault}")),
            }
        }
    }

    async fn transmit(
        &self,
        link: &Link,
        connection: u64,
        peer: &Peer,
        writer: &mut (impl AsyncWrite + Unpin),
        used_at: &Mutex<Instant>,
    ) -> io::Result<()> {
        loop {
            let changed = link.changed.notified();
            let Some(frame) = link.next_frame(connection) else {
                changed.await;
                continue;
            };
            peer.check(self.network.keyring.keys())?;
            frame.write(writer).await?;
            *lock(used_at) = Instant::now();
        }
    }
}

impl Link {
    fn next_frame(&self, connection: u64) -> Option<Frame> {
        let mut state = lock(&self.state);
        if state.connections.last() != Some(&connection) {
            return None;
        }
        let slot = state.order.pop_front()?;
        state.sent += 1;
        state.queued.remove(&slot)
    }

    fn fail(&self, node: &str, error: String) {
        if lock(&self.state).error.replace(error.clone()).is_none() {
            tracing::warn!(node, error, "cannot talk to a peer");
        }
    }
}
