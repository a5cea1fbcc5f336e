//! An application as it is stored.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use yarn_sysfs_client::{Address, AppId};
use yarn_sysfs_store::Extra;

use crate::owner::Owner;
use crate::registry::Registry;

pub const APP_RECORDS: &str = "apps";

#[derive(Clone, Serialize, Deserialize)]
pub struct AppRecord {
    pub id: AppId,
    pub user: String,
    pub uid: u32,
    pub origin: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unverified: bool,
    #[serde(flatten)]
    pub registry: Arc<Registry>,
    #[serde(flatten)]
    pub extra: Extra,
}

impl AppRecord {
    pub fn owner(&self) -> Owner {
        Owner {
            user: self.user.clone(),
            uid: self.uid,
        }
    }

    pub fn addresses(&self) -> Vec<Address> {
        self.registry
            .addresses
            .iter()
            .map(|stored| stored.address.clone())
            .collect()
    }
}
