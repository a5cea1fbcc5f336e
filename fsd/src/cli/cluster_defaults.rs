//! What the `cluster` commands take from this node's daemon, where their flags leave it out.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use yarn_sysfs_agent::config::{self, Flags, Sources};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_fleet::cli::Defaults;

/// A node whose own daemon hangs can still ask the others.
const LOCAL_DAEMON_TIMEOUT: Duration = Duration::from_secs(2);

/// From `file`, or else from the config of the running daemon, or else from the package's.
pub fn read(file: Option<PathBuf>, dirs: &Dirs) -> Result<Defaults> {
    let of_file = |config| Flags {
        config,
        ..Flags::default()
    };
    let flags = match file {
        Some(file) => of_file(Some(file)),
        None => {
            let of_daemon = dirs.client().with_timeout(LOCAL_DAEMON_TIMEOUT).get("/v1/flags");
            of_daemon.unwrap_or_else(|_| of_file(config::of_package(dirs)))
        }
    };
    let config = Sources::read(None, flags)?.config()?;
    Ok(Defaults {
        hadoop_client: config.yarn.client_settings(),
        hadoop_conf: config.hadoop_conf,
        token_file: config.cluster.token_file,
        port: config
            .cluster
            .peer_port
            .or(config.listen.map(|listen| listen.port())),
        tls: config.cluster.tls,
        aux_services: config.aux_services,
    })
}
