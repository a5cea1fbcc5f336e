//! Checks that the NodeManager runs the plug-in. The site files say only what its next start will do.

use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_hadoop::node_manager::NodeManager;
use yarn_sysfs_hadoop::plugin::{CLASS_KEY, PLUGIN, SINGLE_USER_PLUGIN, is_plugin};

use super::Topic;

const TOPIC: Topic = Topic("plug-in");

/// Nothing but the plug-in reads these.
const OWN_KEYS: [&str; 2] = [
    "yarn.nodemanager.sysfs.binary",
    "yarn.nodemanager.sysfs.daemon-wait",
];

pub(super) async fn check(conf: &HadoopConf, node_manager: &NodeManager) -> Check {
    let configured = conf.get_trimmed(CLASS_KEY).filter(|class| is_plugin(class));
    // A site with none of the plug-in's keys may mean the daemon only to follow YARN.
    let is_wanted = configured.is_some() || OWN_KEYS.iter().any(|key| conf.origin(key).is_some());

    let answer = node_manager.setting(CLASS_KEY).await;
    let running = match &answer {
        Ok(class) => class.trim(),
        Err(error) if is_wanted => {
            let finding = format!("cannot ask the NodeManager for its executor: {error}");
            return TOPIC.warning(finding, "put the daemon's user in yarn.admin.acl");
        }
        Err(_) => return TOPIC.skipped("the site files do not name it"),
    };
    match configured {
        Some(class) if class != running => TOPIC.failed(
            format!("the site files name {class}, but the NodeManager runs {running:?}"),
            "restart the NodeManager; if that does not help, point hadoop_conf at the files that it reads",
        ),
        _ if is_plugin(running) => TOPIC.ok(format!("the NodeManager runs {running}")),
        _ => {
            let finding = format!("the NodeManager runs {running:?}, so no container has /hadoop/yarn/sysfs");
            let has_users = running.ends_with("LinuxContainerExecutor");
            let class = if has_users { PLUGIN } else { SINGLE_USER_PLUGIN };
            let fix = format!(
                "run `yarn-sysfs hadoop-setup`, or set {CLASS_KEY} to {class}; then restart the NodeManager"
            );
            if is_wanted {
                TOPIC.failed(finding, fix)
            } else {
                TOPIC.warning(finding, fix)
            }
        }
    }
}
