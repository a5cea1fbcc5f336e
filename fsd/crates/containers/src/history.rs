//! Keeps the list of ended containers within `keep_exited`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use crate::containers::Containers;
use crate::record::{ContainerRecord, RECORDS, Records};

impl Containers {
    pub(crate) fn forget_oldest(&self) {
        let mut records = self.records();
        for id in surplus(&records, self.0.keep_exited) {
            self.0.host.store.remove(RECORDS, &id);
            records.remove(&id);
        }
    }
}

/// Drops the oldest entry of the user who has the most, so one user cannot push out another's.
fn surplus(records: &Records, keep: usize) -> Vec<String> {
    let mut ended: Vec<_> = records.values().filter(|record| !record.is_running()).collect();
    ended.sort_by_key(|record| record.ended_at);
    let excess = ended.len().saturating_sub(keep);
    let mut by_launcher = BTreeMap::<u32, VecDeque<&ContainerRecord>>::new();
    for record in ended {
        by_launcher.entry(record.launcher).or_default().push_back(record);
    }
    let next = || {
        let oldest = |own: &VecDeque<&ContainerRecord>| own.front().map(|record| record.ended_at);
        let most = by_launcher
            .values_mut()
            .max_by_key(|own| (own.len(), Reverse(oldest(own))))?;
        Some(most.pop_front()?.id().to_owned())
    };
    std::iter::from_fn(next).take(excess).collect()
}
