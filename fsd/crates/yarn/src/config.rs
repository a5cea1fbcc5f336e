//! The `[yarn]` table.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de::Error};
use yarn_sysfs_base::span::Span;
use yarn_sysfs_hadoop::client::ClientSettings;
use yarn_sysfs_hadoop::conf::HadoopConf;

const SHORTEST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Config {
    /// How often the NodeManager is asked, and the ResourceManager where no peer can tell.
    #[serde(deserialize_with = "interval")]
    pub poll_interval: Duration,
    #[serde(deserialize_with = "interval")]
    pub service_interval: Duration,
    /// For a service that is stable and has not changed for a while. By default, five `service_interval`s.
    #[serde(deserialize_with = "some_interval")]
    quiet_service_interval: Option<Duration>,
    #[serde(deserialize_with = "interval")]
    pub request_timeout: Duration,
    /// By default, `yarn.webapp.api-service.enable` of the site files.
    pub services_api: Option<bool>,
    /// What Hadoop's certificates are checked against. By default, the system's trust store.
    pub ca_file: Option<PathBuf>,
    /// The name given to Hadoop's simple authentication. By default, the daemon's own.
    pub user: Option<String>,
    /// The Kerberos principal, in which `_HOST` stands for this machine. By default, the NodeManager's.
    pub principal: Option<String>,
    /// By default, the NodeManager's.
    pub keytab: Option<PathBuf>,
    /// The account that containers run as, where the site files do not tell.
    pub container_user: Option<String>,
    /// The exclusive node label that marks a drain, where the cluster has labels on. Empty for none.
    #[serde(deserialize_with = "label")]
    pub drain_label: String,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            poll_interval: Duration::from_secs(1),
            service_interval: Duration::from_secs(2),
            quiet_service_interval: None,
            request_timeout: Duration::from_secs(10),
            services_api: None,
            ca_file: None,
            user: None,
            principal: None,
            keytab: None,
            container_user: None,
            drain_label: "yarn-sysfs-drain".into(),
        }
    }
}

impl Config {
    pub fn uses_services_api(&self, conf: &HadoopConf) -> bool {
        self.services_api
            .unwrap_or_else(|| conf.is_true("yarn.webapp.api-service.enable"))
    }

    pub(crate) fn quiet_service_interval(&self) -> Duration {
        self.quiet_service_interval
            .unwrap_or(self.service_interval * 5)
            .max(self.service_interval)
    }

    pub fn client_settings(&self) -> ClientSettings {
        ClientSettings {
            ca_file: self.ca_file.clone(),
            user: self.user.clone(),
            principal: self.principal.clone(),
            keytab: self.keytab.clone(),
            request_timeout: self.request_timeout,
        }
    }
}

/// Hadoop's rule for the name of a label.
fn label<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let name = String::deserialize(deserializer)?.trim().to_owned();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if name.len() <= 255 && !name.starts_with(['-', '_']) && name.chars().all(is_allowed) {
        return Ok(name);
    }
    Err(D::Error::custom(
        "a label is up to 255 letters, digits, '-' and '_', and starts with a letter or digit",
    ))
}

fn some_interval<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    interval(deserializer).map(Some)
}

fn interval<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let Span(time) = Span::deserialize(deserializer)?;
    let allowed = (SHORTEST..=LONGEST).contains(&time);
    if allowed {
        Ok(time)
    } else {
        Err(D::Error::custom("it must be from 50ms to 1h"))
    }
}
