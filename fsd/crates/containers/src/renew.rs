//! Gives containers that outlived a stop of the whole daemon a view on its new mount.

use anyhow::Result;
use yarn_sysfs_client::AppId;
use yarn_sysfs_executor::privileged::without_links;
use yarn_sysfs_executor::{Op, Process, is_view_dead};

use crate::containers::Containers;

impl Containers {
    /// Call it once the tree is served. Nothing waits for it.
    pub fn renew_views(&self) {
        let records = self.records();
        let running = records
            .values()
            .filter(|record| record.is_running() && record.boot == self.0.boot);
        let viewers =
            running.filter_map(|record| Some((record.id().to_owned(), record.process, record.app.clone()?)));
        let (this, viewers) = (self.clone(), Vec::from_iter(viewers));
        tokio::task::spawn_blocking(move || {
            for (id, process, app) in viewers {
                match this.renew_view(process, &app) {
                    Ok(true) => tracing::info!(id, "a container has its view again"),
                    Ok(false) => {}
                    Err(error) => {
                        tracing::warn!(id, error = format!("{error:#}"), "a container's view stays dead")
                    }
                }
            }
        });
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
