//! What the rest of the daemon sees of replication and its keys.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use yarn_sysfs_base::quota::Semaphores;
use yarn_sysfs_client::ApplicationId;
use yarn_sysfs_client::wire::yarn::ClusterStatus;
use yarn_sysfs_net::keyring::Keyring;
use yarn_sysfs_net::{tls, token};
use yarn_sysfs_yarn::Host;
use yarn_sysfs_yarn::Yarn;
use yarn_sysfs_yarn::feed::MasterFeed;

use super::context::Context;
use super::history::History;
use super::leader::Leader;
use super::peers::Peers;
use super::report_queue::ReportQueue;
use super::reports::{Registrar, RegistrarError};
use super::stamp_store::StampStore;
use super::{jobs, stamps, sync};

const NEWS_HISTORY_BYTES: usize = 16 << 20;

/// The `[cluster]` table.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(default)]
pub struct Config {
    pub token_file: Option<PathBuf>,
    /// The port of other nodes' daemons. By default, this one's.
    pub peer_port: Option<u16>,
    pub tls: Option<tls::TlsConfig>,
}

/// Does nothing unless the daemon listens on TCP.
#[derive(Clone)]
pub struct Cluster(Option<Arc<Member>>);

struct Member {
    keyring: Arc<Keyring>,
    acceptor: Option<TlsAcceptor>,
    peers: Arc<Peers>,
    listen: SocketAddr,
    /// Set once replication has started.
    leader: OnceLock<Leader>,
}

impl Cluster {
    pub fn new(config: &Config, listen: Option<SocketAddr>, follows_yarn: bool) -> Result<Self> {
        let Some(listen) = listen else {
            return Ok(Self(None));
        };
        let Config {
            token_file,
            peer_port,
            tls,
        } = config;
        let Some(token_file) = token_file else {
            anyhow::bail!(
                "listening on TCP needs [cluster] token_file; make one with `yarn-sysfs token create FILE`"
            );
        };
        let port = peer_port.unwrap_or(listen.port());
        ensure!(
            port != 0 || !follows_yarn,
            "other nodes cannot find port 0; set [cluster] peer_port"
        );
        let keyring = Arc::new(Keyring::open(token_file)?);
        let acceptor = tls.as_ref().map(tls::acceptor).transpose()?;
        let peers = Arc::new(Peers::new(keyring.clone(), tls.as_ref(), port)?);
        Ok(Self(Some(Arc::new(Member {
            keyring,
            acceptor,
            peers,
            listen,
            leader: OnceLock::new(),
        }))))
    }

    /// Start `yarn` first.
    pub fn start(&self, host: &Host, yarn: &Yarn) -> Result<()> {
        let (Some(member), Some(state)) = (&self.0, yarn.state()) else {
            return Ok(());
        };
        let document_size = host.node.limits().document_size.0 as usize;
        let context = Arc::new(Context {
            waiting_reports: ReportQueue::default(),
            news_history: History::new(NEWS_HISTORY_BYTES),
            // A delta needs two versions.
            document_history: History::new(document_size.saturating_mul(2)),
            report_locks: Semaphores::new(1),
            stamps: StampStore::load(&host.store)?,
            node: host.node.clone(),
            feed: MasterFeed(state.clone()),
            peers: member.peers.clone(),
            replicas: watch::Sender::default(),
        });
        sync::start(&context, &host.tasks);
        stamps::start(&context, &host.tasks);
        host.tasks.spawn("replicate", jobs::run(context.clone()));
        member.leader.get_or_init(|| Leader::new(context));
        Ok(())
    }

    /// `None` unless this daemon listens on TCP and follows YARN.
    pub fn leader(&self) -> Option<&Leader> {
        self.0.as_ref()?.leader.get()
    }

    /// Waits until it is known which node leads. `None` if nothing passes between nodes.
    pub async fn registrar(&self, id: ApplicationId) -> Result<Option<Registrar>, RegistrarError> {
        match self.leader() {
            Some(leader) => Ok(Some(Registrar::acquire(leader.context.clone(), id).await?)),
            None => Ok(None),
        }
    }

    pub fn tls_acceptor(&self) -> Option<TlsAcceptor> {
        self.0.as_ref()?.acceptor.clone()
    }

    /// Checks a token against the keys in force.
    pub fn verify(&self, token: &str) -> Result<token::Claims, token::TokenError> {
        let member = self.0.as_ref().ok_or(token::TokenError::UnknownKey)?;
        token::verify(&member.keyring.keys(), token, yarn_sysfs_base::time::now_ms())
    }

    pub fn status(&self) -> Option<ClusterStatus> {
        let member = self.0.as_ref()?;
        let (keys, key_error) = member.keyring.current();
        Some(ClusterStatus {
            listen: Some(member.listen.to_string()),
            tls: member.acceptor.is_some(),
            key_ids: keys.ids(),
            key_error,
            peers: member.peers.status(),
            stale_apps: Vec::new(),
        })
    }
}
