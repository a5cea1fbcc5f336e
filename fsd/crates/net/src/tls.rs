//! TLS on the TCP listener, and towards other daemons: with the cluster's own authority, or the site's.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use rustls_platform_verifier::BuilderVerifierExt;
use serde::Deserialize;
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use yarn_sysfs_base::lock;

use crate::authority;
use crate::http::crypto_provider;
use crate::keyring::Keyring;
use crate::keys::Keys;
use crate::pem;

/// The ALPN name by which a daemon asks for the protocol between daemons, and not for HTTP.
pub const PEER_PROTOCOL: &[u8] = b"yarn-sysfs-peer";
const HTTP_PROTOCOL: &[u8] = b"http/1.1";

/// The `[cluster.tls]` table.
#[derive(Clone, Debug, Deserialize)]
pub struct TlsConfig {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    /// What peers' certificates are checked against. By default, the system's trust store.
    pub ca_file: Option<PathBuf>,
}

pub struct Tls(Source);

enum Source {
    Site(Ends),
    Keys(Arc<Keyring>, Mutex<Issued>),
}

struct Issued {
    keys: Arc<Keys>,
    host_names: Vec<String>,
    /// `None` after a change, until they are needed.
    ends: Option<Ends>,
}

#[derive(Clone)]
struct Ends {
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl Tls {
    /// Without `site`, the daemon issues itself a certificate for `host_names`.
    pub fn new(site: Option<&TlsConfig>, keyring: Arc<Keyring>, host_names: Vec<String>) -> Result<Self> {
        if let Some(site) = site {
            return Ok(Self(Source::Site(Ends::of_site(site)?)));
        }
        let keys = keyring.keys();
        let ends = Some(Ends::of_keys(&keys, &host_names)?);
        Ok(Self(Source::Keys(
            keyring,
            Mutex::new(Issued {
                keys,
                host_names,
                ends,
            }),
        )))
    }

    /// Makes the daemon's own certificate good for one more name.
    pub fn add_host_name(&self, name: &str) {
        let Source::Keys(_, issued) = &self.0 else { return };
        let mut issued = lock(issued);
        if !issued.host_names.iter().any(|known| known == name) {
            issued.host_names.push(name.into());
            issued.ends = None;
        }
    }

    pub fn is_of_site(&self) -> bool {
        matches!(self.0, Source::Site(_))
    }

    /// A change of the key file gives a new certificate.
    fn ends(&self) -> io::Result<Ends> {
        match &self.0 {
            Source::Site(ends) => Ok(ends.clone()),
            Source::Keys(keyring, issued) => {
                let (keys, mut issued) = (keyring.keys(), lock(issued));
                let ends = match issued.ends.take().filter(|_| Arc::ptr_eq(&keys, &issued.keys)) {
                    Some(ends) => ends,
                    None => Ends::of_keys(&keys, &issued.host_names).map_err(io::Error::other)?,
                };
                issued.keys = keys;
                Ok(issued.ends.insert(ends).clone())
            }
        }
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        Ok(self.ends()?.acceptor.accept(stream).await?.into())
    }

    /// Asks for [`PEER_PROTOCOL`].
    pub async fn connect(&self, host: &str, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let name = if self.is_of_site() {
            host
        } else {
            authority::COMMON_NAME
        };
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        Ok(self.ends()?.connector.connect(name, stream).await?.into())
    }
}

impl Ends {
    fn of_keys(keys: &Keys, host_names: &[String]) -> Result<Self> {
        let (chain, key) = authority::issue(keys, host_names).context("cannot issue a certificate")?;
        let server = ServerConfig::builder_with_provider(crypto_provider().into())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        let roots = authority::roots(keys)?
            .iter()
            .map(|root| root.der().clone())
            .collect();
        Self::new(server, Some(roots))
    }

    fn of_site(
        TlsConfig {
            cert_file,
            key_file,
            ca_file,
        }: &TlsConfig,
    ) -> Result<Self> {
        let certificates = |path: &Path| pem::certificates(path).with_context(|| path.display().to_string());
        let chain = certificates(cert_file)?;
        let text = pem::read(key_file).with_context(|| format!("cannot read {}", key_file.display()))?;
        let (cert_file, key_file) = (cert_file.display(), key_file.display());
        // The parser's own error can quote a line of the key.
        let Ok(key) = PrivateKeyDer::from_pem_slice(text.as_bytes()) else {
            bail!("{key_file} holds no unencrypted PEM private key");
        };
        let server = ServerConfig::builder_with_provider(crypto_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .with_context(|| format!("cannot use the key {key_file} with the certificate {cert_file}"))?;
        Self::new(server, ca_file.as_deref().map(certificates).transpose()?)
    }

    /// Without `roots`, peers are checked against the system's trust store.
    fn new(mut server: ServerConfig, roots: Option<Vec<CertificateDer<'static>>>) -> Result<Self> {
        server.alpn_protocols = vec![PEER_PROTOCOL.into(), HTTP_PROTOCOL.into()];
        let client = ClientConfig::builder_with_provider(crypto_provider().into())
            .with_safe_default_protocol_versions()?;
        let client = match roots {
            Some(roots) => {
                let mut store = RootCertStore::empty();
                roots.into_iter().try_for_each(|root| store.add(root))?;
                client.with_root_certificates(store)
            }
            None => client.with_platform_verifier()?,
        };
        let mut client = client.with_no_client_auth();
        client.alpn_protocols = vec![PEER_PROTOCOL.into()];
        Ok(Self {
            acceptor: Arc::new(server).into(),
            connector: Arc::new(client).into(),
        })
    }
}

/// Names the mismatch behind a daemon's failed handshake. `is_of_site` says what the caller trusts.
pub fn mismatch(error: &rustls::Error, is_of_site: bool) -> String {
    match error {
        rustls::Error::InvalidMessage(_) => {
            "it does not speak TLS: it runs release 0.2.0 and needs an upgrade, or it is another program"
                .into()
        }
        rustls::Error::InvalidCertificate(cause) if is_of_site => {
            format!("its TLS certificate is not accepted ({cause}); set [cluster.tls] on all nodes or none")
        }
        rustls::Error::InvalidCertificate(_) => {
            "its TLS certificate was not made with our keys: its key file is another, or it has [cluster.tls]"
                .into()
        }
        _ => format!("the TLS handshake failed: {error}"),
    }
}
