//! Finds the settings of a container's image.

use std::path::Path;

use anyhow::{Context, Result};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::Value;
use yarn_sysfs_base::atomic_file;

use super::docker_record::{Config, DockerRecord, read_json};
use super::engine::Engine;

/// In the container's directory. A container outlives its image, and restarts before its engine answers.
const COPY: &str = "yarn-sysfs-image.json";

#[derive(Deserialize)]
struct Image {
    #[serde(default, alias = "Config")]
    config: Option<Config>,
}

pub(super) fn of_docker(record: &DockerRecord, engine: Engine<'_>) -> Result<Config> {
    let copy = record.dir.join(COPY);
    let image = match read_json(&copy)? {
        Some(image) => image,
        None => {
            let images = record.dir.join("../../image").join(&record.driver);
            let stored = images
                .join("imagedb/content")
                .join(record.image.replacen(':', "/", 1));
            // With containerd's image store, only the engine knows where an image is.
            let image: Value = match read_json(&stored)? {
                Some(image) => image,
                None => engine.get(&format!("/images/{}/json", record.image))?,
            };
            atomic_file::replace(&copy, 0o600, &serde_json::to_vec(&image)?)
                .with_context(|| format!("cannot write {}", copy.display()))?;
            serde_json::from_value::<Image>(image)?
        }
    };
    Ok(image.config.unwrap_or_default())
}

/// Podman's bundle is `STORE/DRIVER-containers/ID/userdata`. `None` for another, or for a container with no image.
pub(super) fn of_podman(bundle: &Path, id: &str) -> Result<Option<Config>> {
    #[derive(Deserialize)]
    struct Container {
        id: String,
        image: String,
    }
    let Some(containers) = bundle.ancestors().nth(2).filter(|_| is_podmans(bundle, id)) else {
        return Ok(None);
    };
    let listed = |name| read_json::<Vec<Container>>(&containers.join(name)).map(Option::unwrap_or_default);
    let mut all = listed("containers.json")?
        .into_iter()
        .chain(listed("volatile-containers.json")?);
    let Some(Container { image, .. }) = all.find(|it| it.id == id && !it.image.is_empty()) else {
        return Ok(None);
    };
    let name = containers.file_name().unwrap_or_default().to_string_lossy();
    let images = containers.with_file_name(name.replace("-containers", "-images"));
    let file = images
        .join(&image)
        .join(format!("={}", BASE64_STANDARD.encode(format!("sha256:{image}"))));
    let image: Image = read_json(&file)?.with_context(|| format!("there is no {}", file.display()))?;
    Ok(Some(image.config.unwrap_or_default()))
}

pub(super) fn is_podmans(bundle: &Path, id: &str) -> bool {
    bundle.ends_with(Path::new(id).join("userdata"))
}
