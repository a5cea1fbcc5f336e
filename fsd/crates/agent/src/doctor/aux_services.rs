//! Checks that every configured auxiliary service is run by somebody, and that relays can reach the NodeManager.

use yarn_sysfs_aux::relay::{RelayFinding, check_relays};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::wire::aux_services::AuxServicesStatus;
use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_hadoop::node_manager::NodeManager;

use super::Topic;
use crate::config::Config;

const SERVICES: Topic = Topic("services");
const RELAYS: Topic = Topic("relays");

/// What only a running daemon knows.
pub(super) fn check_daemon(dirs: &Dirs) -> Vec<Check> {
    let report: AuxServicesStatus = match dirs.client().get("/v1/aux-services") {
        Ok(report) => report,
        Err(error) => return vec![SERVICES.warning(error, "run doctor again")],
    };
    let fix = "run `yarn-sysfs aux list` for the cause; jobs that name the service fail on this node";
    let unserved = report.unserved.iter().map(|name| {
        SERVICES.failed(
            format!("nobody runs {name}, which yarn.nodemanager.aux-services names"),
            fix,
        )
    });
    let warnings = report.services.iter().filter_map(|service| {
        let finding = format!("{}: {}", service.name, service.warning.as_ref()?);
        Some(SERVICES.warning(finding, "see docs/aux-services.md"))
    });
    unserved.chain(warnings).collect()
}

pub(super) async fn relays(config: &Config) -> Vec<Check> {
    let Some(dir) = &config.hadoop_conf else {
        return Vec::new();
    };
    let unreadable = || vec![RELAYS.skipped("the site files cannot be used")];
    // The YARN check reports why.
    let Ok((conf, client)) = super::hadoop::connect(config, Some(dir)).await else {
        return unreadable();
    };
    let Ok(url) = conf.node_manager_url() else {
        return unreadable();
    };
    let findings = check_relays(
        &config.aux_services,
        &config.dirs(),
        &conf,
        &NodeManager::new(client, url),
    )
    .await;
    let check = |finding| match finding {
        RelayFinding::Unused => RELAYS.skipped("the NodeManager's manifest is off"),
        RelayFinding::Listed(names) if names.is_empty() => RELAYS.ok("the NodeManager lists no services"),
        RelayFinding::Listed(names) => RELAYS.ok(format!("the NodeManager lists {}", names.join(", "))),
        RelayFinding::Risk { finding, fix } => RELAYS.warning(finding, fix),
        RelayFinding::Fault { finding, fix } => RELAYS.failed(finding, fix),
    };
    findings.into_iter().map(check).collect()
}
