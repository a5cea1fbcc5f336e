//! Checks the NodeManager's side of the relays for `doctor`. It changes nothing.

use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_hadoop::node_manager::NodeManager;

use super::setup::{self, MANIFEST_KEY, Setup};
use crate::config::Config;
use crate::manifest::SITE_SERVICES_KEY;

pub enum RelayFinding {
    /// The NodeManager's manifest is off.
    Unused,
    /// The NodeManager lists these services.
    Listed(Vec<String>),
    Risk {
        finding: String,
        fix: String,
    },
    Fault {
        finding: String,
        fix: String,
    },
}

pub async fn check_relays(
    config: &Config,
    dirs: &Dirs,
    conf: &HadoopConf,
    node_manager: &NodeManager,
) -> Vec<RelayFinding> {
    let setup = Setup::new(conf, &config.root(dirs));
    let listed = setup::list(node_manager).await;
    if !setup.is_enabled && !matches!(listed, Ok(Some(_))) {
        return vec![RelayFinding::Unused];
    }
    let mut findings = check_file(&setup, conf, node_manager).await;
    match listed {
        Ok(Some(listed)) => {
            let names: Vec<String> = listed.into_iter().map(|service| service.name).collect();
            let missing = conf
                .get_list(SITE_SERVICES_KEY)
                .into_iter()
                .filter(|name| !names.contains(name));
            findings.extend(missing.map(|name| RelayFinding::Fault {
                finding: format!("nobody runs {name}: with its manifest on, the NodeManager ignores {SITE_SERVICES_KEY}"),
                fix: "start the daemon, which passes it on to the NodeManager; `yarn-sysfs aux list` says what \
                      stops that"
                    .into(),
            }));
            if findings.is_empty() {
                findings.push(RelayFinding::Listed(names));
            }
        }
        Ok(None) => findings.push(RelayFinding::Risk {
            finding: "the site files turn the NodeManager's manifest on, but it runs without".into(),
            fix: "restart the NodeManager".into(),
        }),
        Err(error) => findings.push(RelayFinding::Risk {
            finding: format!("the NodeManager's services are not known: {error:#}"),
            fix: "run doctor again when the NodeManager answers".into(),
        }),
    }
    findings
}

async fn check_file(setup: &Setup, conf: &HadoopConf, node_manager: &NodeManager) -> Vec<RelayFinding> {
    let copy = setup.clone();
    let (reads_file, refusal) = off_thread(move || (copy.path_in_use().is_some(), copy.refusal())).await;
    let file = setup.file.display();
    let mut findings = Vec::from_iter(refusal.map(|why| RelayFinding::Fault {
        finding: format!("the NodeManager will refuse {file}: {why}"),
        fix: "correct that, or set aux_services.dir to a directory that only its owner can write, all the way up"
            .into(),
    }));
    // If the NodeManager does not answer, the caller says so.
    let release = node_manager.info().await.map(|info| info.hadoop_version);
    let needs_polling = release.is_ok_and(|version| !setup::takes_put(version.as_deref()));
    if needs_polling && !(reads_file && setup.reload_interval.is_some()) {
        findings.push(RelayFinding::Fault {
            finding: "this release of Hadoop takes relays only from a file that it polls".into(),
            fix: setup.polling_advice(),
        });
    } else if !reads_file && !conf.get_list(SITE_SERVICES_KEY).is_empty() {
        findings.push(RelayFinding::Risk {
            finding: format!("a restarted NodeManager lacks the services of {SITE_SERVICES_KEY} until the daemon's next poll"),
            fix: format!("set {MANIFEST_KEY} to file://{file}"),
        });
    }
    findings
}
