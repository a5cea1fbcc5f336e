//! A bundle's `config.json`, or an exec's process file. It stays untyped JSON, so that newer fields are kept.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use yarn_sysfs_base::atomic_file;
use yarn_sysfs_base::dirs::absolute;
use yarn_sysfs_client::VIEW_PATH;

pub(super) const APP_VARIABLE: &str = "YARN_SYSFS_APP";
pub(super) const CONTAINER_VARIABLE: &str = "YARN_SYSFS_CONTAINER";
pub(super) const FILE_NAME: &str = "config.json";

pub(super) struct Spec {
    path: PathBuf,
    json: Value,
}

impl Spec {
    pub fn read(path: &Path) -> Result<Self> {
        let json = std::fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        Ok(Self {
            path: path.into(),
            json: json.with_context(|| format!("cannot read {}", path.display()))?,
        })
    }

    #[cfg(test)]
    pub fn of(json: Value) -> Self {
        Self {
            path: PathBuf::new(),
            json,
        }
    }

    pub fn write(&self) -> Result<()> {
        atomic_file::rewrite(&self.path, 0o600, &serde_json::to_vec(&self.json)?)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn bundle(&self) -> PathBuf {
        self.on_host(".")
    }

    pub fn hostname(&self) -> &str {
        self.json["hostname"].as_str().unwrap_or_default()
    }

    pub fn cgroups_path(&self) -> &str {
        self.json["linux"]["cgroupsPath"].as_str().unwrap_or_default()
    }

    pub fn working_dir(&self) -> &str {
        self.json["process"]["cwd"].as_str().unwrap_or_default()
    }

    /// The container's root directory on the host.
    pub fn root(&self) -> Result<PathBuf> {
        Ok(self.on_host(
            self.json["root"]["path"]
                .as_str()
                .context("its bundle has no root.path")?,
        ))
    }

    /// A relative path starts at the bundle.
    fn on_host(&self, path: &str) -> PathBuf {
        absolute(&self.path.with_file_name(".").join(path))
    }

    /// The list at `keys`. Anything else there counts as an empty one.
    pub fn list(&self, keys: &[&str]) -> &[Value] {
        keys.iter()
            .fold(&self.json, |parent, key| &parent[key])
            .as_array()
            .map_or(&[], Vec::as_slice)
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.json["annotations"][name].as_str()
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variable_in(&["process", "env"], name)
    }

    /// The last setting counts, and a blank one is none.
    pub fn variable_in(&self, keys: &[&str], name: &str) -> Option<&str> {
        let mut entries = self.list(keys).iter().rev();
        entries
            .find_map(|entry| value_of(entry, name))
            .map(str::trim)
            .filter(|value| !value.is_empty())
    }

    /// The annotation `io.github.yarnsysfs.NAME`, or else the variable `YARN_SYSFS_NAME`.
    pub fn setting(&self, name: &str) -> Option<&str> {
        let variable = || self.variable(&format!("YARN_SYSFS_{}", name.to_uppercase().replace('-', "_")));
        self.annotation(&format!("io.github.yarnsysfs.{name}"))
            .map(str::trim)
            .or_else(variable)
    }

    /// The container's user, unless a user namespace gives that number another meaning.
    pub fn host_uid(&self) -> Option<u32> {
        let is_mapped = self.json["linux"]["uidMappings"]
            .as_array()
            .is_some_and(|ranges| !ranges.is_empty());
        self.json["process"]["user"]["uid"]
            .as_u64()
            .filter(|_| !is_mapped)?
            .try_into()
            .ok()
    }

    /// Where the container has its read-only mounts.
    pub fn read_only_mounts(&self) -> Vec<String> {
        let is_read_only = |mount: &&Value| {
            mount["options"]
                .as_array()
                .is_some_and(|all| all.contains(&"ro".into()))
        };
        self.list(&["mounts"])
            .iter()
            .filter(is_read_only)
            .filter_map(|mount| Some(mount["destination"].as_str()?.into()))
            .collect()
    }

    /// Fails if a read-only volume lacks the directory for the view. The runtime would give only an errno.
    pub fn check_room_for_view(&self) -> Result<()> {
        // Later mounts cover earlier ones.
        let above_view = self.list(&["mounts"]).iter().rev().find_map(|mount| {
            let rest = Path::new(VIEW_PATH)
                .strip_prefix(mount["destination"].as_str()?)
                .ok()?;
            (rest != Path::new("")).then_some((mount, rest))
        });
        let Some((mount, rest)) = above_view else {
            return Ok(());
        };
        let has = |option: &str| {
            mount["options"]
                .as_array()
                .is_some_and(|all| all.contains(&option.into()))
        };
        if let Some(source) = mount["source"]
            .as_str()
            .filter(|_| has("ro") && (has("bind") || has("rbind")))
        {
            let needed = self.on_host(source).join(rest);
            let is_missing = needed.try_exists().is_ok_and(|exists| !exists)
                // A link in the volume leads somewhere else inside the container.
                && !needed.ancestors().take(rest.iter().count()).any(Path::is_symlink);
            ensure!(
                !is_missing,
                "the read-only volume at {} has no directory for the view; run `mkdir -p {}`",
                mount["destination"],
                needed.display()
            );
        }
        Ok(())
    }

    /// The mount that the container sees at `destination`.
    pub fn mount_at(&self, destination: &str) -> Option<&Value> {
        self.list(&["mounts"])
            .iter()
            .rfind(|mount| mount["destination"] == destination)
    }

    /// A read-only bind that replaces every mount at or below `destination`. It goes last, so that none covers it.
    pub fn bind(&mut self, source: &Path, destination: &str, more_options: &[&str]) -> Result<()> {
        let options = [&["bind", "ro", "nosuid", "nodev"], more_options].concat();
        let source = serde_json::to_value(source)?;
        let mount = json!({"destination": destination, "type": "bind", "source": source, "options": options});
        let is_below = |old: &Value| {
            old["destination"]
                .as_str()
                .is_some_and(|to| Path::new(to).starts_with(destination))
        };
        self.replace_in(&["mounts"], is_below, Some(mount))
    }

    pub fn set_variable(&mut self, name: &str, value: &str) -> Result<()> {
        self.set_variable_in(&["process", "env"], name, value)
    }

    pub fn set_variable_in(&mut self, keys: &[&str], name: &str, value: &str) -> Result<()> {
        self.replace_in(
            keys,
            |old| value_of(old, name).is_some(),
            Some(format!("{name}={value}").into()),
        )
    }

    /// Drops what `is_replaced` picks from the list at `keys`, and appends `new`.
    pub fn replace_in(
        &mut self,
        keys: &[&str],
        is_replaced: impl Fn(&Value) -> bool,
        new: Option<Value>,
    ) -> Result<()> {
        let list = keys.iter().try_fold(&mut self.json, |parent, key| {
            (parent.is_object() || parent.is_null()).then(|| &mut parent[*key])
        });
        let list = list.and_then(|list| {
            if list.is_null() {
                *list = json!([]);
            }
            list.as_array_mut()
        });
        let list =
            list.with_context(|| format!("{}: {} is not a list", self.path.display(), keys.join(".")))?;
        list.retain(|old| !is_replaced(old));
        list.extend(new);
        Ok(())
    }
}

pub(super) fn is_on(value: &str) -> bool {
    ["true", "1", "yes", "on"].contains(&value.to_ascii_lowercase().as_str())
}

fn value_of<'a>(entry: &'a Value, name: &str) -> Option<&'a str> {
    entry.as_str()?.strip_prefix(name)?.strip_prefix('=')
}
