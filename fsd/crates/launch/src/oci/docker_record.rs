//! Docker's own record of a container. It has what the bundle leaves out: the name, the labels and the health check.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::spec::Spec;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct DockerRecord {
    pub name: String,
    config: Config,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Config {
    labels: Option<BTreeMap<String, String>>,
    healthcheck: Option<Healthcheck>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Healthcheck {
    test: Option<Vec<String>>,
}

impl DockerRecord {
    /// `None` if the engine is not Docker.
    pub fn find(spec: &Spec, runtime_id: &str) -> Result<Option<Self>> {
        // With every storage driver, the root filesystem is somewhere in Docker's data directory.
        let Ok(root) = spec.root() else { return Ok(None) };
        for data_dir in root.ancestors().skip(1) {
            let file = data_dir
                .join("containers")
                .join(runtime_id)
                .join("config.v2.json");
            let record = match std::fs::read(&file) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    continue;
                }
                read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
            };
            return record
                .map(Some)
                .with_context(|| format!("cannot read {}", file.display()));
        }
        Ok(None)
    }

    pub fn compose_project(&self) -> Option<&str> {
        self.label("com.docker.compose.project")
    }

    /// A container of `compose run` serves nobody, so it has none.
    pub fn compose_service(&self) -> Option<&str> {
        self.label("com.docker.compose.service")
            .filter(|_| self.label("com.docker.compose.oneoff") != Some("True"))
    }

    pub fn has_health_check(&self) -> bool {
        let kind = self
            .config
            .healthcheck
            .as_ref()
            .and_then(|check| check.test.as_ref()?.first());
        kind.is_some_and(|kind| kind != "NONE")
    }

    fn label(&self, name: &str) -> Option<&str> {
        self.config.labels.as_ref()?.get(name).map(String::as_str)
    }
}
