//! The `[cluster]` table, and the keys and certificates that it names.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use yarn_sysfs_net::keyring::Keyring;
use yarn_sysfs_net::tls::{Tls, TlsConfig};

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default)]
pub struct Config {
    pub token_file: Option<PathBuf>,
    /// The port of other nodes' daemons. By default, this one's.
    pub peer_port: Option<u16>,
    pub tls: Option<TlsConfig>,
}

/// What a daemon that listens on TCP needs to talk to others. Cheap to clone.
#[derive(Clone)]
pub struct Network {
    pub listen: SocketAddr,
    pub peer_port: u16,
    pub keyring: Arc<Keyring>,
    pub tls: Arc<Tls>,
    /// This daemon's, for a peer that speaks another protocol.
    pub release: &'static str,
}

impl Config {
    /// Reads the keys and certificates. It connects to nothing.
    pub fn open(
        &self,
        listen: SocketAddr,
        follows_yarn: bool,
        mut host_names: Vec<String>,
        release: &'static str,
    ) -> Result<Network> {
        let token_file = self.token_file.as_ref().context(
            "listening on TCP needs [cluster] token_file; make one with `yarn-sysfs token create FILE`",
        )?;
        let peer_port = self.peer_port.unwrap_or(listen.port());
        ensure!(
            peer_port != 0 || !follows_yarn,
            "other nodes cannot find port 0; set [cluster] peer_port"
        );
        let keyring = Arc::new(Keyring::open(token_file)?);
        host_names.extend(["localhost".into(), listen.ip().to_string()]);
        host_names.extend(interface_addresses().context("cannot list this machine's addresses")?);
        let tls = Tls::new(self.tls.as_ref(), keyring.clone(), host_names)?.into();
        Ok(Network {
            listen,
            peer_port,
            keyring,
            tls,
            release,
        })
    }
}

fn interface_addresses() -> nix::Result<impl Iterator<Item = String>> {
    let addresses = nix::ifaddrs::getifaddrs()?.filter_map(|interface| interface.address);
    Ok(addresses.filter_map(|address| {
        let v4 = address.as_sockaddr_in().map(|it| it.ip().to_string());
        v4.or_else(|| Some(address.as_sockaddr_in6()?.ip().to_string()))
    }))
}
