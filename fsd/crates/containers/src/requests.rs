//! What a caller may see of containers, and do to them.

use std::time::Duration;

use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::wire::containers::{ContainerInfo, ContainerKind, ExitReport, Limits};
use yarn_sysfs_client::{AppId, ByteSize};
use yarn_sysfs_executor::Process;
use yarn_sysfs_node::Caller;

use crate::containers::Containers;
use crate::error::ContainerError;
use crate::record::{ContainerRecord, Phase};

const HOSTS_BYTES_PER_USER: usize = 16 << 20;

type Outcome = Result<ContainerInfo, ContainerError>;

/// A container that a drain waits for.
pub struct Remaining {
    pub id: String,
    pub kind: ContainerKind,
    /// Whether the caller may know its id.
    pub is_visible: bool,
}

fn may_see(caller: Caller, record: &ContainerRecord) -> bool {
    may_stop(caller, record) || record.app_owner == Some(caller.uid)
}

fn may_stop(caller: Caller, record: &ContainerRecord) -> bool {
    caller.may_act_as(record.uid) || caller.uid == record.launcher
}

impl Containers {
    /// It reads every running container's cgroups, so call it off the runtime's thread.
    pub fn visible_to(&self, caller: Caller) -> Vec<ContainerInfo> {
        let visible: Vec<_> = self
            .records()
            .values()
            .filter(|record| may_see(caller, record))
            .cloned()
            .collect();
        visible.iter().map(ContainerRecord::info).collect()
    }

    pub async fn get_as(&self, caller: Caller, id: &str) -> Outcome {
        let record = self.find(caller, id)?;
        Ok(off_thread(move || record.info()).await)
    }

    pub async fn update_as(&self, caller: Caller, id: &str, change: Limits) -> Outcome {
        self.find_launched(caller, id)?;
        self.update(id, change).await
    }

    pub async fn stop_as(&self, caller: Caller, id: &str, grace: Option<Duration>) -> Outcome {
        self.find_stoppable(caller, id)?;
        self.stop(id, grace.unwrap_or(self.stop_grace())).await?;
        self.get_as(caller, id).await
    }

    /// Gives the container an `etc-hosts` of its own, which has `text` and then the members.
    pub async fn set_hosts_as(
        &self,
        caller: Caller,
        id: &str,
        mut text: String,
    ) -> Result<(), ContainerError> {
        let record = self.find_launched(caller, id)?;
        let Some(app) = &record.app else {
            return Err(ContainerError::Conflict(format!(
                "container {id} has no application"
            )));
        };
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        let container_lock = self.0.locks.acquire(id.into()).await;
        if !caller.is_admin && self.hosts_bytes_beside(&record) + text.len() > HOSTS_BYTES_PER_USER {
            return Err(ContainerError::Forbidden(format!(
                "the hosts files of a user's containers may hold {} in all",
                ByteSize(HOSTS_BYTES_PER_USER as u64)
            )));
        }
        let node = &self.0.host.node;
        if record.own_hosts.is_none() {
            node.check_room_for_hosts(caller.writer(), app)?;
        }
        self.change(id, record.process, |now| {
            now.own_hosts = now.is_running().then(|| text.into())
        });
        // This takes the room before any wait.
        node.restore_containers(app, self.files(app));
        self.save_eventually(id).await;
        drop(container_lock);
        // The caller mounts the file next, so a view that lags is an error here.
        Ok(node.set_containers(app, self.files(app)).await?)
    }

    /// Of the other containers of its launcher.
    fn hosts_bytes_beside(&self, record: &ContainerRecord) -> usize {
        let records = self.records();
        let others = records
            .values()
            .filter(|other| other.launcher == record.launcher && other.id() != record.id());
        others
            .filter_map(|other| other.own_hosts.as_deref())
            .map(str::len)
            .sum()
    }

    /// For a caller who will send the TERM itself.
    pub async fn announce_stop_as(&self, caller: Caller, id: &str) -> Result<(), ContainerError> {
        let record = self.find_stoppable(caller, id)?;
        if record.is_running() {
            self.announce_stop(&record).await;
        }
        Ok(())
    }

    pub async fn signal_as(&self, caller: Caller, id: &str, signal: i32) -> Outcome {
        // Only admins: the user's process may have executed a setuid program since it started.
        caller.require_admin("signal a container")?;
        let record = self.find(caller, id)?;
        if signal == libc::SIGTERM {
            self.announce_stop(&record).await;
        }
        self.signal(&record, signal)
            .await
            .map_err(|error| ContainerError::Invalid(error.to_string()))?;
        Ok(record.brief())
    }

    /// Records how the first process ended, and waits for the clean-up, unless other processes hold that up.
    pub async fn report_exit(&self, caller: Caller, id: &str, report: ExitReport) -> Outcome {
        let ContainerRecord { process, app, .. } = self.find_launched(caller, id)?;
        let holder = off_thread(move || Process::look_up(process.pid))
            .await
            .map_err(anyhow::Error::from)?;
        if process.pid != report.pid || holder == Some(process) {
            return Err(ContainerError::Conflict(format!(
                "process {} is not the ended process of container {id}",
                report.pid
            )));
        }
        self.note_exit(id, process, report.exit_code).await;
        let is_settled = |now: &ContainerRecord| {
            let is_waiting = matches!(now.phase, Phase::Lingering | Phase::Stuck(_));
            now.process != process || !now.is_running() || is_waiting
        };
        let ended = self.until(id, is_settled).await;
        self.sync_view(app.as_ref()).await;
        ended
            .map(|record| record.brief())
            .ok_or_else(|| ContainerError::NoSuchContainer(id.into()))
    }

    /// Notes the containers that lose their view, when somebody removes their application.
    pub async fn strand(&self, app: &AppId) {
        let own = |record: &&ContainerRecord| record.is_running() && record.app.as_ref() == Some(app);
        let stranded: Vec<_> = self
            .records()
            .values()
            .filter(own)
            .map(|it| (it.id().to_owned(), it.process))
            .collect();
        for (id, process) in &stranded {
            let _container_lock = self.0.locks.acquire(id.clone()).await;
            self.change(id, *process, |record| record.is_stranded = true);
            self.save_eventually(id).await;
        }
    }

    pub fn remaining(&self, caller: Caller) -> Vec<Remaining> {
        let describe = |record: &ContainerRecord| Remaining {
            id: record.id().into(),
            kind: record.allocation.kind,
            is_visible: may_see(caller, record),
        };
        self.records()
            .values()
            .filter(|record| record.holds_up_a_drain())
            .map(describe)
            .collect()
    }

    fn find(&self, caller: Caller, id: &str) -> Result<ContainerRecord, ContainerError> {
        let found = self.record(id).filter(|record| may_see(caller, record));
        found.ok_or_else(|| ContainerError::NoSuchContainer(id.into()))
    }

    fn find_stoppable(&self, caller: Caller, id: &str) -> Result<ContainerRecord, ContainerError> {
        let record = self.find(caller, id)?;
        if may_stop(caller, &record) {
            return Ok(record);
        }
        Err(ContainerError::Forbidden(format!(
            "container {id} runs as another user"
        )))
    }

    /// A container's own user may stop it, but must not raise the limits that somebody else set.
    fn find_launched(&self, caller: Caller, id: &str) -> Result<ContainerRecord, ContainerError> {
        let record = self.find(caller, id)?;
        if caller.may_act_as(record.launcher) {
            return Ok(record);
        }
        Err(ContainerError::Forbidden(format!(
            "container {id} was launched by another user"
        )))
    }
}
