//! Asks HDFS and reads the manifest once, as the daemon would, for the commands. `None` means that none is set.

use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use yarn_sysfs_hadoop::client::HadoopClient;
use yarn_sysfs_hadoop::conf::HadoopConf;

use super::manifest::{self, Manifest};
use super::storage::{Location, Sink, Storage};
use crate::config::Config;

#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub conf: &'a Arc<HadoopConf>,
    pub client: &'a HadoopClient,
}

/// The root of the manifest's filesystem, or else of the default one, once it has answered.
pub async fn hdfs(config: &Config, site: Site<'_>) -> Result<Option<String>> {
    let storage = storage(config, site);
    let default = storage.default_fs().and_then(|uri| Location::parse(&uri).ok());
    let root = [Location::of_manifest(config).ok().flatten(), default]
        .into_iter()
        .find_map(|location| match location? {
            Location::Remote(cluster, _) => Some(Location::Remote(cluster, "/".into())),
            Location::Local(_) => None,
        });
    let Some(root) = root else { return Ok(None) };
    storage
        .stat_remote(&root)
        .await
        .with_context(|| root.to_string())?;
    Ok(Some(root.to_string()))
}

/// How many services the manifest has.
pub async fn manifest(config: &Config, site: Site<'_>) -> Result<Option<usize>> {
    let Some((location, manifest)) = read(config, site).await? else {
        return Ok(None);
    };
    match manifest.refused.first() {
        Some(refusal) => bail!("{location}: {}", refusal.error),
        None => Ok(Some(manifest.services.len())),
    }
}

/// What a daemon that has this manifest in force gives as its id. A local file may be anybody's copy.
pub async fn manifest_id(config: &Config, site: Site<'_>) -> Result<Option<String>> {
    let Some(Location::Local(path)) = Location::of_manifest(config)? else {
        return Ok(read(config, site).await?.map(|(_, manifest)| manifest.id()));
    };
    let parse = || {
        let mut bytes = Vec::new();
        let most = config.max_manifest_size;
        std::fs::File::open(&path)?
            .take(most.0.saturating_add(1))
            .read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= most.0,
            "it is larger than aux_services.max_manifest_size ({most})"
        );
        anyhow::Ok(manifest::parse(&bytes, config.max_services)?)
    };
    Ok(Some(parse().with_context(|| path.display().to_string())?.id()))
}

async fn read(config: &Config, site: Site<'_>) -> Result<Option<(Location, Manifest)>> {
    let Some(location) = Location::of_manifest(config)? else {
        return Ok(None);
    };
    let mut bytes = Vec::new();
    let sink = Sink::new(&mut bytes, config.max_manifest_size.0, "max_manifest_size");
    storage(config, site)
        .copy(&location, sink)
        .await
        .with_context(|| location.to_string())?;
    let manifest = manifest::parse(&bytes, config.max_services).with_context(|| location.to_string())?;
    Ok(Some((location, manifest)))
}

fn storage(config: &Config, site: Site<'_>) -> Storage {
    Storage::new(config, site.conf.clone(), site.client.clone())
}
