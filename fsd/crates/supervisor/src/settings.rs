//! What the supervisor needs from the program that it supervises.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::logging;

/// The config as it was read. The supervisor hands it to its children and its successor without looking inside.
pub trait Sources: Clone + Serialize + DeserializeOwned + Send + 'static {
    /// The release of this binary.
    fn release() -> &'static str;

    /// The same flags, with the config file as it is now.
    fn read_again(&self) -> Result<Self>;

    fn settings(&self) -> Result<Settings>;
}

/// The part of the config that the supervisor uses.
pub struct Settings {
    pub dirs: Dirs,
    pub listen: Option<SocketAddr>,
    pub executor: Option<PathBuf>,
    pub log: logging::Config,
    pub warnings: Vec<String>,
}
