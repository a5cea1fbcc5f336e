//! How the site files set up the NodeManager's manifest, and what the NodeManager says of it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use yarn_sysfs_base::accounts;
use yarn_sysfs_hadoop::admin_acl::AdminAcl;
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_hadoop::node_manager::NodeManager;
use yarn_sysfs_net::HttpError;

use super::file::FILE_NAME;
use crate::hadoop_status::{self, Listed};
use crate::storage::Location;

pub const ENABLED_KEY: &str = "yarn.nodemanager.aux-services.manifest.enabled";
pub const MANIFEST_KEY: &str = "yarn.nodemanager.aux-services.manifest";
pub const RELOAD_KEY: &str = "yarn.nodemanager.aux-services.manifest.reload-ms";

#[derive(Clone)]
pub(super) struct Setup {
    pub is_enabled: bool,
    /// Where the daemon writes `relays.json`.
    pub file: PathBuf,
    /// The NodeManager's manifest, if it is a local file.
    named_file: Option<PathBuf>,
    pub reload_interval: Option<Duration>,
    admin_acl: AdminAcl,
}

impl Setup {
    /// Like Hadoop, it takes a value that is not a boolean for the default.
    pub fn new(conf: &HadoopConf, root: &Path) -> Self {
        let named_file = match conf.get(MANIFEST_KEY).map(|uri| Location::parse(&uri)) {
            Some(Ok(Location::Local(path))) => Some(path),
            _ => None,
        };
        let reload_interval = match conf.get_parsed::<u64>(RELOAD_KEY) {
            Ok(Some(milliseconds @ 1..)) => Some(Duration::from_millis(milliseconds)),
            _ => None,
        };
        Self {
            is_enabled: matches!(conf.get_bool(ENABLED_KEY), Ok(Some(true))),
            file: root.join(FILE_NAME),
            named_file,
            reload_interval,
            admin_acl: AdminAcl::new(conf),
        }
    }

    /// The path by which the NodeManager reads `relays.json`, if it does. It blocks.
    pub fn path_in_use(&self) -> Option<&Path> {
        let named = self.named_file.as_deref()?;
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let is_ours =
            named == self.file || identity(named).is_some_and(|id| Some(id) == identity(&self.file));
        is_ours.then_some(named)
    }

    pub fn polling_advice(&self) -> String {
        format!(
            "set {MANIFEST_KEY} to file://{} and {RELOAD_KEY} to 1000, and restart the NodeManager",
            self.file.display()
        )
    }

    /// Why the NodeManager would pass over `relays.json`, by its own rules. It blocks.
    pub fn refusal(&self) -> Option<String> {
        let path = self.path_in_use()?;
        for step in path.ancestors() {
            // What is missing, the daemon makes with a mode that passes.
            let Ok(metadata) = step.metadata() else { continue };
            if metadata.mode() & 0o022 != 0 {
                let mode = metadata.mode() & 0o7777;
                return Some(format!(
                    "group or others can write {} (mode {mode:o})",
                    step.display()
                ));
            }
        }
        let owner = accounts::label_blocking(path.metadata().ok()?.uid());
        self.admin_acl
            .excludes(&owner)
            .then(|| format!("its owner, {owner}, is not in yarn.admin.acl"))
    }
}

/// The NodeManager's services. `None` if its manifest is off, so that it runs those of its site files.
pub(super) async fn list(node_manager: &NodeManager) -> Result<Option<Vec<Listed>>> {
    let body = match node_manager.aux_services().await {
        Err(HttpError::Refused { status, .. }) if status == 400 => return Ok(None),
        body => body?,
    };
    let listed = hadoop_status::parse(&body);
    listed
        .map(Some)
        .with_context(|| format!("{} did not list its auxiliary services", node_manager.url()))
}

/// From 3.5 on, a NodeManager reads any manifest that is `PUT` as empty, and removes every service.
pub(super) fn takes_put(hadoop_version: Option<&str>) -> bool {
    let mut numbers = hadoop_version
        .unwrap_or_default()
        .split(['.', '-'])
        .map(str::parse::<u32>);
    matches!((numbers.next(), numbers.next()), (Some(Ok(major)), Some(Ok(minor))) if (major, minor) < (3, 5))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_release_known_to_read_a_put_gets_one() {
        for version in ["3.3.6", "3.4.3-SNAPSHOT", "3.1.1.7.1.9.0-387", "3.3.6-amzn-2"] {
            assert!(takes_put(Some(version)), "{version}");
        }
        for version in [
            Some("3.5.0"),
            Some("3.10.1"),
            Some("4.0.0-alpha1"),
            Some("Unknown"),
            None,
        ] {
            assert!(!takes_put(version), "{version:?}");
        }
    }
}
