//! The `[resources]` table, and the keys of `yarn-site.xml` that stand in for what it leaves out.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use yarn_sysfs_hadoop::conf::{ConfError, HadoopConf};

use super::site;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    /// From the top of each hierarchy if absolute, and from the daemon's own cgroup if not.
    pub cgroup_root: Option<PathBuf>,
    /// Whether to mount a v1 controller that is needed and mounted nowhere.
    pub mount_cgroups: Option<bool>,
    pub executor: Option<PathBuf>,
    pub stop_grace_seconds: Option<u64>,
    /// How many exited containers stay listed.
    pub keep_exited: Option<usize>,

    pub cpu_percentage: Option<u32>,
    pub strict: Option<bool>,
    pub node_vcores: Option<i32>,
    pub detect_hardware: Option<bool>,
    pub count_logical_processors: Option<bool>,
    pub vcores_per_core: Option<f32>,

    /// Off by default: wherever Hadoop's settings kill for memory, Hadoop does that itself.
    pub enforce_yarn_memory: Option<bool>,
    pub soft_limit_percentage: Option<f32>,
    pub swappiness: Option<u32>,

    pub default_disk_weight: Option<bool>,
    pub disk_devices: Vec<String>,

    pub network: Option<bool>,
    pub interface: Option<String>,
    pub outbound_mbit: Option<u32>,
    pub outbound_containers_mbit: Option<u32>,
}

impl Config {
    /// Fills what the table leaves out from Hadoop's configuration, and checks the ranges.
    ///
    /// A bad value in the site files leaves the default, and a warning. A NodeManager never reads most
    /// of these keys, so it starts with such a value, and the daemon must too.
    pub fn resolve(self, hadoop: Option<&HadoopConf>) -> Result<(Self, Vec<String>)> {
        let mut keys = Keys {
            site: hadoop,
            warnings: Vec::new(),
        };
        let resolved = self.fill_from(&mut keys)?;
        Ok((resolved, keys.warnings))
    }

    fn fill_from(mut self, keys: &mut Keys) -> Result<Self> {
        let hadoop = keys.site;
        let cgroups = "linux-container-executor.cgroups";
        let is_plain = |root: &PathBuf| root.file_name().is_some() && root.iter().all(|name| name != "..");
        let plain = "a cgroup below the top, without \"..\"";
        keys.fill(
            &mut self.cgroup_root,
            "cgroup_root",
            &format!("{cgroups}.hierarchy"),
            plain,
            is_plain,
        )?;
        if let Some(root) = &mut self.cgroup_root
            && hadoop.is_some_and(|conf| conf.get_trimmed(site::HIERARCHY).as_deref() == root.to_str())
        {
            // Hadoop counts from the top with or without a leading slash.
            *root = PathBuf::from("/").join(&root);
        }
        keys.flag(&mut self.mount_cgroups, &format!("{cgroups}.mount"));
        keys.flag(&mut self.strict, &format!("{cgroups}.strict-resource-usage"));
        keys.flag(&mut self.detect_hardware, "resource.detect-hardware-capabilities");
        keys.flag(
            &mut self.count_logical_processors,
            "resource.count-logical-processors-as-cores",
        );
        keys.flag(&mut self.default_disk_weight, "resource.disk.enabled");
        // With LinuxContainerExecutor this key means that the interface's qdisc is Hadoop's.
        if !hadoop.is_some_and(site::has_linux_executor) {
            keys.flag(&mut self.network, "resource.network.enabled");
        }

        let positive = |n: &u32| *n > 0;
        let cpu = "resource.percentage-physical-cpu-limit";
        keys.fill(
            &mut self.cpu_percentage,
            "cpu_percentage",
            cpu,
            "above 0",
            positive,
        )?;
        keys.fill(
            &mut self.node_vcores,
            "node_vcores",
            "resource.cpu-vcores",
            "-1 or above 0",
            |n| *n == -1 || *n > 0,
        )?;
        let multiplier = "resource.pcores-vcores-multiplier";
        keys.fill(
            &mut self.vcores_per_core,
            "vcores_per_core",
            multiplier,
            "above 0",
            |x| *x > 0.0,
        )?;
        let soft = "resource.memory.cgroups.soft-limit-percentage";
        let percentage = |x: &f32| (0.0..=100.0).contains(x);
        keys.fill(
            &mut self.soft_limit_percentage,
            "soft_limit_percentage",
            soft,
            "from 0 to 100",
            percentage,
        )?;
        let swappiness = "resource.memory.cgroups.swappiness";
        keys.fill(
            &mut self.swappiness,
            "swappiness",
            swappiness,
            "from 0 to 100",
            |n| *n <= 100,
        )?;
        keys.fill(
            &mut self.interface,
            "interface",
            "resource.network.interface",
            "a name",
            |name| !name.is_empty(),
        )?;
        let total = "resource.network.outbound-bandwidth-mbit";
        keys.fill(
            &mut self.outbound_mbit,
            "outbound_mbit",
            total,
            "above 0",
            positive,
        )?;
        let share = "resource.network.outbound-bandwidth-yarn-mbit";
        keys.fill(
            &mut self.outbound_containers_mbit,
            "outbound_containers_mbit",
            share,
            "above 0",
            positive,
        )?;
        Ok(self)
    }
}

fn key(suffix: &str) -> String {
    format!("yarn.nodemanager.{suffix}")
}

/// Reads Hadoop's keys, and notes those whose values cannot be used.
struct Keys<'a> {
    site: Option<&'a HadoopConf>,
    warnings: Vec<String>,
}

impl Keys<'_> {
    fn flag(&mut self, field: &mut Option<bool>, suffix: &str) {
        if let (None, Some(site)) = (&field, self.site) {
            *field = self.noted(site.get_bool(&key(suffix)));
        }
    }

    /// Fails only for the table's own value.
    fn fill<T: FromStr<Err: Display>>(
        &mut self,
        field: &mut Option<T>,
        name: &str,
        suffix: &str,
        range: &str,
        valid: impl Fn(&T) -> bool,
    ) -> Result<()> {
        ensure!(
            field.as_ref().is_none_or(&valid),
            "[resources] {name} must be {range}"
        );
        if let (None, Some(site)) = (&field, self.site) {
            let value = site.get_parsed(&key(suffix)).and_then(|value| match &value {
                Some(value) if !valid(value) => {
                    Err(site.bad_value(&key(suffix), format!("it must be {range}")))
                }
                _ => Ok(value),
            });
            *field = self.noted(value);
        }
        Ok(())
    }

    fn noted<T>(&mut self, value: Result<Option<T>, ConfError>) -> Option<T> {
        value.unwrap_or_else(|fault| {
            self.warnings.push(format!("{fault}; the default is used"));
            None
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(suffix: &str, value: &str) -> HadoopConf {
        let property = format!(
            "<property><name>{}</name><value>{value}</value></property>",
            key(suffix)
        );
        HadoopConf::parse(
            format!("<configuration>\n{property}</configuration>").as_bytes(),
            "yarn-site.xml".as_ref(),
        )
        .unwrap()
    }

    #[test]
    fn the_table_wins_over_hadoop() {
        let site = site("resource.percentage-physical-cpu-limit", " 50 ");
        assert_eq!(
            Config::default().resolve(Some(&site)).unwrap().0.cpu_percentage,
            Some(50)
        );
        let table = Config {
            cpu_percentage: Some(80),
            ..Config::default()
        };
        assert_eq!(table.resolve(Some(&site)).unwrap().0.cpu_percentage, Some(80));
    }

    #[test]
    fn a_value_out_of_range_is_blamed_on_its_line() {
        let site = site("resource.memory.cgroups.swappiness", "101");
        let (config, warnings) = Config::default().resolve(Some(&site)).unwrap();
        assert_eq!(config.swappiness, None);
        let warning = &warnings[0];
        assert!(
            ["yarn-site.xml", "2", "swappiness", "0 to 100"]
                .iter()
                .all(|part| warning.contains(part)),
            "{warning}"
        );
    }
}
