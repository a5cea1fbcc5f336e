//! The names by which the site files choose and direct the NodeManager's plug-in.

pub const CLASS_KEY: &str = "yarn.nodemanager.container-executor.class";
pub const DIR_KEY: &str = "yarn.nodemanager.sysfs.dir";
/// Where Hadoop's setuid `container-executor` is.
pub const LAUNCHER_KEY: &str = "yarn.nodemanager.linux-container-executor.path";

pub const PLUGIN: &str = "io.github.yarnsysfs.nodemanager.SysfsLinuxContainerExecutor";
pub const SINGLE_USER_PLUGIN: &str = "io.github.yarnsysfs.nodemanager.SysfsContainerExecutor";

pub fn is_plugin(class: &str) -> bool {
    [PLUGIN, SINGLE_USER_PLUGIN].contains(&class)
}
