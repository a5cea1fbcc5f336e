//! The thread that drops old versions and compacts the journal.

use std::collections::BTreeSet;
use std::io;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::Duration;

use yarn_sysfs_base::backoff::Backoff;

use crate::inode::Ino;
use crate::shared::{Chore, Shared};
use crate::versions;

/// Lets a burst of forgotten inodes be handled at once, and after the announcement that caused it.
const SWEEP_DELAY: Duration = Duration::from_millis(200);
/// The lock is not fair, so a waiting request gets it only during a pause.
const COMPACTION_PAUSE: Duration = Duration::from_micros(200);

pub fn run(shared: &Shared, chores: &Receiver<Chore>) {
    let mut candidates = BTreeSet::new();
    let mut backoff = Backoff::default();
    loop {
        let is_idle = candidates.is_empty() && backoff.failures == 0;
        let first = if is_idle {
            Some(chores.recv().expect("`shared` has the sender"))
        } else {
            None
        };
        thread::sleep(SWEEP_DELAY);
        for chore in first.into_iter().chain(chores.try_iter()) {
            if let Chore::Collect(ino) = chore {
                candidates.insert(ino);
            }
        }
        match sweep(shared, &mut candidates) {
            Ok(()) => backoff.reset(),
            Err(error) => {
                tracing::warn!(%error, "cannot drop old versions; trying again");
                thread::sleep(backoff.next_delay());
            }
        }
    }
}

/// Leaves in `candidates` those that must be looked at again.
pub fn sweep(shared: &Shared, candidates: &mut BTreeSet<Ino>) -> io::Result<()> {
    let mut due = Vec::new();
    let filesystem = shared.lock();
    candidates.retain(|ino| {
        let unnamed = filesystem.tree.get(*ino).filter(|inode| !inode.state.is_named());
        due.extend(
            unnamed
                .filter(|inode| versions::is_collectable(inode))
                .map(|inode| inode.ino),
        );
        unnamed.is_some()
    });
    drop(filesystem);
    shared.drop_unused(due.clone())?;
    for ino in &due {
        candidates.remove(ino);
    }
    versions::trim_users(&mut shared.lock().tree, &shared.limits)?;
    while shared.lock().tree.compact_step()? {
        thread::sleep(COMPACTION_PAUSE);
    }
    Ok(())
}
