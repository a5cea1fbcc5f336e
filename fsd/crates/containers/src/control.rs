//! Acts on a running container: new limits, signals, and stopping.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::timeout;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_base::term_targets::{self, Targets};
use yarn_sysfs_base::time::since_boot_ms;
use yarn_sysfs_client::wire::containers::{ContainerInfo, ContainerKind, Limits};
use yarn_sysfs_executor::{Op, Process};

use crate::containers::Containers;
use crate::error::{ContainerError, unenforceable};
use crate::record::ContainerRecord;
use crate::resources::{Cgroups, caller_limits};

/// How long a killed container may take to go.
const KILL_TIMEOUT: Duration = Duration::from_secs(20);

impl Containers {
    /// Sends TERM to the container's program and, after `grace`, KILL to all. Returns when the container is gone.
    pub async fn stop(&self, id: &str, grace: Duration) -> Result<()> {
        let Some(record) = self.record(id).filter(ContainerRecord::is_running) else {
            return Ok(());
        };
        let ended = || self.until(id, |now| now.process != record.process || !now.is_running());
        let grace_end = since_boot_ms().saturating_add(grace.as_millis().try_into().unwrap_or(u64::MAX));
        self.change(id, record.process, |now| now.grace_end = Some(grace_end));
        let stop = async {
            self.announce_stop(&record).await;
            let blocking_traps = self.terminate(&record).await?;
            let trap_delay = term_targets::trap_delay(grace);
            if timeout(trap_delay, ended()).await.is_ok() {
                return Ok(());
            }
            if let Some((cgroup, jobs)) = blocking_traps {
                let targets = off_thread(move || term_targets::through_all_shells(jobs)).await?;
                self.send_term(&record, &cgroup, targets).await?;
            }
            if timeout(grace - trap_delay, ended()).await.is_ok() {
                return Ok(());
            }
            self.kill(&record).await?;
            let gone = timeout(KILL_TIMEOUT, ended()).await;
            gone.map(drop)
                .map_err(|_| anyhow!("container {id} was killed but is still there"))
        };
        // Stored, so that the next agent lets the grace period run too.
        let save = async {
            let _container_lock = self.0.locks.acquire(id.into()).await;
            self.save_eventually(id).await;
        };
        tokio::join!(stop, save).0?;
        self.sync_view(record.app.as_ref()).await;
        Ok(())
    }

    /// Makes the container's members unready, so that its peers send it no more work.
    pub(crate) async fn announce_stop(&self, record: &ContainerRecord) {
        if let (Some(hook), Some(app)) = (self.0.before_stop.get(), &record.app) {
            hook(app.clone(), record.id().into()).await;
        }
    }

    /// Returns the jobs that keep a shell's trap from running, and their cgroup.
    async fn terminate(&self, record: &ContainerRecord) -> Result<Option<(PathBuf, Vec<Process>)>> {
        let Some(cgroup) = self.joined_cgroup(record).await? else {
            return self.signal(record, libc::SIGTERM).await.map(|()| None);
        };
        let first = record.process;
        let targets = match record.allocation.kind {
            // The NodeManager's wrapper passes TERM on by itself.
            ContainerKind::Yarn => Targets {
                now: vec![first],
                ..Targets::default()
            },
            _ => off_thread(move || term_targets::through_shells(first)).await?,
        };
        self.send_term(record, &cgroup, targets.now).await?;
        Ok(Some((cgroup, targets.if_they_stay)))
    }

    /// The executor permits this form for any user's process, root's included. One that has ended is no error.
    pub(crate) async fn send_term(
        &self,
        record: &ContainerRecord,
        cgroup: &Path,
        targets: Vec<Process>,
    ) -> Result<()> {
        self.change(record.id(), record.process, |now| now.terminated.extend(&targets));
        let mut outcome = Ok(());
        for process in targets {
            let sent = self
                .run(vec![Op::Terminate {
                    process,
                    cgroup: cgroup.into(),
                }])
                .await;
            // A child may have left the cgroup, and is then not ours to stop.
            if process == record.process {
                outcome = sent;
            }
        }
        Ok(outcome?)
    }

    /// Signals the first process. The executor's refusal of one that has ended is no error.
    pub(crate) async fn signal(&self, record: &ContainerRecord, signal: i32) -> Result<()> {
        if !self.may_be_alive(record).await {
            return Ok(());
        }
        match self
            .run(vec![Op::Signal {
                process: record.process,
                signal,
            }])
            .await
        {
            Err(error) if self.may_be_alive(record).await => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub(crate) async fn kill(&self, record: &ContainerRecord) -> Result<()> {
        if self.joined_cgroup(record).await?.is_none() {
            self.signal(record, libc::SIGKILL).await?;
        }
        Ok(self.run(record.allocation.group.kill().collect()).await?)
    }

    async fn may_be_alive(&self, record: &ContainerRecord) -> bool {
        let process = record.process;
        record.boot == self.0.boot && !matches!(off_thread(move || process.has_ended()).await, Ok(true))
    }

    /// One of the container's cgroups, if its first process is alive and has got as far as joining it.
    async fn joined_cgroup(&self, record: &ContainerRecord) -> io::Result<Option<PathBuf>> {
        if record.boot != self.0.boot {
            return Ok(None);
        }
        let (process, group) = (record.process, record.allocation.group.clone());
        off_thread(move || {
            let present = Cgroups::of_process(process.pid);
            if process.has_ended()? {
                return Ok(None);
            }
            Ok(group.holding(&present?).map(|cgroup| cgroup.dir.clone()))
        })
        .await
    }

    pub(crate) async fn update(&self, id: &str, change: Limits) -> Result<ContainerInfo, ContainerError> {
        let container_lock = self.0.locks.acquire(id.into()).await;
        let ended = || ContainerError::Conflict(format!("container {id} has ended"));
        let record = self
            .record(id)
            .filter(ContainerRecord::is_running)
            .ok_or_else(ended)?;
        if !record.is_managed() {
            return Err(ContainerError::Conflict(format!(
                "container {id} is external, and its runtime sets its limits"
            )));
        }
        let mut allocation = record.allocation.clone();
        let planned = self.with_chain(move |chain| {
            let mut ops = chain.update(&mut allocation, change)?;
            ops.extend(caller_limits::limit_pids(&mut allocation)?);
            anyhow::Ok((ops, allocation))
        });
        let (ops, allocation) = planned.await.map_err(unenforceable)?;
        self.run(ops).await.map_err(unenforceable)?;
        let record = self
            .change(id, record.process, |now| now.allocation = allocation)
            .ok_or_else(ended)?;
        self.save_eventually(id).await;
        drop(container_lock);
        self.sync_view(record.app.as_ref()).await;
        Ok(off_thread(move || record.info()).await)
    }
}
