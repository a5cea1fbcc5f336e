//! One service as the operator asked for it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use yarn_sysfs_client::lenient::Lenient;
use yarn_sysfs_client::wire::containers::Limits;

use crate::service::Audience;

pub const CLASS_NAME: &str = "class.name";
const MAX_NAME_BYTES: usize = 100;

/// A name that Hadoop accepts, and so free of anything that has a meaning in a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ServiceName(String);

impl TryFrom<String> for ServiceName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.len() > MAX_NAME_BYTES {
            Err(format!("the name is longer than {MAX_NAME_BYTES} characters"))
        } else if name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(Self::allows) {
            Ok(Self(name))
        } else {
            Err(format!(
                "invalid name {name:?}: use letters, digits and '_', and do not start with a digit"
            ))
        }
    }
}

impl ServiceName {
    fn allows(c: char) -> bool {
        c.is_ascii_alphanumeric() || c == '_'
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `written` is this name, or a typo for it, such as one with `.` for `_`.
    pub fn resembles(&self, written: &str) -> bool {
        written.replace(|c| !Self::allows(c), "_") == self.0
    }
}

impl fmt::Display for ServiceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub name: ServiceName,
    #[serde(default)]
    pub version: Option<String>,
    /// From `yarn-site.xml`, which has no key for a version.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_site: bool,
    #[serde(default)]
    pub launch_command: Option<String>,
    #[serde(default)]
    pub readiness: HealthCheck,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub liveness: Option<Liveness>,
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub files: Vec<ServiceFile>,
    /// Local entries that are used in place, from the `.classpath` key.
    #[serde(default)]
    pub classpath: Vec<String>,
    /// Empty means every partition.
    #[serde(default)]
    pub partitions: Vec<String>,
    #[serde(default)]
    pub applications: Option<Audience>,
    #[serde(default)]
    pub limits: Map<String, Value>,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceFile {
    pub source: String,
    pub kind: FileKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum FileKind {
    Static,
    Archive,
}

/// How a service shows that it has started, or that it still works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "UPPERCASE")]
pub enum HealthCheck {
    /// It does not exit at once.
    #[default]
    Default,
    /// It creates `$AUX_SERVICE_READY_FILE`.
    File,
    Port {
        host: String,
        port: u16,
    },
    Http {
        url: String,
    },
    /// A shell runs it as it would the service, and it exits with 0.
    Command {
        command: String,
    },
}

/// A check that is repeated for as long as the service runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Liveness {
    pub check: HealthCheck,
    pub interval_ms: u64,
    pub timeout_ms: u64,
    /// After this many in a row, the service counts as dead.
    pub failures: u32,
}

impl Spec {
    pub fn new(name: ServiceName) -> Self {
        Self {
            name,
            version: None,
            from_site: false,
            launch_command: None,
            readiness: HealthCheck::Default,
            liveness: None,
            properties: BTreeMap::new(),
            env: BTreeMap::new(),
            files: Vec::new(),
            classpath: Vec::new(),
            partitions: Vec::new(),
            applications: None,
            limits: Map::new(),
            extra: Map::new(),
        }
    }

    pub fn class(&self) -> Option<&str> {
        self.properties
            .get(CLASS_NAME)
            .map(|class| class.trim())
            .filter(|class| !class.is_empty())
    }

    /// A misspelled limit is an error, since ignoring it would leave the service without that limit.
    pub(crate) fn parse_limits(&self) -> Result<Limits, String> {
        let given = Lenient(self.limits.clone().into());
        let limits: Limits =
            serde_path_to_error::deserialize(given).map_err(|error| format!("limits.{error}"))?;
        match limits.unknown.keys().next() {
            Some(key) => Err(format!("limits: there is no limit named {key:?}")),
            None => Ok(limits),
        }
    }

    /// The version, for a message.
    pub fn label(&self) -> String {
        self.version
            .as_ref()
            .map_or("the unnumbered version".into(), |version| {
                format!("version {version}")
            })
    }

    /// Whether this is another version than `running`. The site files have no versions, so there any change counts.
    pub fn replaces(&self, running: &Self) -> bool {
        self.version != running.version || (self.from_site && !self.differences(running).is_empty())
    }

    /// The fields in which `other` would run differently.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let fields = [
            ("launch_command", self.launch_command != other.launch_command),
            ("readiness_check", self.readiness != other.readiness),
            ("liveness_check", self.liveness != other.liveness),
            ("properties", self.properties != other.properties),
            ("env", self.env != other.env),
            ("files", self.files != other.files),
            ("classpath", self.classpath != other.classpath),
            ("applications", self.applications != other.applications),
            ("limits", self.limits != other.limits),
        ];
        fields
            .into_iter()
            .filter_map(|(field, differs)| differs.then_some(field))
            .collect()
    }
}

impl ServiceFile {
    /// Its name in the version's directory.
    pub fn file_name(&self) -> &str {
        self.source.rsplit('/').next().unwrap_or_default()
    }
}
