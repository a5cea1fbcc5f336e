//! Takes each change of an application to where it is decided: this node, or the application's leader.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsStream;
use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_client::wire::yarn::ClusterStatus;
use yarn_sysfs_client::{Address, AppId, ApplicationId};
use yarn_sysfs_node::table::{Change, NodeName, Outcome, RefusalKind};
use yarn_sysfs_node::{Node, NodeError, Precondition, Publication, Publish, Warning, Writer};
use yarn_sysfs_yarn::{Feed, Location};

use crate::config::Network;
use crate::replica::Evicted;
use crate::replication::{Call, Patience, Replication, Wanted};

/// How long a caller waits for the leader. Clients allow for more.
const LEADER_TIMEOUT: Duration = Duration::from_secs(20);

/// Cheap to clone.
#[derive(Clone)]
pub struct Tables {
    node: Node,
    network: Option<Network>,
    /// Only on a daemon that listens on TCP and follows YARN.
    replication: Option<Arc<Replication>>,
    feed: Option<Feed>,
    tasks: Tasks,
}

enum Route<'a> {
    Here,
    /// Its ApplicationMaster is unmanaged. It may span nodes, but none of them can be the leader.
    Unmanaged,
    Leader(&'a Arc<Replication>, ApplicationId),
}

/// How much a change depends on there being one order for all nodes.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// It is true already.
    Fact,
    /// Before the application has a master, it can be made here, and passed on later.
    Order,
    /// It gives out something that only one may have.
    Agreement,
    Document,
}

impl Tables {
    pub fn new(node: Node, network: Option<Network>, feed: Option<Feed>, tasks: Tasks) -> Result<Self> {
        let replicate = |(network, feed)| Replication::new(network, feed, node.clone(), tasks.clone());
        let replication = network.clone().zip(feed.clone()).map(replicate).transpose()?;
        if replication.is_none() {
            node.forget_staleness();
        }
        Ok(Self {
            node,
            network,
            replication,
            feed,
            tasks,
        })
    }

    /// Start following YARN first. `master_addresses` are those that the ResourceManager gives.
    pub fn start(&self, mut master_addresses: mpsc::UnboundedReceiver<Address>) {
        self.replication.iter().for_each(Replication::start);
        let this = self.clone();
        self.tasks.spawn_finite("write masters' addresses", async move {
            while let Some(address) = master_addresses.recv().await {
                this.tasks.spawn_finite(
                    "write a master's address",
                    this.clone().set_master_address(address),
                );
            }
        });
    }

    async fn set_master_address(self, address: Address) {
        let app = address.app_id.clone();
        match self
            .report(
                Writer::Yarn,
                &app,
                Change::MasterAddress(address.into()),
                Duration::ZERO,
            )
            .await
        {
            // A view that an ordinary user added gets nothing until the NodeManager has said whose it is.
            Ok(()) | Err(NodeError::NoSuchApp(_) | NodeError::NotOwner(_)) => {}
            Err(error) => tracing::warn!(%app, %error, "cannot write the master's address"),
        }
    }

    /// Makes a change. Across nodes, it succeeds once two of them have stored it.
    pub async fn change(&self, writer: Writer, app: &AppId, change: Change) -> Result<Outcome, NodeError> {
        self.make(
            writer,
            app,
            change,
            Patience::Until(Instant::now() + LEADER_TIMEOUT),
        )
        .await
    }

    /// Shows a fact here, and waits at most `wait` for other nodes. They get it later in any case.
    pub async fn report(
        &self,
        writer: Writer,
        app: &AppId,
        fact: Change,
        wait: Duration,
    ) -> Result<(), NodeError> {
        self.make(writer, app, fact, Patience::AtMost(Instant::now() + wait))
            .await
            .map(drop)
    }

    async fn make(
        &self,
        writer: Writer,
        app: &AppId,
        change: Change,
        patience: Patience,
    ) -> Result<Outcome, NodeError> {
        let need = match &change {
            fact if fact.is_fact() => Need::Fact,
            Change::Join { .. } => Need::Agreement,
            Change::SetAddress(new) if new.if_absent => Need::Agreement,
            _ => Need::Order,
        };
        loop {
            match self.route(app, need, patience.deadline()).await? {
                Route::Leader(replication, id) => {
                    self.node.check_room_for(writer, app, &change)?;
                    return call(replication, id, Wanted::Change(change), patience).await;
                }
                Route::Unmanaged if need == Need::Agreement => {
                    return Err(RefusalKind::Invalid.because(format!(
                        "{app} has an unmanaged ApplicationMaster, so it has no master's node to give out \
                         indexes or to decide --if-absent"
                    )).into());
                }
                Route::Here | Route::Unmanaged => {
                    let (replication, id) = (self.replication.clone(), app.yarn());
                    let is_alone = move || replication.zip(id).is_none_or(|(it, id)| !it.has(id));
                    if let Some(outcome) = self
                        .node
                        .change_table(writer, app, change.clone(), is_alone)
                        .await?
                    {
                        return Ok(outcome);
                    }
                }
            }
        }
    }

    /// Sets `service.json`, on every node of the application.
    pub async fn publish(&self, app: &AppId, mut publish: Publish) -> Result<Publication, NodeError> {
        let deadline = Instant::now() + LEADER_TIMEOUT;
        let may_span = self.replication.is_some() && app.yarn().is_some();
        if may_span && self.node.sharing(app).is_none() {
            // YARN is asked about an application only once it has a view.
            self.node.admit(app, publish.clone()).await?;
        }
        let (replication, id) = match self.route(app, Need::Document, deadline).await? {
            Route::Here => return self.node.publish(app, publish).await,
            Route::Unmanaged => {
                let mut publication = self.node.publish(app, publish).await?;
                let detail = "stays on this node, since its ApplicationMaster is unmanaged".into();
                publication.warnings.push(Warning {
                    place: "the document".into(),
                    detail,
                });
                return Ok(publication);
            }
            Route::Leader(replication, id) => (replication, id),
        };
        let precondition = std::mem::replace(&mut publish.precondition, Precondition::None);
        let document = self.node.admit(app, publish).await?;
        let wanted = Wanted::Publish(precondition, document.clone());
        let (changed, warnings) = match call(replication, id, wanted, Patience::Until(deadline)).await? {
            Outcome::Published { changed, warnings } => (changed, warnings),
            _ => (true, Vec::new()),
        };
        // A later publish may have replaced the document already. Return a version only if it is this document's.
        let shown = self.node.document(Writer::Yarn, app).await.ok().flatten();
        let version = shown
            .filter(|(bytes, _)| *bytes == document)
            .map(|(_, version)| version);
        Ok(Publication {
            changed,
            version,
            warnings,
        })
    }

    /// Waits until YARN has said enough.
    async fn route(&self, app: &AppId, need: Need, deadline: Instant) -> Result<Route<'_>, NodeError> {
        let (Some(replication), Some(id)) = (&self.replication, app.yarn()) else {
            return Ok(Route::Here);
        };
        let mut feed = replication.feed().clone();
        // A container may have added its view before this daemon has heard of the application.
        if need != Need::Fact && self.node.sharing(app).is_none() {
            let has_answered = timeout_at(deadline, feed.ask_node_manager()).await == Ok(true);
            if !has_answered && need == Need::Agreement {
                let unknown =
                    format!("{app} was not changed: the NodeManager has not said whether it runs here");
                return Err(RefusalKind::Unavailable.because(unknown).into());
            }
        }
        loop {
            let location = feed.location(id).unwrap_or_default();
            let Location {
                is_service,
                is_unmanaged,
                is_listed,
                is_answered,
                is_unknown_to_yarn,
                ..
            } = location;
            // A YARN service's master pushes its document to each node itself.
            if self.node.sharing(app).is_none() || need == Need::Document && is_service {
                return Ok(Route::Here);
            }
            if replication.spans_nodes(id) {
                return Ok(Route::Leader(replication, id));
            }
            if is_unmanaged {
                return Ok(Route::Unmanaged);
            }
            let has_no_master_yet = is_answered && !is_listed && location.master.is_none();
            if need == Need::Fact || is_unknown_to_yarn || need != Need::Agreement && has_no_master_yet {
                return Ok(Route::Here);
            }
            if timeout_at(deadline, feed.changed()).await.is_err() {
                let silent = if feed.own_node().is_none() {
                    "this node's NodeManager has not given its id"
                } else {
                    "the ResourceManager has not said on which node its master runs"
                };
                return Err(RefusalKind::Unavailable
                    .because(format!("{app} was not changed: {silent}"))
                    .into());
            }
        }
    }

    pub(crate) fn own_node(&self) -> Option<NodeName> {
        self.feed.as_ref()?.own_node()
    }

    /// This node's live members whose indexes have gone to others.
    pub(crate) fn evicted(&self, app: &AppId) -> Vec<Evicted> {
        self.replication
            .as_ref()
            .zip(app.yarn())
            .map(|(it, id)| it.evicted(id))
            .unwrap_or_default()
    }

    /// `None` unless this daemon listens on TCP.
    pub fn network(&self) -> Option<&Network> {
        self.network.as_ref()
    }

    /// Serves a connection from another daemon, until it ends.
    pub async fn accept_peer(&self, stream: TlsStream<TcpStream>) {
        if let Some(replication) = &self.replication {
            replication.accept(stream).await;
        }
    }

    pub fn status(&self) -> Option<ClusterStatus> {
        let network = self.network.as_ref()?;
        let (keys, key_error) = network.keyring.current();
        let (peers, stale_apps) = self
            .replication
            .as_ref()
            .map(|it| it.status())
            .unwrap_or_default();
        Some(ClusterStatus {
            listen: Some(network.listen.to_string()),
            tls: true,
            key_ids: keys.ids(),
            key_error,
            peers,
            stale_apps,
        })
    }
}

async fn call(
    replication: &Replication,
    id: ApplicationId,
    wanted: Wanted,
    patience: Patience,
) -> Result<Outcome, NodeError> {
    let (reply, replied) = oneshot::channel();
    replication.call(
        id,
        Call {
            wanted,
            patience,
            reply,
        },
    );
    // The task answers at the deadline, unless its view is blocked.
    match timeout_at(patience.deadline() + LEADER_TIMEOUT, replied).await {
        Ok(reply) => reply.unwrap_or(Err(NodeError::NoSuchApp(id.into()))),
        Err(_) => Err(NodeError::Blocked(id.into())),
    }
}
