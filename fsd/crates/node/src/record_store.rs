//! Writes applications' records, whole or in [parts](crate::record_parts).

use std::time::Duration;

use yarn_sysfs_base::time::now_ns;
use yarn_sysfs_client::AppId;
use yarn_sysfs_store::{Durability, PendingWrite, Store, StoreError, Written};

use crate::context::Context;
use crate::error::NodeError;
use crate::record::{APP_RECORDS, AppRecord};
use crate::record_parts::{Base, CHANGE_RECORDS, Changes};

/// A smaller table is always written whole.
const LARGE_TABLE_ROWS: usize = 128;
/// How long a change waits for the previous whole record to be stored. After that, it writes a whole record itself.
const BASE_TIMEOUT: Duration = Duration::from_millis(250);

/// Writes the whole record, in two steps. It blocks.
pub fn draft(context: &Context, record: &AppRecord) -> Result<Written, StoreError> {
    draft_whole(context, record, None)
}

fn draft_whole(context: &Context, record: &AppRecord, base: Option<Base>) -> Result<Written, StoreError> {
    // First, since a write that fails may still land.
    set_base(context, record, None);
    let (key, whole) = (record.id.as_str(), whole(record, base));
    context.store.draft(APP_RECORDS, key, &whole)
}

/// Drafts a record of which only the table has changed, and has `sync` finish the write. It blocks.
pub fn write_table(
    context: &Context,
    record: &AppRecord,
    sync: impl FnOnce(Written) -> Result<(), NodeError>,
) -> Result<(), NodeError> {
    if let Some(changes) = changes_to_store(context, record) {
        return sync(
            context
                .store
                .draft(CHANGE_RECORDS, record.id.as_str(), &changes)?,
        );
    }
    let base = new_base(context, record);
    sync(draft_whole(context, record, base)?)?;
    set_base(context, record, base);
    Ok(())
}

/// Stores a record of which only the table and its replication have changed, when the disk allows.
pub fn put_table(context: &Context, record: &AppRecord) -> PendingWrite {
    let (store, key) = (&context.store, record.id.as_str());
    if let Some(changes) = changes_to_store(context, record) {
        return store.put(CHANGE_RECORDS, key, &changes, Durability::Eventual);
    }
    let base = new_base(context, record);
    set_base(context, record, base);
    store.put(APP_RECORDS, key, &whole(record, base), Durability::Eventual)
}

fn new_base(context: &Context, record: &AppRecord) -> Option<Base> {
    is_stored_in_parts(context, record).then(|| Base {
        revision: now_ns(),
        table_crc32: record.table.checksum(),
    })
}

fn set_base(context: &Context, record: &AppRecord, base: Option<Base>) {
    let with_table = base.map(|base| (base, record.table.clone()));
    context
        .with_entry(&record.id, |entry| entry.on_disk.base = with_table)
        .ok();
}

pub fn is_unsaved(store: &Store, id: &AppId) -> bool {
    [APP_RECORDS, CHANGE_RECORDS]
        .iter()
        .any(|kind| store.is_unsaved(kind, id.as_str()))
}

fn is_stored_in_parts(context: &Context, record: &AppRecord) -> bool {
    record.table.rows().len() >= LARGE_TABLE_ROWS && !context.state().is_closing
}

/// `None` if the whole record has to be written.
fn changes_to_store(context: &Context, record: &AppRecord) -> Option<Changes> {
    let (id, table) = (&record.id, &record.table);
    let base = context.with_entry(id, |entry| entry.on_disk.base.clone()).ok()?;
    let (base, base_table) = base.filter(|_| is_stored_in_parts(context, record))?;
    let edits = table.edits_since(&base_table);
    // With this bound, the two kinds of write cost the same over time, and their sum is least.
    let is_cheaper = edits.len().pow(2) <= 2 * table.rows().len();
    if !is_cheaper || table.here() != base_table.here() || !has_base(&context.store, id.as_str()) {
        return None;
    }
    context
        .with_entry(id, |entry| entry.on_disk.has_changes = true)
        .ok()?;
    Some(Changes {
        base,
        edits,
        replica: record.replica_state(),
        stale_since: record.stale_since,
    })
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
