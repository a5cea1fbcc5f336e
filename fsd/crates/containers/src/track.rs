//! Follows each container's first process by pidfd, with no polling.

use std::collections::BTreeSet;
use std::time::Duration;

use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_executor::Process;

use crate::containers::Containers;
use crate::exit_note;
use crate::process_exit;
use crate::record::{ContainerRecord, Phase};

/// How long a clean-up waits for the exit code, so that both are stored in one write.
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(1));

impl Containers {
    /// Takes over the containers of an earlier daemon.
    pub async fn reacquire(&self) {
        for record in self.records().values_mut().filter(|record| record.is_running()) {
            // Release 0.2.0 does not store it.
            let app = record.app.as_ref().and_then(|app| self.0.host.node.app(app));
            record.app_owner = record.app_owner.or(app.map(|app| app.owner.uid));
        }
        let records: Vec<ContainerRecord> = self.records().values().cloned().collect();
        let running = || records.iter().filter(|record| record.is_running());
        for record in running().filter(|record| record.is_managed()) {
            let allocation = record.allocation.clone();
            for planned in self.with_chain(move |chain| chain.reacquire(&allocation)).await {
                if let Err(error) = async { anyhow::Ok(self.run(planned?).await?) }.await {
                    tracing::warn!(
                        id = record.id(),
                        error = format!("{error:#}"),
                        "a handler did not take over"
                    );
                }
            }
        }
        // The API is not open yet, so nothing here may wait for a view.
        for app in BTreeSet::from_iter(running().filter_map(|record| record.app.as_ref())) {
            self.0.host.node.restore_containers(app, self.files(app));
        }
        self.sweep_later();
        // Check ended containers too: if a crash cut off the reply, the monitor left a note for an end that is stored.
        for record in records
            .iter()
            .filter(|record| record.is_running() || record.monitor.is_some())
        {
            self.track(record);
        }
        let this = self.clone();
        tokio::task::spawn_blocking(move || {
            let is_known = |process| this.records().values().any(|record| record.process == process);
            exit_note::discard_unless(&this.0.host.dirs, is_known);
        });
    }

    pub(crate) fn track(&self, record: &ContainerRecord) {
        let (this, record) = (self.clone(), record.clone());
        self.0.host.tasks.spawn_finite("follow a container", async move {
            if record.is_running() {
                this.follow(&record).await;
                // Its cgroups may have changed while it ran.
                this.finish(&this.record(record.id()).unwrap_or(record.clone()))
                    .await;
            }
            if let Some(monitor) = record.monitor {
                // A monitor that could not reach the daemon leaves a note, perhaps only now.
                this.gone(&record, monitor).await;
                this.collect_exit_note(&record).await;
                let dirs = this.0.host.dirs.clone();
                off_thread(move || exit_note::discard(&dirs, record.process)).await;
            }
        });
    }

    /// Returns when the first process has ended, and its monitor has had time to say how.
    async fn follow(&self, record: &ContainerRecord) {
        let monitor_gone = || async {
            match record.monitor {
                Some(monitor) => self.gone(record, monitor).await,
                None => std::future::pending().await,
            }
        };
        let kill_when_due = async {
            tokio::select! {
                () = monitor_gone() => {}
                () = record.allocation.group.oom_killed(), if record.allocation.ends_on_oom_kill() => {}
            }
            let mut backoff = Backoff::default();
            while let Err(error) = self.kill(record).await {
                tracing::warn!(
                    id = record.id(),
                    error = format!("{error:#}"),
                    "cannot kill a container"
                );
                backoff.sleep().await;
            }
            std::future::pending::<()>().await;
        };
        tokio::select! {
            biased;
            () = self.gone(record, record.process) => {}
            () = kill_when_due => {}
            () = self.watch_for_overrun(record) => {}
        }
        if record.monitor.is_some() {
            tokio::select! {
                biased;
                _ = self.until(record.id(), |now| now.exit_code.is_some()) => return,
                () = monitor_gone() => {}
                () = tokio::time::sleep(REPORT_TIMEOUT) => {}
            }
            self.collect_exit_note(record).await;
        }
    }

    /// Returns once `process` is known to have ended.
    async fn gone(&self, record: &ContainerRecord, process: Process) {
        if record.boot == self.0.boot {
            process_exit::wait(process).await;
        }
    }

    async fn collect_exit_note(&self, record: &ContainerRecord) {
        let mut backoff = RETRY;
        loop {
            let (dirs, process, launcher) = (self.0.host.dirs.clone(), record.process, record.launcher);
            match off_thread(move || exit_note::read(&dirs, process, launcher)).await {
                Ok(Some(code)) => return self.note_exit(record.id(), process, code).await,
                Ok(None) => return,
                Err(error) if backoff.failures == 0 => {
                    tracing::warn!(id = record.id(), %error, "cannot read an exit code yet");
                }
                Err(_) => {}
            }
            backoff.sleep().await;
        }
    }

    /// Records an exit code. One that comes in time is stored with the container's end.
    pub(crate) async fn note_exit(&self, id: &str, process: Process, exit_code: i32) {
        let _container_lock = self.0.locks.acquire(id.into()).await;
        let mut is_late = false;
        self.change(id, process, |record| {
            is_late = record.exit_code.is_none() && (!record.is_running() || record.phase != Phase::Running);
            record.exit_code.get_or_insert(exit_code);
        });
        if is_late {
            self.save_eventually(id).await;
        }
    }
}
