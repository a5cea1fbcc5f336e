//! The first exchange on a connection: each end gives its protocol and its name, and proves that it has a key.
//!
//! A proof signs a secret of this one TLS session. So it is worth nothing elsewhere, and needs no clock.

use std::io;
use std::sync::{Arc, Mutex};

use ring::hmac;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;
use yarn_sysfs_base::lock;
use yarn_sysfs_client::Endpoint;
use yarn_sysfs_net::keys::Keys;
use yarn_sysfs_net::tls::PEER_PROTOCOL;
use yarn_sysfs_node::table::NodeName;

use super::frame::{parse, read_parts, write_parts};
use crate::config::Network;

/// A release speaks its own version and the one before, so that a cluster can be rolled.
const VERSIONS: [u32; 1] = [1];
const MAX_BYTES: u32 = 4096;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Greeting {
    versions: Vec<u32>,
    release: String,
    node: NodeName,
    /// One for each of its keys.
    proofs: Vec<[u8; 32]>,
}

/// The other end of a connection.
pub struct Peer {
    pub node: NodeName,
    /// What its proofs sign.
    signed: Vec<u8>,
    proofs: Vec<[u8; 32]>,
    /// The keys that they were last checked against.
    checked: Mutex<Option<Arc<Keys>>>,
}

impl Peer {
    /// Fails unless it has proved one of `keys`. So retiring a key ends the connections that rest on it.
    pub fn check(&self, keys: Arc<Keys>) -> io::Result<()> {
        let mut checked = lock(&self.checked);
        let proves = |key| {
            self.proofs
                .iter()
                .any(|proof| hmac::verify(&key, &self.signed, proof).is_ok())
        };
        if !checked.as_ref().is_some_and(|it| Arc::ptr_eq(it, &keys)) && !signers(&keys).any(proves) {
            return Err(io::Error::other("its key file has no key in common with ours"));
        }
        *checked = Some(keys);
        Ok(())
    }
}

fn signers(keys: &Keys) -> impl Iterator<Item = hmac::Key> {
    keys.derive("peer proof")
        .map(|secret| hmac::Key::new(hmac::HMAC_SHA256, &secret))
}

/// An error names the mismatch, if there is one.
pub async fn exchange(
    stream: &mut TlsStream<TcpStream>,
    network: &Network,
    own: NodeName,
) -> io::Result<Peer> {
    let refuse = |why: &str| Err(io::Error::other(why));
    if stream.get_ref().1.alpn_protocol() != Some(PEER_PROTOCOL) {
        return refuse("it lacks the protocol between daemons: it runs release 0.2.0 and needs an upgrade");
    }
    let (own_secret, peers_secret) = session_secrets(stream)?;
    let keys = network.keyring.keys();
    let sign = |key| {
        hmac::sign(&key, &own_secret)
            .as_ref()
            .try_into()
            .expect("it is SHA-256")
    };
    let greeting = Greeting {
        versions: VERSIONS.into(),
        release: network.release.into(),
        node: own,
        proofs: signers(&keys).map(sign).collect(),
    };
    write_parts(stream, &[&serde_json::to_vec(&greeting)?], &[]).await?;

    let (json, _) = read_parts(stream, MAX_BYTES, 0).await?;
    let Greeting {
        versions,
        release,
        node,
        proofs,
    } = parse(&json).map_err(io::Error::other)?;
    if !versions.iter().any(|version| VERSIONS.contains(version)) {
        let own = network.release;
        return refuse(&format!(
            "its release, {release:.40?}, has no protocol in common with {own}"
        ));
    }
    let peer = Peer {
        node,
        signed: peers_secret,
        proofs,
        checked: Mutex::default(),
    };
    peer.check(keys)?;
    if Endpoint::new(&peer.node, 1).is_err() {
        return refuse("it has not yet heard from its NodeManager");
    }
    Ok(peer)
}

/// What this end signs, and what the other does. They differ, so that a proof cannot be sent back.
fn session_secrets(stream: &TlsStream<TcpStream>) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let export = |end: &str| {
        let (secret, context) = (vec![0; 32], Some(end.as_bytes()));
        let label = b"EXPORTER-yarn-sysfs-peer";
        let exported = match stream {
            TlsStream::Client(stream) => stream.get_ref().1.export_keying_material(secret, label, context),
            TlsStream::Server(stream) => stream.get_ref().1.export_keying_material(secret, label, context),
        };
        exported.map_err(io::Error::other)
    };
    match stream {
        TlsStream::Client(_) => Ok((export("client")?, export("server")?)),
        TlsStream::Server(_) => Ok((export("server")?, export("client")?)),
    }
}
