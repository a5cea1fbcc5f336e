//! The merged properties, and the ways to ask for one.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use super::error::{ConfError, Place, SITE_FILES};
use super::role_dir;
use super::source::Fetcher;
use super::substitute::{self, Variables};
use super::xml::{self, Loaded, trim};
use super::yarn_defaults;
use crate::file;

/// The defaults from Hadoop's jars that site files commonly name in `${}`.
const DEFAULTS: [(&str, &str); 8] = [
    ("hadoop.tmp.dir", "/tmp/hadoop-${user.name}"),
    ("yarn.nodemanager.hostname", "0.0.0.0"),
    (
        "yarn.nodemanager.webapp.address",
        "${yarn.nodemanager.hostname}:8042",
    ),
    ("yarn.resourcemanager.hostname", "0.0.0.0"),
    (
        "yarn.resourcemanager.address",
        "${yarn.resourcemanager.hostname}:8032",
    ),
    (
        "yarn.resourcemanager.webapp.address",
        "${yarn.resourcemanager.hostname}:8088",
    ),
    (
        "yarn.resourcemanager.webapp.https.address",
        "${yarn.resourcemanager.hostname}:8090",
    ),
    ("yarn.timeline-service.hostname", "0.0.0.0"),
];

/// The old and the present name of each renamed key that the daemon reads.
const RENAMED: [(&str, &str); 3] = [
    ("dfs.federation.nameservices", "dfs.nameservices"),
    ("fs.default.name", "fs.defaultFS"),
    (
        "yarn.resourcemanager.display.per-user-apps",
        "yarn.webapp.filter-entity-list-by-user",
    ),
];

#[derive(Clone, Debug)]
struct Setting {
    value: String,
    place: Place,
}

/// The merged properties of one or more site files.
#[derive(Clone, Debug, Default)]
pub struct HadoopConf {
    settings: BTreeMap<String, Setting>,
    finals: BTreeSet<String>,
    pub(super) variables: Variables,
    pub(super) load_warnings: Vec<String>,
}

impl HadoopConf {
    /// Reads whichever of `core-site.xml`, `yarn-site.xml`, `resource-types.xml` and `hdfs-site.xml` are
    /// in `dir`, in that order. A fault in one of the last two only leaves that file out.
    /// One of Cloudera Manager's numbered directories stands for the newest.
    pub fn load_dir(dir: &Path) -> Result<Self, ConfError> {
        Self::load_dir_with(&role_dir::newest(dir), None)
    }

    /// As `dir` would read if `yarn-site.xml` had this content.
    pub fn load_dir_with(dir: &Path, yarn_site: Option<&[u8]>) -> Result<Self, ConfError> {
        // Being let in is enough: Cloudera Manager lets few users list it.
        dir.join(".").metadata().map_err(|cause| ConfError::Read {
            path: dir.into(),
            cause,
        })?;
        let is_present = |name: &str| dir.join(name).symlink_metadata().is_ok();
        if !SITE_FILES.into_iter().any(is_present) {
            return Err(ConfError::NoSiteFiles { dir: dir.into() });
        }
        let (mut conf, mut fetcher) = (Self::with_process_variables(), Fetcher::new());
        let mut load = |name| {
            let path = dir.join(name);
            match yarn_site.filter(|_| name == "yarn-site.xml") {
                Some(bytes) => xml::load(bytes, &path, &mut fetcher),
                None => xml::load(&read(&path)?, &path, &mut fetcher),
            }
        };
        for name in [
            "core-site.xml",
            "yarn-site.xml",
            "resource-types.xml",
            "hdfs-site.xml",
        ] {
            let is_vital = matches!(name, "core-site.xml" | "yarn-site.xml");
            match is_present(name).then(|| load(name)) {
                None => {}
                Some(Ok(mut loaded)) => {
                    // A NodeManager reads this file only when it first uses HDFS.
                    let comes_too_late = |key: &str| key.starts_with("yarn.") && conf.origin(key).is_some();
                    loaded
                        .properties
                        .retain(|it| name != "hdfs-site.xml" || !comes_too_late(&it.name));
                    if name == "core-site.xml" {
                        drop_what_yarns_defaults_replace(&mut loaded);
                    }
                    conf.merge(loaded);
                }
                // To Hadoop, a dangling link is no file.
                Some(Err(error)) if is_vital && !matches!(dir.join(name).try_exists(), Ok(false)) => {
                    return Err(error);
                }
                Some(Err(error)) => conf.load_warnings.push(format!("{error}; the file is left out")),
            }
        }
        Ok(conf)
    }

    /// Parses one file's content. `path` names it in errors, and anchors relative includes.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self, ConfError> {
        let mut loaded = xml::load(bytes, path, &mut Fetcher::new())?;
        if let Some(error) = loaded.wrong_root.take() {
            return Err(error);
        }
        let mut conf = Self::with_process_variables();
        conf.merge(loaded);
        Ok(conf)
    }

    fn with_process_variables() -> Self {
        Self {
            variables: Variables::of_this_process(),
            ..Self::default()
        }
    }

    fn merge(
        &mut self,
        Loaded {
            properties,
            warnings,
            wrong_root,
        }: Loaded,
    ) {
        self.load_warnings
            .extend(warnings.iter().chain(&wrong_root).map(ToString::to_string));
        for xml::Property {
            name,
            value,
            is_final,
            place,
        } in properties
        {
            let name = present_name(&name);
            if self.finals.contains(name) {
                continue;
            }
            if is_final {
                self.finals.insert(name.into());
            }
            if let Some(value) = value {
                self.settings.insert(name.into(), Setting { value, place });
            }
        }
    }

    fn raw(&self, key: &str) -> Option<&str> {
        let default = || {
            DEFAULTS
                .iter()
                .find(|(name, _)| *name == key)
                .map(|(_, value)| *value)
        };
        self.settings
            .get(present_name(trim(key)))
            .map(|setting| setting.value.as_str())
            .or_else(default)
    }

    /// The value with `${}` substituted, and its white space kept. An unknown variable stays as written.
    pub fn get(&self, key: &str) -> Option<String> {
        self.raw(key)
            .map(|value| substitute::expand(value, &self.variables, |name| self.raw(name)))
    }

    /// The value without surrounding white space, unless that leaves nothing.
    pub fn get_trimmed(&self, key: &str) -> Option<String> {
        self.get(key)
            .map(|value| trim(&value).to_owned())
            .filter(|value| !value.is_empty())
    }

    /// The trimmed entries of a list that commas or line breaks separate.
    pub fn get_list(&self, key: &str) -> Vec<String> {
        let value = self.get(key).unwrap_or_default();
        value
            .split([',', '\n'])
            .map(trim)
            .filter(|entry| !entry.is_empty())
            .map(Into::into)
            .collect()
    }

    /// Stricter than Hadoop, which takes the default for any other word: see [`Self::get_switch`].
    pub fn get_bool(&self, key: &str) -> Result<Option<bool>, ConfError> {
        let parse = |value: String| value.to_ascii_lowercase().parse();
        self.get_trimmed(key)
            .map(parse)
            .transpose()
            .map_err(|_| self.bad_value(key, "write true or false"))
    }

    /// As Hadoop reads a boolean: any word but `true` and `false` leaves the default.
    pub fn get_switch(&self, key: &str) -> Option<bool> {
        self.get_bool(key).unwrap_or_else(|error| {
            tracing::warn!(%error, "taking the default, as Hadoop does");
            None
        })
    }

    /// For a switch that is off by default.
    pub fn is_true(&self, key: &str) -> bool {
        self.get_switch(key) == Some(true)
    }

    pub fn get_parsed<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>, ConfError> {
        self.get_trimmed(key)
            .map(|value| value.parse())
            .transpose()
            .map_err(|why| self.bad_value(key, why))
    }

    /// Whether Hadoop's RPC needs Kerberos.
    pub fn rpc_uses_kerberos(&self) -> bool {
        self.get_trimmed("hadoop.security.authentication")
            .is_some_and(|it| it.eq_ignore_ascii_case("kerberos"))
    }

    /// Whether Hadoop's web servers are set to ask for Kerberos.
    pub fn web_uses_kerberos(&self) -> bool {
        self.get_trimmed("hadoop.http.authentication.type")
            .is_some_and(|it| it == "kerberos")
    }

    /// The keys that the files set, in order of name.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.settings.keys().map(String::as_str)
    }

    pub fn origin(&self, key: &str) -> Option<&Place> {
        self.settings.get(present_name(key)).map(|setting| &setting.place)
    }

    /// An error that blames the line which set `key`.
    pub fn bad_value(&self, key: &str, why: impl Display) -> ConfError {
        match (self.origin(key), self.get(key)) {
            (Some(place), Some(value)) => ConfError::Invalid {
                place: place.clone(),
                cause: format!("{key} is {value:?}: {why}"),
            },
            _ => ConfError::Missing {
                key: key.into(),
                why: why.to_string(),
            },
        }
    }
}

/// Hadoop reads `yarn-default.xml` between the two site files.
fn drop_what_yarns_defaults_replace(core_site: &mut Loaded) {
    for lost in core_site
        .properties
        .extract_if(.., |it| !it.is_final && yarn_defaults::has(&it.name))
    {
        let cause = format!(
            "YARN's default replaces {} in this file; move it to yarn-site.xml",
            lost.name
        );
        core_site.warnings.push(ConfError::Invalid {
            place: lost.place,
            cause,
        });
    }
}

fn read(path: &Path) -> Result<Vec<u8>, ConfError> {
    file::read(path).map_err(|cause| ConfError::Read {
        path: path.into(),
        cause,
    })
}

fn present_name(key: &str) -> &str {
    RENAMED
        .iter()
        .find(|(old, _)| *old == key)
        .map_or(key, |(_, new)| new)
}
