//! Finds what is wrong with a node, and says how to fix it.
//!
//! What a daemon can do depends on its user, cgroup and mount namespace. So a running daemon makes the
//! checks of [`examine_setup`] itself, and only without one does the command make them in its place.

mod aux_services;
mod certificate;
mod cgroups;
mod container_executor;
mod daemon;
mod docker;
mod hadoop;
mod host;
mod kerberos;
mod plugin;
mod privileges;
mod rights;
mod topic;
mod view;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use topic::Topic;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::wire::health::{Check, CheckList};
use yarn_sysfs_executor::privileged::Privileged;

use crate::config::{self, Config, Flags, Sources};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
/// Longer than the daemon waits for YARN and HDFS.
const CHECKS_TIMEOUT: Duration = Duration::from_secs(120);

/// Every check. With `flags`, the set-up that they describe is checked, and not the running daemon's.
pub fn examine(dir: Option<PathBuf>, mut flags: Flags) -> Result<Vec<Check>> {
    let describes_setup = flags.config.is_some() || flags.manifest.is_some() || flags.hadoop_conf.is_some();
    flags.config = flags
        .config
        .or_else(|| config::of_package(&Dirs::new(dir.as_deref())));
    let file = flags.config.clone();
    let config = Sources::read(dir.clone(), flags).and_then(|sources| sources.config());
    config.iter().for_each(Config::use_node_managers_kerberos);
    let dirs = config
        .as_ref()
        .map_or_else(|_| Dirs::new(dir.as_deref()), Config::dirs);
    let status = dirs.client().with_timeout(ANSWER_TIMEOUT).status();

    let mut checks = check_config(file.as_deref(), &config);
    checks.extend(daemon::check(&dirs, &status));
    if status.is_ok() {
        checks.extend(aux_services::check_daemon(&dirs));
    }
    let executor = config
        .as_ref()
        .ok()
        .and_then(|it| it.resources.executor.as_deref());
    checks.extend([host::kernel(&Privileged::find(executor)), view::check()]);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    match config {
        _ if status.is_ok() && !describes_setup => checks.extend(ask_daemon(&dirs)),
        Ok(config) => checks.extend(runtime.block_on(examine_setup(&config, false))),
        Err(_) => {}
    }
    checks.push(runtime.block_on(docker::check(&dirs, status.is_ok())));
    // A NameNode that never answers may have left a thread behind.
    runtime.shutdown_background();
    Ok(checks)
}

fn check_config(file: Option<&Path>, config: &Result<Config>) -> Vec<Check> {
    let topic = Topic("config");
    match (file, config) {
        (_, Err(error)) => vec![topic.failed(
            format!("{error:#}"),
            "correct the file; a daemon cannot start or reload with it",
        )],
        (Some(file), Ok(config)) if config.warnings.is_empty() => vec![topic.ok(file.display())],
        (_, Ok(config)) => config
            .warnings
            .iter()
            .map(|it| topic.warning(it, "correct the key, or remove it"))
            .collect(),
    }
}

fn ask_daemon(dirs: &Dirs) -> Vec<Check> {
    match dirs.client().with_timeout(CHECKS_TIMEOUT).get("/v1/checks") {
        Ok(CheckList { checks }) => checks,
        Err(error) => {
            let finding = format!("the daemon did not check itself: {:#}", anyhow::Error::new(error));
            vec![Topic("daemon").warning(finding, "run `sudo yarn-sysfs doctor`")]
        }
    }
}

pub async fn examine_setup(config: &Config, in_daemon: bool) -> Vec<Check> {
    let (dirs, resources) = (config.dirs(), config.resources.clone());
    let hadoop_conf = config.hadoop_conf.clone();
    let local = off_thread(move || {
        let privileged = Privileged::find(resources.executor.as_deref());
        let mut checks = vec![host::fuse(&privileged), host::propagation(&dirs)];
        checks.push(privileges::check(
            &privileged,
            resources.executor.as_deref(),
            &dirs,
            in_daemon,
        ));
        checks.extend(cgroups::check(
            resources,
            hadoop_conf.as_deref(),
            &dirs,
            &privileged,
        ));
        checks.extend(container_executor::check(
            hadoop_conf.as_deref(),
            &dirs,
            in_daemon,
        ));
        checks
    });
    let (local, yarn, storage, relays) = tokio::join!(
        local,
        hadoop::yarn(config),
        hadoop::storage(config),
        aux_services::relays(config)
    );
    [
        local,
        Vec::from_iter(check_cluster(config)),
        yarn,
        storage,
        relays,
    ]
    .concat()
}

fn check_cluster(config: &Config) -> Option<Check> {
    let (topic, listen) = (Topic("cluster"), config.listen?);
    Some(match config.open_cluster() {
        Ok(_) => topic.ok(format!("the keys and settings for {listen} are usable")),
        Err(error) => topic.failed(
            format!("{error:#}"),
            "correct [cluster] and its files, which the daemon's user must be able to read",
        ),
    })
}
