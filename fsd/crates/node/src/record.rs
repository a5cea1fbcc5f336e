//! An application as it is stored.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use yarn_sysfs_client::AppId;
use yarn_sysfs_store::Extra;

use crate::owner::Owner;
use crate::table::Table;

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
    pub table: Arc<Table>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<StoredReplica>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stale_since: Option<u64>,
    /// Names this write of the record, if later changes of its table may be stored apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    #[serde(skip, default = "next_incarnation")]
    pub incarnation: u64,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredReplica {
    /// The checksum of the table that `state` describes. It reveals a change by release 0.2.0, which leaves
    /// `state` as it is.
    /// It is filled in as the record is written.
    pub table_crc32: u32,
    pub state: ReplicaState,
}

/// What replication has to remember beside a table, as JSON.
pub type ReplicaState = Arc<RawValue>;

impl AppRecord {
    pub fn owner(&self) -> Owner {
        Owner {
            user: self.user.clone(),
            uid: self.uid,
        }
    }

    pub fn replica_state(&self) -> Option<ReplicaState> {
        self.replica.as_ref().map(|replica| replica.state.clone())
    }

    pub fn set_replica_state(&mut self, state: Option<ReplicaState>) {
        self.replica = state.map(|state| StoredReplica {
            table_crc32: 0,
            state,
        });
    }
}

pub fn next_incarnation() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
