//! What a manifest or a `yarn-site.xml` would run, found without connecting to anything.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use yarn_sysfs_client::text;
use yarn_sysfs_client::wire::aux_services::AuxServiceKind;
use yarn_sysfs_hadoop::conf::HadoopConf;

use crate::config::Config;
use crate::kinds;
use crate::manifest::{self, Refusal, Rollout, ServiceFile, Spec};
use crate::service::ServiceClasses;
use crate::storage::{Location, split_viewfs};

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Serialize)]
pub struct Report {
    pub services: Vec<Service>,
    pub refused: Vec<Refusal>,
    /// What looks wrong in an entry that is well formed.
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Service {
    pub name: String,
    pub version: Option<String>,
    pub kind: AuxServiceKind,
    pub class: Option<String>,
    pub launch_command: Option<String>,
    pub properties: BTreeMap<String, String>,
    pub files: Vec<ServiceFile>,
    pub classpath: Vec<String>,
    pub partitions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub staged: Option<StagedVersion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread_ms: Option<u64>,
}

#[derive(Serialize)]
pub struct StagedVersion {
    pub version: Option<String>,
    pub hosts: Vec<String>,
    pub percent: f64,
}

/// How many entries of a JSON manifest would run. This is the way in for a fuzzer.
pub fn count_services(json: &[u8]) -> Result<usize> {
    Ok(manifest::parse(json, Config::default().max_services)?
        .services
        .len())
}

/// `-` is standard input. The content, not the name, tells the two formats apart.
pub fn check(path: &Path, classes: &ServiceClasses) -> Result<Report> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(if path == Path::new("-") {
        Path::new("/dev/stdin")
    } else {
        path
    });
    file.and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    // XML may declare an encoding that only its own reader knows.
    let is_xml =
        text::decode(&bytes).map_or(bytes.starts_with(b"<"), |text| text.trim_start().starts_with('<'));
    let mut manifest = if is_xml {
        manifest::from_site(&HadoopConf::parse(&bytes, path)?)
    } else {
        let Config {
            max_manifest_size: most,
            max_services,
            ..
        } = Config::default();
        ensure!(
            bytes.len() as u64 <= most.0,
            "{}: it is larger than aux_services.max_manifest_size ({most})",
            path.display()
        );
        manifest::parse(&bytes, max_services).with_context(|| path.display().to_string())?
    };
    if !is_xml {
        for refusal in &mut manifest.refused {
            refusal.error = format!("{}: {}", path.display(), refusal.error);
        }
    }
    let here = Location::Local(path.into());
    let bad_files = |spec: &Spec| -> Vec<String> {
        // Only a node's site files can resolve those.
        let files = spec
            .files
            .iter()
            .filter(|file| split_viewfs(&file.source).is_none());
        let errors = files.filter_map(|file| Location::of_file(&file.source, Some(&here), None).err());
        errors.map(|error| format!("{}: {error}", spec.name)).collect()
    };
    let staged = manifest
        .rollouts
        .values()
        .filter_map(|rollout| Some(&rollout.stage.as_ref()?.spec));
    let mut warnings: Vec<_> = manifest
        .services
        .iter()
        .chain(staged)
        .flat_map(bad_files)
        .collect();
    warnings.extend(manifest.ignored);
    let describe = |spec: Spec| {
        let rollout = manifest.rollouts.remove(&spec.name).unwrap_or_default();
        describe(spec, rollout, classes)
    };
    Ok(Report {
        services: manifest.services.into_iter().map(describe).collect(),
        refused: manifest.refused,
        warnings,
    })
}

fn describe(spec: Spec, rollout: Rollout, classes: &ServiceClasses) -> Service {
    let staged = rollout.stage.map(|stage| StagedVersion {
        version: stage.spec.version,
        hosts: stage.hosts,
        percent: stage.percent,
    });
    Service {
        name: spec.name.to_string(),
        kind: kinds::of(&spec, classes).label(),
        class: spec.class().map(Into::into),
        version: spec.version,
        launch_command: spec.launch_command,
        properties: spec.properties,
        files: spec.files,
        classpath: spec.classpath,
        partitions: spec.partitions,
        staged,
        spread_ms: Some(rollout.spread_ms).filter(|spread| *spread > 0),
    }
}
