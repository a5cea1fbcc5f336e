//! The keys that a site needs in `yarn-site.xml`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use yarn_sysfs_agent::config::Config;
use yarn_sysfs_aux::relay::{self, ENABLED_KEY, MANIFEST_KEY, RELOAD_KEY};
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_hadoop::plugin::{CLASS_KEY, DIR_KEY, PLUGIN, SINGLE_USER_PLUGIN, is_plugin};

use crate::edit::xml;

const DEFAULT_EXECUTOR: &str = "org.apache.hadoop.yarn.server.nodemanager.DefaultContainerExecutor";
const LINUX_EXECUTOR: &str = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor";
/// Hadoop 3.5 takes relays only from a file that it polls. Earlier releases get the key for their upgrade.
const RELOAD_MS: &str = "1000";

pub const OWN_MANIFEST: &str = "the NodeManager has a manifest of its own, which stays as it is; to host the \
    shuffle in the daemon, see docs/aux-services.md";

pub type Key = (&'static str, String);

pub struct Keys {
    pub all: Vec<Key>,
    /// Whether jobs start through Hadoop's `container-executor`.
    pub uses_launcher: bool,
    pub uses_relays_file: bool,
}

impl Keys {
    pub fn new(conf: &HadoopConf, config: &Config) -> Result<Self> {
        let class = match conf.get_trimmed(CLASS_KEY).as_deref() {
            None | Some(DEFAULT_EXECUTOR | SINGLE_USER_PLUGIN) => SINGLE_USER_PLUGIN,
            Some(LINUX_EXECUTOR | PLUGIN) => PLUGIN,
            Some(_) => bail!(conf.bad_value(
                CLASS_KEY,
                "the plug-in can replace only Hadoop's DefaultContainerExecutor and LinuxContainerExecutor; \
                 beside another, the daemon can still follow YARN (see docs/hadoop.md)"
            )),
        };
        let mut all = vec![(CLASS_KEY, class.to_owned())];
        let dirs = config.dirs();
        if !dirs.is_default() || conf.get_trimmed(DIR_KEY).is_some() {
            all.push((DIR_KEY, dirs.runtime.display().to_string()));
        }
        let file = relay::relays_file(&config.aux_services, &dirs);
        let uses_relays_file = manifest_in_use(conf).is_none_or(|named| named == file);
        if uses_relays_file {
            let is_interval = |text: &String| text.parse::<u64>().is_ok_and(|interval| interval > 0);
            let interval = conf.get_trimmed(RELOAD_KEY).filter(is_interval);
            all.extend([
                (ENABLED_KEY, "true".into()),
                (MANIFEST_KEY, format!("file://{}", file.display())),
                (RELOAD_KEY, interval.unwrap_or(RELOAD_MS.into())),
            ]);
        }
        Ok(Self {
            all,
            uses_launcher: class == PLUGIN,
            uses_relays_file,
        })
    }

    /// Those that have another value in `conf`.
    pub fn missing_from(&self, conf: &HadoopConf) -> Vec<Key> {
        let is_missing = |(key, value): &&Key| conf.get_trimmed(key).as_ref() != Some(value);
        self.all.iter().filter(is_missing).cloned().collect()
    }
}

pub fn as_xml(keys: &[Key]) -> String {
    let line = |(key, value): &Key| xml::property(key, &xml::escape(value), "", "") + "\n";
    keys.iter().map(line).collect()
}

/// A key by which the NodeManager depends on the plug-in's jar.
pub fn key_in_use(conf: &HadoopConf, config: &Config) -> Option<&'static str> {
    if conf.get_trimmed(CLASS_KEY).is_some_and(|class| is_plugin(&class)) {
        return Some(CLASS_KEY);
    }
    let file = relay::relays_file(&config.aux_services, &config.dirs());
    (manifest_in_use(conf) == Some(file)).then_some(MANIFEST_KEY)
}

fn manifest_in_use(conf: &HadoopConf) -> Option<PathBuf> {
    let uri = conf
        .get_trimmed(MANIFEST_KEY)
        .filter(|_| conf.is_true(ENABLED_KEY))?;
    Some(uri.trim_start_matches("file:").into())
}
