//! The token file: the secret keys that every daemon of a cluster shares.
//!
//! It holds several keys during a rotation. Fields that this release does not know are kept.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::rand::{SecureRandom, SystemRandom};
use ring::{hkdf, hmac};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use yarn_sysfs_base::atomic_file::Rewrite;

const FORMAT_VERSION: u32 = 1;
const SECRET_BYTES: usize = 32;
const MAX_FILE_BYTES: u64 = 64 << 10;
/// A token carries one signature for each key.
pub const MAX_KEYS: usize = 8;

#[derive(Debug, thiserror::Error)]
#[error("token file {}: {cause}", path.display())]
pub struct KeyFileError {
    path: PathBuf,
    cause: String,
}

/// Not `Debug`, so that it cannot reach a log.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keys {
    version: u32,
    /// Oldest first.
    keys: Vec<Key>,
    #[serde(flatten)]
    extra: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Key {
    /// Only for people, to see which nodes have a new key.
    id: u32,
    secret: String,
    #[serde(flatten)]
    extra: Map<String, Value>,
}

impl Key {
    fn generate(id: u32) -> Result<Self, String> {
        let mut secret = [0; SECRET_BYTES];
        SystemRandom::new()
            .fill(&mut secret)
            .map_err(|_| "the system gave no random numbers")?;
        Ok(Self {
            id,
            secret: BASE64.encode(secret),
            extra: Map::new(),
        })
    }
}

impl Keys {
    pub fn generate() -> Result<Self, String> {
        Ok(Self {
            version: FORMAT_VERSION,
            keys: vec![Key::generate(1)?],
            extra: Map::new(),
        })
    }

    /// No error repeats any of the file's text.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Format {
            version: u32,
        }
        let foreign = |cause| format!("{cause}; make the file with `yarn-sysfs token create`");
        let text = yarn_sysfs_client::text::decode(bytes).map_err(|error| foreign(error.to_string()))?;
        let Format { version } = crate::http::parse_json(text.as_bytes()).map_err(foreign)?;
        if version > FORMAT_VERSION {
            return Err(format!(
                "it has format version {version}, and this release reads {FORMAT_VERSION}"
            ));
        }
        let keys: Self = crate::http::parse_json(text.as_bytes()).map_err(foreign)?;
        if !(1..=MAX_KEYS).contains(&keys.keys.len()) {
            return Err(format!("it must hold 1 to {MAX_KEYS} keys"));
        }
        match keys
            .keys
            .iter()
            .find(|key| key.secret.trim().len() < SECRET_BYTES)
        {
            Some(key) => Err(format!(
                "the secret of key {} is under {SECRET_BYTES} characters",
                key.id
            )),
            None => Ok(keys),
        }
    }

    pub fn ids(&self) -> Vec<u32> {
        self.keys.iter().map(|key| key.id).collect()
    }

    pub(crate) fn signers(&self) -> impl Iterator<Item = hmac::Key> {
        self.keys
            .iter()
            .map(|key| hmac::Key::new(hmac::HMAC_SHA256, key.secret.trim().as_bytes()))
    }

    /// One secret for each key, oldest first. It tells nothing of the key, or of those for another purpose.
    pub fn derive(&self, purpose: &str) -> impl Iterator<Item = [u8; 32]> {
        self.keys.iter().map(move |key| {
            let mut secret = [0; 32];
            hkdf::Salt::new(hkdf::HKDF_SHA256, b"yarn-sysfs")
                .extract(key.secret.trim().as_bytes())
                .expand(&[purpose.as_bytes()], hkdf::HKDF_SHA256)
                .and_then(|material| material.fill(&mut secret))
                .expect("the length is that of the hash");
            secret
        })
    }

    pub fn add_key(&mut self) -> Result<(), String> {
        if self.keys.len() >= MAX_KEYS {
            return Err(format!(
                "it holds {MAX_KEYS} keys already; run `yarn-sysfs token retire` first"
            ));
        }
        let id = self
            .keys
            .iter()
            .map(|key| key.id)
            .max()
            .unwrap_or(0)
            .saturating_add(1);
        self.keys.push(Key::generate(id)?);
        Ok(())
    }

    pub fn keep_newest(&mut self) {
        self.keys.drain(..self.keys.len() - 1);
    }

    pub fn load(path: &Path) -> Result<Self, KeyFileError> {
        let read = || {
            let file = File::options()
                .read(true)
                .custom_flags(libc::O_NONBLOCK)
                .open(path)?;
            if file.metadata()?.mode() & 0o027 != 0 {
                return Err(io::Error::other(
                    "other users have access to it; run chmod 600 on it",
                ));
            }
            let mut bytes = Vec::new();
            file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
            Self::parse(&bytes).map_err(io::Error::other)
        };
        read().map_err(blame(path))
    }

    /// Makes a file with one new key. An existing file is never replaced.
    pub fn create(path: &Path) -> Result<Self, KeyFileError> {
        let create = || {
            let keys = Self::generate().map_err(io::Error::other)?;
            keys.draft(path)?
                .commit_new()
                .map_err(|error| match error.kind() {
                    io::ErrorKind::AlreadyExists => io::Error::other("it exists; `token rotate` adds a key"),
                    _ => error,
                })?;
            Ok(keys)
        };
        create().map_err(blame(path))
    }

    /// Replaces the file in one step, keeping its owner and mode, so that a daemon can read it at any moment.
    pub fn update(
        path: &Path,
        change: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<Self, KeyFileError> {
        let mut keys = Self::load(path)?;
        let update = || {
            change(&mut keys).map_err(io::Error::other)?;
            keys.draft(path)?.commit()
        };
        update().map_err(blame(path))?;
        Ok(keys)
    }

    fn draft(&self, path: &Path) -> io::Result<Rewrite> {
        Rewrite::new(path, 0o600, &yarn_sysfs_base::json(self))
    }
}

fn blame(path: &Path) -> impl Fn(io::Error) -> KeyFileError {
    move |error| KeyFileError {
        path: path.into(),
        cause: error.to_string(),
    }
}
