//! Docker's own record of a container. It has what the bundle leaves out, and it can be read while the engine
//! holds the container's lock or does not serve yet.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::spec::Spec;

const FILE_NAME: &str = "config.v2.json";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct DockerRecord {
    /// The engine removes it with the container.
    #[serde(skip)]
    pub dir: PathBuf,
    pub name: String,
    /// Its id, as `sha256:HEX`.
    pub image: String,
    pub driver: String,
    pub config: Config,
    pub has_been_started_before: bool,
    state: State,
    network_settings: NetworkSettings,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct State {
    pid: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct NetworkSettings {
    networks: Option<BTreeMap<String, Value>>,
}

/// An image has one too. A container's is what its starter gave, merged with its image's.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Config {
    pub env: Option<Vec<String>>,
    pub working_dir: String,
    pub stop_signal: Option<String>,
    /// As the starter named it.
    image: String,
    labels: Option<BTreeMap<String, String>>,
    healthcheck: Option<Healthcheck>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Healthcheck {
    test: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct HostConfig {
    pub restart_policy: RestartPolicy,
    log_config: LogConfig,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct RestartPolicy {
    pub name: String,
    /// 0 for no limit.
    pub maximum_retry_count: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct LogConfig {
    r#type: String,
}

impl DockerRecord {
    /// `None` if the engine is not Docker.
    pub fn find(spec: &Spec, runtime_id: &str) -> Result<Option<Self>> {
        // With every storage driver, the root filesystem is somewhere in Docker's data directory.
        let Ok(root) = spec.root() else { return Ok(None) };
        for data_dir in root.ancestors().skip(1) {
            if let Some(record) = Self::read(&data_dir.join("containers").join(runtime_id))? {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    pub fn read(dir: &Path) -> Result<Option<Self>> {
        let record: Option<Self> = read_json(&dir.join(FILE_NAME))?;
        Ok(record.map(|record| Self {
            dir: dir.into(),
            ..record
        }))
    }

    pub fn host_config(&self) -> Result<HostConfig> {
        Ok(read_json(&self.dir.join("hostconfig.json"))?.unwrap_or_default())
    }

    /// Docker's classic builder runs a step with no log, in an image that it names by its id.
    pub fn is_build_step(&self) -> Result<bool> {
        Ok(self.config.image == self.image && self.host_config()?.log_config.r#type == "none")
    }

    pub fn pid(&self) -> u32 {
        self.state.pid
    }

    pub fn address_on(&self, network: &str) -> Option<IpAddr> {
        let endpoint = self.network_settings.networks.as_ref()?.get(network)?;
        ["IPAddress", "GlobalIPv6Address"]
            .iter()
            .find_map(|key| endpoint[key].as_str()?.parse().ok())
    }

    pub fn has_health_check(&self) -> bool {
        let check = self.config.healthcheck.as_ref();
        let kind = check.and_then(|check| check.test.as_ref()?.first());
        kind.is_some_and(|kind| kind != "NONE")
    }
}

impl Config {
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.as_ref()?.get(name).map(String::as_str)
    }
}

/// `None` if there is no such file.
pub(super) fn read_json<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    let parsed = match std::fs::read(file) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
    };
    parsed
        .map(Some)
        .with_context(|| format!("cannot read {}", file.display()))
}
