//! What the site files say of the NodeManager's own enforcement, which the daemon must not disturb.

use std::path::{Path, PathBuf};

use yarn_sysfs_hadoop::conf::HadoopConf;

pub(super) const HIERARCHY: &str = "yarn.nodemanager.linux-container-executor.cgroups.hierarchy";
const DEFAULT_HIERARCHY: &str = "/hadoop-yarn";

/// Only LinuxContainerExecutor and its subclasses make cgroups and qdiscs.
pub fn has_linux_executor(site: &HadoopConf) -> bool {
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
    let has_cpu_handler = old_handler || site.is_true("yarn.nodemanager.resource.cpu.enabled");
    has_linux_executor(site) && has_cpu_handler && PathBuf::from("/").join(hierarchy) == root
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
