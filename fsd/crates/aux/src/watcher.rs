//! Tells when a local manifest may have changed: by a save in place, a rename, or a swap of any
//! symbolic link on the way to it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::Notify;
use yarn_sysfs_base::lock;

use crate::storage::symlink_hops;

/// One save raises several events. Waiting for the last avoids reading, and reporting, a file that is still empty.
const DEBOUNCE: Duration = Duration::from_millis(15);

pub(crate) struct Watcher {
    manifest: PathBuf,
    inner: RecommendedWatcher,
    dirs: BTreeSet<PathBuf>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    points: Mutex<Vec<PathBuf>>,
    changed: Notify,
}

impl Watcher {
    pub fn new(manifest: PathBuf) -> notify::Result<Self> {
        let shared = Arc::<Shared>::default();
        let ours = shared.clone();
        let on_event = move |event: notify::Result<notify::Event>| {
            let points = lock(&ours.points);
            let concerns = |path: &PathBuf| points.iter().any(|point| point.starts_with(path));
            if event.map_or(true, |event| {
                event.need_rescan() || event.paths.iter().any(concerns)
            }) {
                ours.changed.notify_one();
            }
        };
        // The default mask includes opens, so each of our own reads would trigger another.
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        Ok(Self {
            manifest,
            inner: RecommendedWatcher::new(on_event, config)?,
            dirs: BTreeSet::new(),
            shared,
        })
    }

    /// Call before each read, since the last change may have moved the path.
    pub fn rewatch(mut self) -> Self {
        let points = symlink_hops(&self.manifest);
        let dirs: BTreeSet<PathBuf> = points
            .iter()
            .filter_map(|point| Some(point.parent()?.into()))
            .collect();
        *lock(&self.shared.points) = points;
        // A failure here costs only time: the poll still finds the change.
        for dir in &self.dirs {
            let _ = self.inner.unwatch(dir);
        }
        for dir in &dirs {
            let _ = self.inner.watch(dir, RecursiveMode::NonRecursive);
        }
        Self { dirs, ..self }
    }

    pub async fn changed(&self) {
        self.shared.changed.notified().await;
        for _ in 0..10 {
            if tokio::time::timeout(DEBOUNCE, self.shared.changed.notified())
                .await
                .is_err()
            {
                break;
            }
        }
    }
}
