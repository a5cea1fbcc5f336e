//! Writes and loads applications' records.
//!
//! A large table is not written whole for each change. A second, small record holds all that has
//! changed since the last whole one, until that is no longer the cheaper write.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yarn_sysfs_base::time::now_ns;
use yarn_sysfs_client::AppId;
use yarn_sysfs_store::{Durability, PendingWrite, Store, StoreError, Written};

use crate::context::Context;
use crate::record::{APP_RECORDS, AppRecord, ReplicaState};
use crate::table::{Edit, Table};

const CHANGE_RECORDS: &str = "table-changes";
/// A smaller table is always written whole.
const LARGE_TABLE_ROWS: usize = 128;
/// How long a change waits for the whole record before it. After that, it is written whole too.
const BASE_TIMEOUT: Duration = Duration::from_millis(250);

/// What the store has of one application.
#[derive(Clone, Default)]
pub struct OnDisk {
    base: Option<(Base, Arc<Table>)>,
    /// Whether it has a record of changes, which a whole record may have outdated.
    has_changes: bool,
}

impl OnDisk {
    pub fn has_changes(&self) -> bool {
        self.has_changes
    }
}

/// Names the whole record that changes apply to.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Base {
    revision: u64,
    /// Release 0.2.0 keeps the revision while it changes the table.
    table_crc32: u32,
}

#[derive(Serialize, Deserialize)]
struct Changes {
    base: Base,
    edits: Vec<Edit>,
    replica: Option<ReplicaState>,
    stale_since: Option<u64>,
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

/// Writes the whole record, in two steps. It blocks.
pub fn draft(context: &Context, record: &AppRecord) -> Result<Written, StoreError> {
    // First, since a write that fails may still land.
    context
        .with_entry(&record.id, |entry| entry.on_disk.base = None)
        .ok();
    let (key, whole) = (record.id.as_str(), whole(record, None));
    context.store.draft(APP_RECORDS, key, &whole)
}

/// Stores a record of which only the table and its replication have changed, when the disk allows.
pub fn put_table(context: &Context, record: &AppRecord) -> PendingWrite {
    let (store, key, table) = (&context.store, record.id.as_str(), &record.table);
    let is_large = table.rows().len() >= LARGE_TABLE_ROWS && !context.state().is_closing;
    let base = context.with_entry(&record.id, |entry| entry.on_disk.base.clone());
    if is_large && let Ok(Some((base, base_table))) = base {
        let edits = table.edits_since(&base_table);
        // With this bound, the two kinds of write cost the same over time, and their sum is least.
        let is_cheaper = edits.len().pow(2) <= 2 * table.rows().len();
        if is_cheaper && table.here() == base_table.here() && has_base(store, key) {
            let changes = Changes {
                base,
                edits,
                replica: record.replica_state(),
                stale_since: record.stale_since,
            };
            context
                .with_entry(&record.id, |entry| entry.on_disk.has_changes = true)
                .ok();
            return store.put(CHANGE_RECORDS, key, &changes, Durability::Eventual);
        }
    }
    let base = is_large.then(|| Base {
        revision: now_ns(),
        table_crc32: table.checksum(),
    });
    let with_table = base.map(|base| (base, table.clone()));
    context
        .with_entry(&record.id, |entry| entry.on_disk.base = with_table)
        .ok();
    store.put(APP_RECORDS, key, &whole(record, base), Durability::Eventual)
}

/// Changes must not replace those of the last whole record before the next one is on the disk.
fn has_base(store: &Store, key: &str) -> bool {
    store.trouble().is_none() && store.wait_until_saved(APP_RECORDS, key, BASE_TIMEOUT)
}

/// Call it while the application still has its entry.
pub fn remove(context: &Context, id: &AppId) -> PendingWrite {
    let removal = context.store.remove(APP_RECORDS, id.as_str());
    if context
        .with_entry(id, |entry| entry.on_disk.has_changes)
        .unwrap_or(false)
    {
        context.store.remove(CHANGE_RECORDS, id.as_str());
    }
    removal
}

fn whole(record: &AppRecord, base: Option<Base>) -> AppRecord {
    let mut whole = record.clone();
    whole.revision = base.map(|base| base.revision);
    if let Some(replica) = &mut whole.replica {
        replica.table_crc32 = base.map_or_else(|| record.table.checksum(), |base| base.table_crc32);
    }
    whole
}
