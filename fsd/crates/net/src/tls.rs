//! The server's side of TLS on the TCP listener.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

/// The `[cluster.tls]` table.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct TlsConfig {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    /// What peers' certificates are checked against. By default, the system's trust store.
    pub ca_file: Option<PathBuf>,
}

pub fn acceptor(config: &TlsConfig) -> anyhow::Result<TlsAcceptor> {
    let (cert_file, key_file) = (config.cert_file.display(), config.key_file.display());
    let chain = CertificateDer::pem_slice_iter(read_pem(&config.cert_file)?.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .with_context(|| format!("{cert_file} is not valid PEM"))?;
    if chain.is_empty() {
        bail!("{cert_file} holds no PEM certificate");
    }
    // The parser's own error can quote a line of the key.
    let Ok(key) = PrivateKeyDer::from_pem_slice(read_pem(&config.key_file)?.as_bytes()) else {
        bail!("{key_file} holds no unencrypted PEM private key");
    };
    let server = rustls::ServerConfig::builder_with_provider(crate::http::crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .with_context(|| format!("cannot use the key {key_file} with the certificate {cert_file}"))?;
    Ok(Arc::new(server).into())
}

fn read_pem(path: &Path) -> anyhow::Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = yarn_sysfs_client::text::decode(&bytes);
    Ok(text
        .with_context(|| format!("{} is not PEM text", path.display()))?
        .into())
}
