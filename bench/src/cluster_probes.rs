//! Observes a cluster from outside: its views, and its leader's traffic.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use inotify::{Inotify, WatchMask};
use serde_json::Value;
use yarn_sysfs_client::AppId;

use crate::cluster::{Cluster, PORT};
use crate::rig;
use crate::stand_in_yarn::host;

/// One file in every node's view.
pub struct Views {
    inotify: Inotify,
    files: HashMap<inotify::WatchDescriptor, PathBuf>,
}

impl Views {
    pub fn watch(cluster: &Cluster, app: &AppId, name: &str) -> Result<Self> {
        let (inotify, mut files) = (Inotify::init()?, HashMap::new());
        for daemon in &cluster.daemons {
            let view = daemon.view_path(app);
            files.insert(
                inotify.watches().add(&view, WatchMask::CLOSE_WRITE)?,
                view.join(name),
            );
        }
        Ok(Self { inotify, files })
    }

    /// Until each file has changed, and `is_final` after its last change.
    pub fn wait_until_all(&mut self, is_final: impl Fn(&Path) -> bool) -> Result<()> {
        let (mut waiting, mut buffer) = (self.files.clone(), vec![0; 1 << 20]);
        rig::wait_until("every node", || {
            let mut changed = HashSet::new();
            for event in self.inotify.read_events(&mut buffer).into_iter().flatten() {
                match self.files.get(&event.wd) {
                    Some(file) => changed.extend((file.file_name() == event.name).then_some(event.wd)),
                    // The queue has overflowed.
                    None => changed.extend(self.files.keys().cloned()),
                }
            }
            waiting.retain(|watch, file| !changed.contains(watch) || !is_final(file));
            waiting.is_empty().then_some(())
        })
    }

    pub fn all_hold(&self, content: &[u8]) -> bool {
        self.files
            .values()
            .all(|file| std::fs::read(file).is_ok_and(|found| found == content))
    }
}

/// The IP packets to and from the leader's port, as nftables counts them in the benchmark's network namespace.
pub struct Traffic;

impl Traffic {
    pub fn count() -> Result<Self> {
        let leader = host(0);
        let rules = format!(
            "add table ip bench; delete table ip bench; \
             table ip bench {{ counter leader {{ }}; chain input {{ type filter hook input priority 0; \
             ip saddr {leader} tcp sport {PORT} counter name leader; \
             ip daddr {leader} tcp dport {PORT} counter name leader; }}; }}"
        );
        rig::output_of(Command::new("nft").arg(rules)).map(|_| Self)
    }

    pub fn bytes(&self) -> Result<u64> {
        let listed =
            rig::output_of(Command::new("nft").args(["--json", "list", "counter", "ip", "bench", "leader"]))?;
        let listed: Value = serde_json::from_str(&listed)?;
        listed["nftables"][1]["counter"]["bytes"]
            .as_u64()
            .context("nft lists no counter")
    }
}
