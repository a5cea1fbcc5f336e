//! An application's record on disk, which for a large table has two parts.
//!
//! Such a table is not written whole for each change. A second, small record holds all that has
//! changed since the last whole one, until that is no longer the cheaper write.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use yarn_sysfs_store::{Store, StoreError};

use crate::record::{APP_RECORDS, AppRecord, ReplicaState};
use crate::table::{Edit, Table};

pub const CHANGE_RECORDS: &str = "table-changes";

/// What the store has of one application.
#[derive(Clone, Default)]
pub struct OnDisk {
    pub base: Option<(Base, Arc<Table>)>,
    /// Whether it has a record of changes, which a whole record may have outdated.
    pub has_changes: bool,
}

/// Names the whole record that changes apply to.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Base {
    pub revision: u64,
    /// Release 0.2.0 keeps the revision while it changes the table.
    pub table_crc32: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Changes {
    pub base: Base,
    pub edits: Vec<Edit>,
    pub replica: Option<ReplicaState>,
    pub stale_since: Option<u64>,
}

/// It blocks.
pub fn load(store: &Store) -> Result<Vec<(AppRecord, OnDisk)>, StoreError> {
    store.recover::<AppRecord>(APP_RECORDS)?;
    store.recover::<Changes>(CHANGE_RECORDS)?;
    let mut all_changes: HashMap<_, _> = store.load::<Changes>(CHANGE_RECORDS)?.into_iter().collect();
    let mut records = Vec::new();
    for (key, mut record) in store.load::<AppRecord>(APP_RECORDS)? {
        let table_crc32 = record.table.checksum();
        record
            .replica
            .take_if(|replica| replica.table_crc32 != table_crc32);
        let base = record.revision.take().map(|revision| Base {
            revision,
            table_crc32,
        });
        let has_changes = all_changes.get(&key).is_some_and(|it| Some(it.base) == base);
        if has_changes && let Some(changes) = all_changes.remove(&key) {
            let table = Arc::make_mut(&mut record.table);
            changes.edits.iter().for_each(|edit| table.apply(edit));
            record.set_replica_state(changes.replica);
            record.stale_since = changes.stale_since;
        }
        let on_disk = OnDisk {
            base: None,
            has_changes,
        };
        records.push((record, on_disk));
    }
    for outdated in all_changes.keys() {
        store.remove(CHANGE_RECORDS, outdated);
    }
    Ok(records)
}
