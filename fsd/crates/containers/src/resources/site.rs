//! What the site files say of the NodeManager's own enforcement, which the daemon must not disturb.

use std::path::{Path, PathBuf};

use yarn_sysfs_hadoop::conf::HadoopConf;

pub(super) const HIERARCHY: &str = "yarn.nodemanager.linux-container-executor.cgroups.hierarchy";
const DEFAULT_HIERARCHY: &str = "/hadoop-yarn";

/// Only LinuxContainerExecutor and its subclasses make cgroups and qdiscs.
pub(super) fn has_linux_executor(site: &HadoopConf) -> bool {
    let class = site.get_trimmed("yarn.nodemanager.container-executor.class");
    class.is_some_and(|class| class.ends_with("LinuxContainerExecutor"))
}

/// Whether the NodeManager sets the CPU quota of the cgroup `root`, whenever it starts.
pub(super) fn caps_cpu_of(site: &HadoopConf, root: &Path) -> bool {
    let hierarchy = site
        .get_trimmed(HIERARCHY)
        .unwrap_or_else(|| DEFAULT_HIERARCHY.into());
    let old_handler = site
        .get_trimmed("yarn.nodemanager.linux-container-executor.resources-handler.class")
        .is_some_and(|class| class.ends_with("CgroupsLCEResourcesHandler"));
    let has_cpu_handler = old_handler || flag(site, "resource.cpu.enabled", false);
    has_linux_executor(site) && has_cpu_handler && PathBuf::from("/").join(hierarchy) == root
}

/// Whether the site wants a container that passes its memory size to be killed at once.
pub(super) fn kills_for_memory(site: &HadoopConf) -> bool {
    let interval = |key: &str| site.get_parsed::<i64>(&format!("yarn.nodemanager.{key}.interval-ms"));
    // A value that is no decimal number is no way to write "off".
    let interval = ["container-monitor", "resource-monitor"]
        .into_iter()
        .find_map(|key| interval(key).ok()?);
    let is_monitored = flag(site, "pmem-check-enabled", true)
        && flag(site, "container-monitor.enabled", true)
        && interval.is_none_or(|interval| interval > 0);
    // Hadoop's strict set-up turns the monitor's check off, and its memory cgroups on.
    flag(site, "resource.memory.enforced", true)
        && !flag(site, "elastic-memory-control.enabled", false)
        && (is_monitored || flag(site, "resource.memory.enabled", false))
}

fn flag(site: &HadoopConf, suffix: &str, default: bool) -> bool {
    site.get_switch(&format!("yarn.nodemanager.{suffix}"))
        .unwrap_or(default)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(keys: &[(&str, &str)]) -> HadoopConf {
        let property = |(name, value): &(&str, &str)| {
            format!("<property><name>yarn.nodemanager.{name}</name><value>{value}</value></property>")
        };
        let text = format!(
            "<configuration>{}</configuration>",
            String::from_iter(keys.iter().map(property))
        );
        HadoopConf::parse(text.as_bytes(), "yarn-site.xml".as_ref()).unwrap()
    }

    #[test]
    fn each_way_of_turning_memory_kills_off() {
        assert!(kills_for_memory(&site(&[])));
        for off in [
            ("pmem-check-enabled", "false"),
            ("resource.memory.enforced", "false"),
            ("elastic-memory-control.enabled", "true"),
            ("container-monitor.enabled", "false"),
            ("container-monitor.interval-ms", "0"),
            ("resource-monitor.interval-ms", "-1"),
        ] {
            assert!(!kills_for_memory(&site(&[off])), "{off:?}");
        }
        let strict = [
            ("pmem-check-enabled", "false"),
            ("resource.memory.enabled", "true"),
        ];
        assert!(kills_for_memory(&site(&strict)));
    }

    #[test]
    fn only_the_linux_executor_caps_its_own_hierarchy() {
        let executor = (
            "container-executor.class",
            "io.github.yarnsysfs.nodemanager.SysfsLinuxContainerExecutor",
        );
        let cpu = ("resource.cpu.enabled", "true");
        let caps = |keys: &[_], root: &str| caps_cpu_of(&site(keys), root.as_ref());
        assert!(caps(&[executor, cpu], "/hadoop-yarn"));
        assert!(caps(
            &[
                executor,
                cpu,
                ("linux-container-executor.cgroups.hierarchy", "yarn/")
            ],
            "/yarn"
        ));
        assert!(!caps(&[executor, cpu], "/yarn-sysfs"));
        assert!(!caps(&[executor], "/hadoop-yarn") && !caps(&[cpu], "/hadoop-yarn"));
    }
}
