//! Gives containers that outlived a stop of the whole daemon a view on its new mount.

use std::collections::BTreeMap;

use anyhow::Result;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::AppId;
use yarn_sysfs_executor::privileged::without_links;
use yarn_sysfs_executor::{Op, Process, is_view_dead};

use crate::containers::Containers;

impl Containers {
    /// Call it once the tree is served. Nothing waits for it.
    pub fn renew_views(&self) {
        let mut viewers: BTreeMap<AppId, Vec<(String, Process)>> = BTreeMap::new();
        for record in self.records().values() {
            if let (true, Some(app)) = (record.is_running() && record.boot == self.0.boot, &record.app) {
                let viewer = (record.id().to_owned(), record.process);
                viewers.entry(app.clone()).or_default().push(viewer);
            }
        }
        let this = self.clone();
        self.0.host.tasks.spawn_finite("renew views", async move {
            for (app, viewers) in viewers {
                // `self/` and `/etc/hosts` are mounted from `containers/`.
                this.sync_view(Some(&app)).await;
                let this = this.clone();
                off_thread(move || this.renew_all(&app, viewers)).await;
            }
        });
    }

    fn renew_all(&self, app: &AppId, viewers: Vec<(String, Process)>) {
        for (id, process) in viewers {
            match self.renew_view(process, app) {
                Ok(true) => tracing::info!(id, "a container has its view again"),
                Ok(false) => {}
                Err(_) if matches!(process.has_ended(), Ok(true)) => {}
                Err(error) => {
                    tracing::warn!(id, error = format!("{error:#}"), "a container's view stays dead")
                }
            }
        }
    }

    /// Returns whether it needed that.
    fn renew_view(&self, process: Process, app: &AppId) -> Result<bool> {
        let (mount, view) = (self.0.host.dirs.mount(), self.0.host.dirs.view(app));
        let view = without_links(&mount)?.join(view.strip_prefix(&mount)?);
        let is_dead = is_view_dead(&process, &view)?;
        if is_dead {
            self.0.runner.run_batch(&[Op::RenewView { process, view }])?;
        }
        Ok(is_dead)
    }
}
