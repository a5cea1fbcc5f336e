//! Looks at the state directory when somebody asks how it is, so that an idle daemon leaves the disk alone.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::fs::{StatVfsMountFlags, statvfs};
use yarn_sysfs_base::lock;
use yarn_sysfs_base::task::off_thread;

use crate::backlog::Backlog;
use crate::disk::{DAMAGED, Disk};
use crate::files;

const INSPECTION_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Inspector {
    running: Arc<tokio::sync::Mutex<()>>,
    findings: Mutex<Vec<String>>,
}

impl Inspector {
    pub async fn inspect(self: &Arc<Self>, backlog: &Arc<Backlog>) {
        let time_left = INSPECTION_TIMEOUT.saturating_sub(backlog.disk.health.longest_wait());
        if time_left.is_zero() {
            return;
        }
        let (inspector, backlog) = (self.clone(), backlog.clone());
        let inspection = async {
            let running = self.running.clone().lock_owned().await;
            off_thread(move || {
                let _running = running;
                *lock(&inspector.findings) = damaged_records(&backlog.disk);
                lock(&inspector.findings)
                    .extend(backlog.ensure_writer().err().map(|error| error.to_string()));
                if backlog.disk.health.trouble().is_some() || looks_unwritable(&backlog.disk) {
                    // The outcome goes to the disk's health.
                    let _ = backlog.disk.probe();
                }
            })
            .await;
        };
        // If it takes longer, the last findings stand.
        let _ = tokio::time::timeout(time_left, inspection).await;
    }

    pub fn findings(&self) -> Vec<String> {
        lock(&self.findings).clone()
    }
}

fn damaged_records(disk: &Disk) -> Vec<String> {
    match files::list(&disk.root.join(DAMAGED)) {
        Ok(paths) => paths
            .iter()
            .map(|path| format!("a damaged record was set aside as {}", path.display()))
            .collect(),
        Err(error) => vec![error.to_string()],
    }
}

/// Only a hint: root may write to blocks that are reserved for it.
fn looks_unwritable(disk: &Disk) -> bool {
    let Ok(space) = statvfs(&disk.root) else {
        return true;
    };
    let is_out_of = |total: u64, available: u64| total > 0 && available == 0;
    space.f_flag.contains(StatVfsMountFlags::RDONLY)
        || is_out_of(space.f_blocks, space.f_bavail)
        || is_out_of(space.f_files, space.f_favail)
}
