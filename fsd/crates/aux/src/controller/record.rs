//! What a controller stores, so that the next agent can go on where it stopped.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use yarn_sysfs_client::AppId;

use crate::manifest::Spec;
use crate::service::Audience;

pub(crate) const RECORD_KIND: &str = "aux-services";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ServiceRecord {
    /// The last entry that became ready: what a restart runs, and a failed upgrade goes back to.
    pub proven: Option<Spec>,
    pub audience: Option<Audience>,
    /// In base64. It outlasts a run, so that the relay stays in place through a restart.
    pub metadata: Option<String>,
    pub launched: Option<Launched>,
    pub runs: u64,
    pub restarts: u64,
    pub rejected: Option<Rejection>,
    pub drain: Option<ServiceDrain>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deferral: Option<Deferral>,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// A run that may have a process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Launched {
    pub run: u64,
    pub spec: Spec,
    pub ready_at: Option<u64>,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// An entry that displaced a working version and then did not start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rejection {
    /// Its fingerprint.
    pub entry: String,
    pub error: String,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ServiceDrain {
    pub apps: BTreeSet<AppId>,
    pub since: u64,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// An entry that waits for this node's place in a spread.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Deferral {
    /// Its fingerprint.
    pub entry: String,
    /// When the spread began: at the node's first sight of the entry, and again after a failure.
    pub since: u64,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}
