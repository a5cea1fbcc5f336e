//! etcd with its data on the same disk as ours, used through its native gRPC API.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use anyhow::{Context, Result};
use prost::Message;
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;
use yarn_sysfs_net::http::crypto_provider;

use crate::grpc::Connection;
use crate::rig::{self, Process};
use crate::watchers::Arrivals;

const LEASE_SECONDS: i64 = 600;

pub struct Etcd {
    _processes: Vec<Process>,
    /// Each member's client port. The leader's is first.
    ports: Vec<u16>,
    tls: Option<Arc<ClientConfig>>,
    _dir: TempDir,
}

pub struct Client(Connection);

impl Etcd {
    /// One member, with no TLS.
    pub fn alone() -> Result<Self> {
        Self::start(1, false)
    }

    /// Three members, with TLS between them and to clients.
    pub fn cluster() -> Result<Self> {
        Self::start(3, true)
    }

    fn start(members: u16, has_tls: bool) -> Result<Self> {
        let dir = rig::scratch()?;
        let scheme = if has_tls { "https" } else { "http" };
        let url = |port: u16| format!("{scheme}://127.0.0.1:{port}");
        let ports: Vec<u16> = (0..members).map(|member| 2379 + 2 * member).collect();
        let peers: Vec<_> = ports
            .iter()
            .map(|port| format!("m{port}={}", url(port + 1)))
            .collect();
        let tls = has_tls.then(|| make_certificate(&dir)).transpose()?;
        let mut processes = Vec::new();
        for port in &ports {
            let mut command = Command::new("etcd");
            command.current_dir(&dir).args([
                format!("--name=m{port}"),
                format!("--listen-client-urls={}", url(*port)),
                format!("--advertise-client-urls={}", url(*port)),
                format!("--listen-peer-urls={}", url(port + 1)),
                format!("--initial-advertise-peer-urls={}", url(port + 1)),
                format!("--initial-cluster={}", peers.join(",")),
            ]);
            if has_tls {
                command.args(["--cert-file=cert.pem", "--key-file=key.pem", "--peer-auto-tls"]);
            }
            let spawned = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
            processes.push(Process(spawned.context("cannot run etcd")?));
        }
        let mut etcd = Self {
            _processes: processes,
            ports,
            tls,
            _dir: dir,
        };
        let leader = rig::wait_until("etcd's leader", || {
            (0..etcd.ports.len()).find(|member| etcd.leads(*member).unwrap_or(false))
        })?;
        etcd.ports.swap(0, leader);
        Ok(etcd)
    }

    fn leads(&self, member: usize) -> Result<bool> {
        let status = self.client(member)?.status()?;
        Ok(status.header.is_some_and(|it| it.member_id == status.leader))
    }

    /// Member 0 leads. The number wraps around.
    pub fn client(&self, member: usize) -> Result<Client> {
        let port = self.ports[member % self.ports.len()];
        rig::wait_until("etcd", || {
            let client = Client(Connection::open(port, self.tls.as_ref()).ok()?);
            // A first call finishes the handshake, for which etcd would not wait long.
            client.status().is_ok().then_some(client)
        })
    }

    /// Gives the sum of `number` over the values of the keys with this prefix, after each change.
    pub fn watch(&self, member: usize, prefix: &str, number: fn(&[u8]) -> Option<u64>) -> Result<Arrivals> {
        let Client(connection) = self.client(member)?;
        let range = KeyRange {
            key: prefix.into(),
            end: format!("{prefix}~"),
        };
        let mut call = connection.start("etcdserverpb.Watch/Watch", &Watch { range: Some(range) }, false)?;
        // The first message says that the watch exists.
        connection.next::<Events>(&mut call)?;
        let (arrived, arrivals) = mpsc::channel();
        std::thread::spawn(move || -> Result<()> {
            let (mut values, mut sum) = (HashMap::new(), 0);
            loop {
                for event in connection.next::<Events>(&mut call)?.events {
                    let KeyValue { key, value } = event.pair.unwrap_or_default();
                    let new = number(&value).filter(|_| !event.is_delete).unwrap_or(0);
                    sum = sum + new - values.insert(key, new).unwrap_or(0);
                }
                arrived.send((Some(sum), Instant::now()))?;
            }
        });
        Ok(arrivals)
    }
}

fn make_certificate(dir: &TempDir) -> Result<Arc<ClientConfig>> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
    std::fs::write(dir.path().join("cert.pem"), made.cert.pem())?;
    std::fs::write(dir.path().join("key.pem"), made.signing_key.serialize_pem())?;
    let mut roots = RootCertStore::empty();
    roots.add(made.cert.der().clone())?;
    let mut config = ClientConfig::builder_with_provider(crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into()];
    Ok(config.into())
}

impl Client {
    fn status(&self) -> Result<Status> {
        self.0.call("etcdserverpb.Maintenance/Status", &())
    }

    pub fn put(&self, key: &str, value: &str) -> Result<()> {
        self.put_with_lease(key, value, 0)
    }

    fn put_with_lease(&self, key: &str, value: &str, lease: i64) -> Result<()> {
        let (key, value) = (key.into(), value.into());
        self.0.call("etcdserverpb.KV/Put", &Put { key, value, lease })
    }

    /// As etcd's own recipes register a member: a key of its own under a lease. Its rank is the order of
    /// creation. Returns the lease.
    pub fn register(&self, prefix: &str, value: &str) -> Result<i64> {
        let seconds = Number { value: LEASE_SECONDS };
        let lease: Lease = self.0.call("etcdserverpb.Lease/LeaseGrant", &seconds)?;
        self.put_with_lease(&format!("{prefix}{:x}", lease.id), value, lease.id)?;
        Ok(lease.id)
    }

    pub fn revoke(&self, lease: i64) -> Result<()> {
        self.0
            .call("etcdserverpb.Lease/LeaseRevoke", &Number { value: lease })
    }
}

// The fields of etcd's messages that are used here.

#[derive(Message)]
struct Put {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
    #[prost(int64, tag = "3")]
    lease: i64,
}

#[derive(Message)]
struct Number {
    #[prost(int64, tag = "1")]
    value: i64,
}

#[derive(Message)]
struct Lease {
    #[prost(int64, tag = "2")]
    id: i64,
}

#[derive(Message)]
struct Status {
    #[prost(message, optional, tag = "1")]
    header: Option<Header>,
    #[prost(uint64, tag = "4")]
    leader: u64,
}

#[derive(Message)]
struct Header {
    #[prost(uint64, tag = "2")]
    member_id: u64,
}

#[derive(Message)]
struct Watch {
    #[prost(message, optional, tag = "1")]
    range: Option<KeyRange>,
}

#[derive(Message)]
struct KeyRange {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    end: String,
}

#[derive(Message)]
struct Events {
    #[prost(message, repeated, tag = "11")]
    events: Vec<Event>,
}

#[derive(Message)]
struct Event {
    #[prost(bool, tag = "1")]
    is_delete: bool,
    #[prost(message, optional, tag = "2")]
    pair: Option<KeyValue>,
}

#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes = "vec", tag = "5")]
    value: Vec<u8>,
}
