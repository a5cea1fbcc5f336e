//! `cluster status` on 200 daemons.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::cluster::{Cluster, NODES};
use crate::report::{Report, interleave, percentile};
use crate::start::timed;

pub fn run(binary: &Path, report: &mut Report) -> Result<()> {
    let cluster = Cluster::start(binary, NODES, 0)?;
    let (mut all_nodes, dir) = (Command::new(binary), cluster.operator_dir.path());
    all_nodes.args(["cluster", "status", "--hadoop-conf"]).arg(dir);
    all_nodes.arg("--token-file").arg(dir.join("keys"));
    let mut one_node = Command::new(binary);
    one_node.arg("--dir").arg(&cluster.daemons[0].dir).arg("status");
    let samples = interleave(40, &mut [timed(all_nodes), timed(one_node)])?;
    let [all, one] = [0, 1].map(|side| percentile(&samples[side], 50));
    report.compare(
        format!("cluster status of {NODES} nodes"),
        all,
        "one node's status",
        one,
        None,
    );
    Ok(())
}
