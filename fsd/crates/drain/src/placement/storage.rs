//! Keeps a drain's records, also while the state disk is full, read-only or stalled.

use serde::Serialize;
use serde::de::DeserializeOwned;
use yarn_sysfs_store::{Durability, Store, StoreError};

const KIND: &str = "yarn";
pub(super) const CAPACITY: &str = "capacity";
pub(super) const LABEL: &str = "label";
/// The node's own label at its last drain. It stays, for a ResourceManager that missed the undrain.
pub(super) const OWN_LABEL: &str = "own-label";

pub(super) fn load<T: DeserializeOwned>(store: &Store, key: &str) -> Result<Option<T>, StoreError> {
    store.get(KIND, key)
}

/// The store keeps a record that the disk does not take, also across restarts of the daemon.
pub(super) async fn save(store: &Store, key: &str, record: Option<&impl Serialize>) {
    let write = match record {
        Some(record) => store.put(KIND, key, record, Durability::Eventual),
        None => store.remove(KIND, key),
    };
    if let Err(error) = write.stored().await {
        tracing::warn!(%error, "the node's {key} is not on disk yet; the drain goes on");
    }
}
