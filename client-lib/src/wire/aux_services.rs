//! The node's auxiliary services: the content of `aux-services.json`. Times are milliseconds since 1970.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct AuxServicesStatus {
    /// In order of name.
    pub services: Vec<AuxServiceStatus>,
    pub manifest: ManifestStatus,
    /// Why the NodeManager's relays are not in step with the services.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relay_error: Option<String>,
    /// The names in `yarn.nodemanager.aux-services` that neither the NodeManager nor the daemon runs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unserved: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct AuxServiceStatus {
    pub name: String,
    /// The version that runs, which is not the manifest's after a failed upgrade.
    pub version: Option<String>,
    pub state: AuxServiceState,
    pub kind: Option<AuxServiceKind>,
    /// When this run became ready. Null while the service is down.
    pub started_at: Option<u64>,
    /// How often this version has come back after a failure.
    pub restarts: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// How many applications a drain still waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draining_apps: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_deadline: Option<u64>,
    /// Why it is down, or why the manifest's version is not the one that runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// Set if the manifest's entry is not in use, and has not failed either.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unapplied_edit: Option<UnappliedEdit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum UnappliedEdit {
    /// It has the version that runs, so it will not be applied.
    SameVersion,
    /// It waits for its turn, or is starting. The service's error is of the version before.
    #[serde(other)]
    Pending,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum AuxServiceState {
    #[default]
    Starting,
    Running,
    Draining,
    Failed,
    /// A state from a later release.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum AuxServiceKind {
    InProcess,
    Program,
    Java,
    /// A kind from a later release.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct ManifestStatus {
    /// Where the manifest in force came from: a path or URI, `PUT`, or `yarn-site.xml`.
    pub source: Option<String>,
    pub loaded_at: Option<u64>,
    /// How many manifests have come into force.
    pub loads: u64,
    /// How often the manifest has become unreadable, or unreadable in another way.
    pub failures: u64,
    /// Why the last read changed nothing, or which entries it refused.
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl std::fmt::Display for AuxServiceState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Draining => "draining",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        })
    }
}

impl std::fmt::Display for AuxServiceKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::InProcess => "in-process",
            Self::Program => "program",
            Self::Java => "java",
            Self::Unknown => "unknown",
        })
    }
}
