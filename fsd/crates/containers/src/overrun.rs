//! Notes the containers that hold more memory than YARN granted, where nothing holds them to it.
//!
//! The kernel's peak counts the page cache, which a limit would only have shrunk. So this takes samples.

use std::time::Duration;

use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_base::time::until_next_tick;

use crate::containers::Containers;
use crate::record::ContainerRecord;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// In the allocation's notes.
const OVERRUN: &str = "memory_overrun_bytes";

impl ContainerRecord {
    /// The most that it has held, if that was more than its grant.
    pub fn memory_overrun(&self) -> Option<u64> {
        self.allocation.notes.get(OVERRUN)?.as_u64()
    }

    fn unenforced_memory(&self) -> Option<u64> {
        let granted = self.allocation.limits.memory_bytes?;
        (!self.allocation.effective.contains_key("memory_bytes")).then_some(granted.0)
    }
}

impl Containers {
    /// Never returns. Drop it when the container ends.
    pub(crate) async fn watch_for_overrun(&self, started: &ContainerRecord) {
        // The record is read afresh, since YARN may resize the container.
        while let Some(record) = self.record(started.id())
            && let Some(granted) = record.unenforced_memory()
        {
            let group = record.counted_in();
            let held = off_thread(move || group.unreclaimable_bytes()).await;
            if let Some(held) = held.filter(|held| *held > granted && Some(*held) > record.memory_overrun()) {
                self.note_overrun(&record, held, granted).await;
            }
            until_next_tick(SAMPLE_INTERVAL).await;
        }
        std::future::pending().await
    }

    async fn note_overrun(&self, record: &ContainerRecord, held: u64, granted: u64) {
        let id = record.id();
        let _container_lock = self.0.locks.acquire(id.into()).await;
        self.change(id, record.process, |now| {
            now.allocation.notes.insert(OVERRUN.into(), held.into());
        });
        // A later peak is stored with the container's end.
        if record.memory_overrun().is_none() {
            tracing::warn!(
                id,
                held,
                granted,
                "a container holds more memory than YARN granted"
            );
            self.save_eventually(id).await;
        }
    }
}
