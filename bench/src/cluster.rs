//! Many real daemons under a stand-in YARN.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;

use crate::rig::{self, Daemon};
use crate::stand_in_yarn::{self, StandInYarn};

pub const NODES: usize = 200;
pub const PORT: u16 = 8051;
pub const FOLLOWERS: u64 = NODES as u64 - 1;
/// Lets the followers finish their syncs, and ask for news again.
pub const REST: Duration = Duration::from_secs(1);

pub struct Cluster {
    /// The first one leads every application, until its master moves.
    pub daemons: Vec<Daemon>,
    /// Has the site files and `keys`.
    pub operator_dir: TempDir,
    pub yarn: StandInYarn,
}

impl Cluster {
    /// Returns once each daemon has every application's view, and follows the first.
    pub fn start(binary: &Path, nodes: usize, apps: usize) -> Result<Self> {
        let yarn = StandInYarn::start(nodes, apps)?;
        let mut cluster = Self {
            daemons: Vec::new(),
            operator_dir: rig::scratch()?,
            yarn: yarn.clone(),
        };
        let keys = cluster.operator_dir.path().join("keys");
        yarn.write_site(cluster.operator_dir.path(), 0)?;
        rig::output_of(Command::new(binary).args(["token", "create"]).arg(&keys))?;
        for node in 0..nodes {
            let (scratch, host) = (rig::scratch()?, stand_in_yarn::host(node));
            yarn.write_site(scratch.path(), node)?;
            let config = format!(
                "host = \"{host}\"\nlisten = \"{host}:{PORT}\"\nhadoop_conf = {:?}\ncluster.token_file = {keys:?}\n",
                scratch.path()
            );
            cluster.daemons.push(Daemon::start_in(scratch, binary, &config)?);
        }
        for (node, daemon) in cluster.daemons.iter().enumerate() {
            rig::wait_until("a node to follow", || {
                let status = daemon.client.status().ok()?;
                let follows = node == 0 || apps == 0 || status.cluster?.peers.iter().any(|peer| peer.ok);
                (follows && status.apps.len() == apps).then_some(())
            })?;
        }
        Ok(cluster)
    }
}
