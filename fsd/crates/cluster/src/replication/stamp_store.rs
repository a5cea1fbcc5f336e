//! Each document's stamp on disk, so that a restart neither copies it again nor takes anybody back.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use yarn_sysfs_base::lock;
use yarn_sysfs_client::ApplicationId;
use yarn_sysfs_store::{Extra, Store, StoreError};

use super::protocol::Stamp;

const KIND: &str = "replicas";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct StampRecord {
    pub document: Option<Stamp>,
    /// Of the last copy that was begun. A crash may have come between that and the write of `document`.
    pub incoming: Option<Stamp>,
    #[serde(flatten)]
    extra: Extra,
}

pub(super) struct StampStore {
    store: Store,
    saved: Mutex<BTreeMap<ApplicationId, StampRecord>>,
}

impl StampStore {
    pub fn load(store: &Store) -> Result<Self, StoreError> {
        let stored = store.load::<StampRecord>(KIND)?.into_iter();
        let saved = stored
            .filter_map(|(key, record)| Some((key.parse().ok()?, record)))
            .collect();
        Ok(Self {
            store: store.clone(),
            saved: Mutex::new(saved),
        })
    }

    pub fn get(&self, id: ApplicationId) -> StampRecord {
        lock(&self.saved).get(&id).cloned().unwrap_or_default()
    }

    /// Call it before a copy is published. Otherwise the copy could pass for this node's own after a crash.
    pub async fn save_incoming(&self, id: ApplicationId, stamp: &Stamp) -> Result<(), StoreError> {
        let record = {
            let mut saved = lock(&self.saved);
            let record = saved.entry(id).or_default();
            record.incoming = Some(stamp.clone());
            record.clone()
        };
        self.store
            .put_and_sync_later(KIND, &id.to_string(), &record)
            .await
    }

    pub fn save_eventually(&self, id: ApplicationId, stamp: &Stamp) {
        let mut saved = lock(&self.saved);
        let record = saved.entry(id).or_default();
        if record.document.as_ref() != Some(stamp) {
            record.document = Some(stamp.clone());
            self.store.put_eventually(KIND, &id.to_string(), record);
        }
    }

    pub fn retain(&self, is_present: impl Fn(&ApplicationId) -> bool) {
        for (id, _) in lock(&self.saved).extract_if(.., |id, _| !is_present(id)) {
            self.store.remove_eventually(KIND, &id.to_string());
        }
    }
}
