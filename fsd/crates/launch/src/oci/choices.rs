//! What names a container's application, less what only its image says.
//!
//! An engine merges an image's variables, labels and working directory into those that the starter gave. An image
//! that could name an application could read its document and set its addresses.

use anyhow::{Context, Result};
use yarn_sysfs_client::ContainerId;

use super::docker_record::{Config, DockerRecord};
use super::engine::Engine;
use super::spec::{APP_VARIABLE, Spec};
use super::{image, yarn_container};

const YARN_ID_VARIABLE: &str = "CONTAINER_ID";
const PROJECT_LABEL: &str = "com.docker.compose.project";

#[derive(Default, PartialEq)]
pub(super) struct Choices {
    /// From `YARN_SYSFS_APP`.
    pub app: Option<String>,
    /// From `CONTAINER_ID`.
    pub yarn_id: Option<ContainerId>,
    /// From a working directory like YARN's.
    pub work_dir_id: Option<ContainerId>,
    pub compose: Option<Compose>,
}

#[derive(PartialEq)]
pub(super) struct Compose {
    pub project: String,
    /// A container of `compose run` serves nobody, so it has none.
    pub service: Option<String>,
    /// Counted from 1.
    pub number: Option<u32>,
}

impl Choices {
    /// What the container says, whoever put it there.
    pub fn claimed(spec: &Spec, record: Option<&DockerRecord>) -> Self {
        Self {
            app: spec.variable(APP_VARIABLE).map(Into::into),
            yarn_id: spec.variable(YARN_ID_VARIABLE).and_then(|id| id.parse().ok()),
            work_dir_id: yarn_container::in_work_dir(spec),
            compose: record.and_then(|record| Compose::of(&record.config)),
        }
    }

    /// What its starter chose. With another engine than Docker or Podman, that is all that the bundle says.
    pub fn of_starter(
        spec: &Spec,
        id: &str,
        record: Option<&DockerRecord>,
        engine: Engine<'_>,
    ) -> Result<Self> {
        let claimed = Self::claimed(spec, record);
        if claimed == Self::default() {
            return Ok(claimed);
        }
        let image = match record {
            Some(record) => image::of_docker(record, engine).map(Some),
            None => image::of_podman(&spec.bundle(), id),
        };
        let Some(image) = image.context("cannot tell its own settings from its image's")? else {
            return Ok(claimed);
        };
        let images_env = image.env.as_deref().unwrap_or_default();
        let is_given = |name: &str| match record {
            Some(record) => {
                let merged = record.config.env.as_deref().unwrap_or_default();
                values(given_part(merged, images_env), name).any(|it| Some(it) == spec.variable(name))
            }
            // Podman keeps no order, so a value that the image has too counts as the image's.
            None => values(images_env, name).all(|it| Some(it) != spec.variable(name)),
        };
        // An image that Compose built has the project's label too, but never this run's hash.
        let differs = |label| record.is_some_and(|record| record.config.label(label) != image.label(label));
        let is_composes = differs(PROJECT_LABEL) || differs("com.docker.compose.config-hash");
        let is_work_dir_given = !image.working_dir.contains("appcache");
        Ok(Self {
            app: claimed.app.filter(|_| is_given(APP_VARIABLE)),
            yarn_id: claimed.yarn_id.filter(|_| is_given(YARN_ID_VARIABLE)),
            work_dir_id: claimed.work_dir_id.filter(|_| is_work_dir_given),
            compose: claimed.compose.filter(|_| is_composes),
        })
    }
}

impl Compose {
    fn of(config: &Config) -> Option<Self> {
        let is_one_off = config.label("com.docker.compose.oneoff") == Some("True");
        let number = config.label("com.docker.compose.container-number");
        Some(Self {
            project: config.label(PROJECT_LABEL)?.into(),
            service: config
                .label("com.docker.compose.service")
                .filter(|_| !is_one_off)
                .map(Into::into),
            number: number
                .and_then(|number| number.parse().ok())
                .filter(|_| !is_one_off),
        })
    }
}

/// A build's variables come from its Dockerfile, so no step of one is given a view.
pub(super) fn is_build_step(spec: &Spec, id: &str, record: Option<&DockerRecord>) -> Result<bool> {
    match record {
        Some(record) => record.is_build_step(),
        None => Ok(id.starts_with("buildah-") || spec.hostname() == "buildkitsandbox"),
    }
}

/// Docker lists the starter's variables, and then the rest of the image's in their order.
/// So the longest tail that could be the image's is left out.
fn given_part<'a>(merged: &'a [String], images: &[String]) -> &'a [String] {
    let mut images = images.iter().rev();
    let tail = merged
        .iter()
        .rev()
        .take_while(|entry| images.any(|it| it == *entry));
    &merged[..merged.len() - tail.count()]
}

fn values<'a>(env: &'a [String], name: &str) -> impl Iterator<Item = &'a str> {
    env.iter()
        .filter_map(move |entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.trim()))
}
