//! What the operator has to show the daemons: the cluster's keys, or one token made from them.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::CertificateDer;
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_client::text;
use yarn_sysfs_net::authority;
use yarn_sysfs_net::keys::Keys;
use yarn_sysfs_net::token::{self, Scope};

const MAX_FILE_BYTES: u64 = 64 << 10;

/// Not `Debug`, so that it cannot reach a log.
pub enum Credential {
    Keys(Keys),
    Token(String),
}

impl Credential {
    /// The file is the cluster's key file, or holds one token.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let mut bytes = Vec::new();
            std::fs::File::open(path)?
                .take(MAX_FILE_BYTES)
                .read_to_end(&mut bytes)?;
            let text = text::decode(&bytes)?;
            let is_key_file = text.trim_start().starts_with('{');
            (!is_key_file).then(|| Self::token(&text)).transpose()
        };
        match read().with_context(|| format!("token file {}", path.display()))? {
            Some(token) => Ok(token),
            None => Ok(Self::Keys(Keys::load(path)?)),
        }
    }

    pub fn token(text: &str) -> Result<Self> {
        let token = text.trim();
        ensure!(
            token.starts_with("ys") && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "it is not one token, as `yarn-sysfs token print` makes"
        );
        Ok(Self::Token(token.into()))
    }

    /// A request carries no more rights than it needs.
    pub(crate) fn bearer(&self, scope: Scope) -> String {
        match self {
            Self::Keys(keys) => token::mint(keys, scope, Some(now_ms() + token::REQUEST_LIFE_MS)),
            Self::Token(token) if scope == Scope::Read => token::narrow_to_reading(token),
            Self::Token(token) => token.clone(),
        }
    }

    /// The cluster's own authorities. A token from release 0.2.0 names none.
    pub(crate) fn authorities(&self) -> Result<Vec<CertificateDer<'static>>> {
        match self {
            Self::Keys(keys) => Ok(authority::roots(keys)?
                .iter()
                .map(|root| root.der().clone())
                .collect()),
            Self::Token(token) => Ok(token::authorities(token)),
        }
    }
}
