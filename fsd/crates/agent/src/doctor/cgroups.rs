//! Checks which limits can be enforced, by planning where a container's cgroups would go.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_containers::resources::{Chain, Config, Group, has_linux_executor};
use yarn_sysfs_executor::Policy;
use yarn_sysfs_executor::privileged::Privileged;
use yarn_sysfs_hadoop::conf::HadoopConf;

use super::{Topic, privileges};

const CGROUPS: Topic = Topic("cgroups");
const CONTROLLERS: [&str; 4] = ["cpu", "memory", "pids", "io"];

pub(super) fn check(
    config: Config,
    hadoop_conf: Option<&Path>,
    dirs: &Dirs,
    privileged: &Privileged,
) -> Vec<Check> {
    // Site files that cannot be read are the YARN check's to report.
    let site = hadoop_conf.and_then(|dir| HadoopConf::load_dir(dir).ok());
    let wants_memory_limit = config.enforce_yarn_memory == Some(true);
    let root = match plan(config, site.as_ref(), dirs, privileged) {
        Ok(root) => root,
        Err(error) => return vec![CGROUPS.failed(format!("{error:#}"), "correct that setting")],
    };
    let (usable, missing): (Vec<&str>, Vec<&str>) =
        CONTROLLERS.iter().partition(|name| root.find(name).is_some());
    let described = |name: &&str| {
        format!(
            "{name} (v{})",
            1 + u8::from(root.find(name).is_some_and(|it| it.v2))
        )
    };
    let usable: Vec<_> = usable.iter().map(described).collect();
    let mut checks = Vec::from_iter((!usable.is_empty()).then(|| CGROUPS.ok(usable.join(", "))));

    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for name in missing {
        by_cause
            .entry(root.unusable.get(name).map_or("not mounted", String::as_str))
            .or_default()
            .push(name);
    }
    for (cause, names) in by_cause {
        let usual_fix = "mount the controller, and on cgroup v2 delegate it to the daemon (Delegate=yes)";
        let (cause, fix) = cause.split_once("; ").unwrap_or((cause, usual_fix));
        checks.push(CGROUPS.warning(format!("no limits on {}: {cause}", names.join(", ")), fix));
    }
    checks.extend(site.and_then(|site| check_split(&site, &root, wants_memory_limit)));
    if let Some(policy) = privileged.executor.as_ref().and_then(|_| Policy::load().ok()) {
        let dirs = root.cgroups.into_iter().map(|cgroup| cgroup.dir);
        checks.extend(privileges::permitted(dirs, &policy.cgroup_roots, "cgroup_roots").err());
    }
    checks
}

/// On v2 a process has one cgroup, so Hadoop and the daemon cannot take a controller each.
fn check_split(site: &HadoopConf, root: &Group, wants_memory_limit: bool) -> Option<Check> {
    let key = |controller| format!("yarn.nodemanager.resource.{controller}.enabled");
    let left_out = match ["cpu", "memory"].map(|controller| site.is_true(&key(controller))) {
        [true, false] if wants_memory_limit => "memory",
        [false, true] => "cpu",
        _ => return None,
    };
    let is_shared = ["cpu", "memory"]
        .iter()
        .all(|name| root.find(name).is_some_and(|it| it.v2));
    (is_shared && has_linux_executor(site)).then(|| {
        CGROUPS.warning(
            format!("nobody limits the {left_out} of YARN's containers: their v2 cgroups are Hadoop's"),
            format!("set {} to true", key(left_out)),
        )
    })
}

fn plan(config: Config, site: Option<&HadoopConf>, dirs: &Dirs, privileged: &Privileged) -> Result<Group> {
    let (config, _) = config.resolve(site)?;
    let name = dirs.runtime.as_os_str().as_bytes();
    let chain = Chain::new(&config, site, name, privileged.executor.is_some(), Vec::new());
    Ok(chain.discover(std::process::id(), &Group::default())?.root)
}
