//! Checks which limits can be enforced, by planning where a container's cgroups would go.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_containers::resources::{Chain, Config, Group};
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
    let root = match plan(config, hadoop_conf, dirs, privileged) {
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
    if let Some(policy) = privileged.executor.as_ref().and_then(|_| Policy::load().ok()) {
        let dirs = root.cgroups.into_iter().map(|cgroup| cgroup.dir);
        checks.extend(privileges::permitted(dirs, &policy.cgroup_roots, "cgroup_roots").err());
    }
    checks
}

fn plan(config: Config, hadoop_conf: Option<&Path>, dirs: &Dirs, privileged: &Privileged) -> Result<Group> {
    // Site files that cannot be read are the YARN check's to report.
    let site = hadoop_conf.and_then(|dir| HadoopConf::load_dir(dir).ok());
    let (config, _) = config.resolve(site.as_ref())?;
    let name = dirs.runtime.as_os_str().as_bytes();
    let chain = Chain::new(
        &config,
        site.as_ref(),
        name,
        privileged.executor.is_some(),
        Vec::new(),
    );
    Ok(chain.discover(std::process::id(), &Group::default())?.root)
}
