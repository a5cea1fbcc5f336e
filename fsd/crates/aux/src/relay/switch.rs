//! What turning the NodeManager's manifest on or off needs to know. Everything here blocks.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_hadoop::conf::HadoopConf;

use super::entries;
use super::file::FILE_NAME;
use super::setup::Setup;
use super::shuffle::SHUFFLE_CLASS;
use crate::config::Config;
use crate::hadoop_status::{self, Listed};
use crate::manifest::{self, SITE_SERVICES_KEY};

pub fn relays_file(config: &Config, dirs: &Dirs) -> PathBuf {
    config.root(dirs).join(FILE_NAME)
}

/// The name under which the site files have MapReduce's shuffle, if it is the one in Hadoop's own jars.
pub fn stock_shuffle(conf: &HadoopConf) -> Option<String> {
    let services = manifest::from_site(conf).services;
    let stock = services.iter().find(|spec| {
        spec.class() == Some(SHUFFLE_CLASS) && spec.classpath.is_empty() && spec.files.is_empty()
    });
    stock.map(|spec| spec.name.to_string())
}

/// Fails unless a NodeManager that starts with `conf`, which names `relays.json`, has all its services.
pub fn check_file_is_complete(config: &Config, dirs: &Dirs, conf: &HadoopConf) -> Result<()> {
    #[derive(Deserialize)]
    struct File {
        services: Vec<Listed>,
    }
    let setup = Setup::new(conf, &config.root(dirs));
    let shown = setup.file.display();
    if let Some(why) = setup.refusal() {
        bail!("the NodeManager would refuse {shown}: {why}");
    }
    for name in conf.get_list(SITE_SERVICES_KEY) {
        let bytes = std::fs::read(&setup.file).with_context(|| format!("cannot read {shown}"))?;
        let file: File = serde_json::from_slice(&bytes).with_context(|| format!("cannot read {shown}"))?;
        ensure!(
            file.services.iter().any(|service| service.name == name),
            "{shown} lacks {name}; `yarn-sysfs aux list` says why"
        );
    }
    Ok(())
}

/// Fails unless the NodeManager runs each service of its site files itself. `reply` is its list of services.
pub fn check_given_back(conf: &HadoopConf, reply: &[u8]) -> Result<()> {
    let listed = hadoop_status::parse(reply).context("the NodeManager did not list its services")?;
    if let Some(relay) = listed.iter().find(|service| entries::is_relay(service)) {
        bail!("the NodeManager still has a relay for {}", relay.name);
    }
    // One with a manifest of its own has never run those of the key.
    if listed.iter().any(entries::is_foreign) {
        return Ok(());
    }
    for name in conf.get_list(SITE_SERVICES_KEY) {
        ensure!(
            listed.iter().any(|service| service.name == name),
            "the NodeManager has not started {name}; see its log"
        );
    }
    Ok(())
}
