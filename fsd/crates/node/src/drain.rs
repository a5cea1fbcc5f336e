//! A drain as it is stored.

use serde::{Deserialize, Serialize};
use yarn_sysfs_store::Extra;

pub const KIND: &str = "node";
pub const KEY: &str = "drain";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drain {
    /// When the containers that are left get stopped, in milliseconds since the epoch.
    pub deadline: Option<u64>,
    #[serde(flatten)]
    pub extra: Extra,
}
