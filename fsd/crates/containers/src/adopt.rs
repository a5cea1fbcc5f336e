//! Takes up a container of YARN's that started while the daemon was away.
//!
//! Admission moves only its first process into its cgroups. The others are found and moved here.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_executor::Process;

use crate::containers::Containers;
use crate::resources::files;

/// A job that keeps forking shows new processes in every round. By now they inherit the cgroups from their parents.
const MAX_ROUNDS: usize = 5;

impl Containers {
    /// A process that cannot be moved runs on where it is, as it would on stock Hadoop.
    pub(crate) async fn gather_processes(&self, id: &str) {
        let Some(record) = self.record(id) else { return };
        let (first, group) = (record.process.pid, &record.allocation.group);
        let mut moved = BTreeSet::from([first]);
        for _ in 0..MAX_ROUNDS {
            let mut found = match off_thread(move || family_of(first)).await {
                Ok(found) => found,
                Err(error) => return tracing::warn!(id, %error, "cannot list a container's processes"),
            };
            found.retain(|process| moved.insert(process.pid));
            if found.is_empty() {
                return;
            }
            for process in found {
                // Most often it has ended meanwhile.
                if let Err(error) = self.run(group.join(Some(process)).collect()).await {
                    tracing::debug!(id, process.pid, %error, "cannot move a process");
                }
            }
        }
    }
}

/// The processes of `leader`'s session, and all that descend from them. Parents come first.
fn family_of(leader: u32) -> io::Result<Vec<Process>> {
    let entries = files::entries(Path::new("/proc"))?;
    let pids = entries
        .iter()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut all: Vec<_> = pids.filter_map(Kinship::of).collect();
    all.sort_by_key(|each| (each.process.started, each.process.pid));

    let mut members = BTreeSet::from([leader]);
    let mut family = Vec::new();
    for each in all {
        if each.session == leader || members.contains(&each.parent) {
            members.insert(each.process.pid);
            family.push(each.process);
        }
    }
    Ok(family)
}

struct Kinship {
    process: Process,
    parent: u32,
    session: u32,
}

impl Kinship {
    /// `None` for a process that has just ended, or that is hidden from the daemon.
    fn of(pid: u32) -> Option<Self> {
        let process = Process::look_up(pid).ok()??;
        let status = files::read(Path::new(&format!("/proc/{pid}/status"))).ok()??;
        let number = |name| {
            let value = status.lines().find_map(|line| line.strip_prefix(name))?;
            value.split_whitespace().next()?.parse().ok()
        };
        Some(Self {
            process,
            parent: number("PPid:")?,
            session: number("NSsid:")?,
        })
    }
}
