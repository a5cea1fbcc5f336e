//! What has been changed on this node. A change is written here before it is made.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::atomic_file;
use yarn_sysfs_base::unless_missing;
use yarn_sysfs_executor::Process;
use yarn_sysfs_hadoop::conf::role_dir;

use crate::edit::Edit;
use crate::installation::Installation;

const FILE: &str = "/etc/yarn-sysfs/hadoop-setup.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub hadoop_conf: PathBuf,
    /// As the last run found it.
    pub installation: Option<Installation>,
    /// A run has stopped half way, so the daemon may not have read its files.
    pub is_unfinished: bool,
    /// The NodeManager that ran at the last change of something that it reads only as it starts.
    pub outdated_node_manager: Option<Process>,
    /// By the file's path with no links.
    pub edits: BTreeMap<PathBuf, Edit>,
    pub jars: BTreeSet<PathBuf>,
    /// Each user that was added, and to which group.
    pub memberships: BTreeSet<(String, String)>,
    /// The uid that each file had before.
    pub owners: BTreeMap<PathBuf, u32>,
}

impl Record {
    pub fn new(hadoop_conf: &Path) -> Self {
        Self {
            hadoop_conf: hadoop_conf.into(),
            ..Self::default()
        }
    }

    pub fn load(hadoop_conf: &Path) -> Result<Option<Self>> {
        let record: Self = match std::fs::read(FILE) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes
                .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
                .with_context(|| format!("cannot read {FILE}, the record of the last hadoop-setup"))?,
        };
        let resolved = |dir: &Path| role_dir::newest(dir).canonicalize().ok();
        let earlier = &record.hadoop_conf;
        ensure!(
            earlier == hadoop_conf || resolved(earlier).is_some_and(|it| Some(it) == resolved(hadoop_conf)),
            "this node was set up with --hadoop-conf {}; give that, or undo it first",
            earlier.display()
        );
        Ok(Some(record))
    }

    /// Only root may read it, since site files can hold passwords.
    pub fn save(&self) -> Result<()> {
        atomic_file::replace(FILE.as_ref(), 0o600, &yarn_sysfs_base::json(self))
            .with_context(|| format!("cannot write {FILE}"))
    }

    pub fn remove(self) -> Result<()> {
        remove_file(FILE.as_ref()).map(drop)
    }
}

/// Returns whether it was there.
pub fn remove_file(path: &Path) -> Result<bool> {
    let removed = unless_missing(std::fs::remove_file(path)).map(|removed| removed.is_some());
    removed.with_context(|| format!("cannot remove {}", path.display()))
}
