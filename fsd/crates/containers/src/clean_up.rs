//! Ends a container whose first process has ended: its other processes, then what was made for it.
//!
//! Waiting for a process holds no lock, so one that cannot die delays only its own container.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_base::term_targets;
use yarn_sysfs_base::time::{now_ms, since_boot_ms};
use yarn_sysfs_client::wire::containers::Usage;
use yarn_sysfs_executor::{Error, Op};

use crate::containers::Containers;
use crate::record::{ContainerRecord, Phase};
use crate::resources::Group;

const KILL_RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
/// About a minute in all.
const REMOVAL_RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
const REMOVAL_ATTEMPTS: u32 = 9;
/// cgroup v1 has no event for "empty".
const GRACE_POLL: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(100));

impl Containers {
    pub(crate) async fn finish(&self, record: &ContainerRecord) {
        let id = record.id();
        if record.is_managed() {
            self.let_the_rest_finish(record).await;
        }
        self.sample_last_usage(record).await;
        if record.is_managed() {
            self.kill_the_rest(record).await;
        }
        // First, so that whoever learns of the end finds the application gone, and may add it again.
        let app_left = match &record.app {
            Some(app) if !self.try_to_drop_app(app, Some(record.process)).await => Some(app.clone()),
            _ => None,
        };

        let container_lock = self.0.locks.acquire(id.into()).await;
        // An update may have changed what the handlers hold.
        let Some(record) = self.record(id) else { return };
        if record.is_managed() {
            self.remove_own(&record).await;
            self.change(id, record.process, |now| now.phase = Phase::CleanedUp);
            self.tear_down_shared(&record).await;
        }
        let ended = self.store_end(&record).await;
        let (exit_code, oom_killed) = (ended.exit_code, ended.is_oom_killed());
        tracing::info!(id, exit_code, oom_killed, "a container has ended");
        self.announce(&ended);
        self.forget_oldest();
        drop(container_lock);
        if let Some(app) = app_left {
            self.drop_app_later(app);
        }
        self.sync_view(record.app.as_ref()).await;
    }

    /// Gives the other processes what is left of a grace period, or the time that the launcher asked for.
    async fn let_the_rest_finish(&self, record: &ContainerRecord) {
        let began = since_boot_ms();
        let mut poll = GRACE_POLL;
        while let Some(now) = self.record(record.id()).filter(|now| now.boot == self.0.boot) {
            let (end, sends_term) = now.time_for_the_rest(began, self.0.stop_grace);
            if since_boot_ms() >= end {
                return;
            }
            let group = now.allocation.group.clone();
            match off_thread(move || members(&group)).await {
                Ok(None) => return,
                Ok(Some((cgroup, pids))) if sends_term => self.terminate_orphans(&now, cgroup, pids).await,
                Ok(Some(_)) if now.phase == Phase::Running => self.begin_lingering(&now).await,
                Ok(Some(_)) | Err(_) => {}
            }
            poll.sleep().await;
        }
    }

    async fn terminate_orphans(&self, record: &ContainerRecord, cgroup: PathBuf, pids: Vec<u32>) {
        let known: Vec<_> = record.terminated.iter().copied().chain(record.logger).collect();
        let find = move || {
            let mut orphans = term_targets::orphans(&pids)?;
            orphans.retain(|orphan| !known.contains(orphan));
            let mut targets = term_targets::through_all_shells(orphans)?;
            targets.retain(|target| !known.contains(target));
            io::Result::Ok(targets)
        };
        // The next poll tries again, and KILL follows in any case.
        if let Err(error) = async { self.send_term(record, &cgroup, off_thread(find).await?).await }.await {
            tracing::warn!(id = record.id(), error = format!("{error:#}"), "cannot send TERM");
        }
    }

    /// The launcher is told of the exit now, because it is the launcher's caller who will signal the rest.
    async fn begin_lingering(&self, record: &ContainerRecord) {
        self.sample_last_usage(record).await;
        let _container_lock = self.0.locks.acquire(record.id().into()).await;
        self.save_eventually(record.id()).await;
        self.change(record.id(), record.process, |now| now.phase = Phase::Lingering);
    }

    async fn sample_last_usage(&self, record: &ContainerRecord) {
        let group = record.counted_in();
        let usage: Usage = off_thread(move || group.usage()).await;
        self.change(record.id(), record.process, |now| now.set_last_usage(usage));
    }

    /// Returns only once the cgroups are known to hold no process, however long that takes.
    async fn kill_the_rest(&self, record: &ContainerRecord) {
        let mut backoff = KILL_RETRY;
        loop {
            let group = record.allocation.group.clone();
            if matches!(off_thread(move || members(&group)).await, Ok(None)) {
                break;
            }
            let Err(error) = self.run(record.allocation.group.kill().collect()).await else {
                break;
            };
            if backoff.failures == 0 {
                tracing::warn!(id = record.id(), %error, "a container's processes do not end");
                self.change(record.id(), record.process, |now| {
                    now.phase = Phase::Stuck(error.to_string())
                });
                let _container_lock = self.0.locks.acquire(record.id().into()).await;
                self.save_eventually(record.id()).await;
            }
            backoff.sleep().await;
        }
    }

    /// The container keeps its resources until their removal has run. So a retry cannot remove another container's.
    async fn remove_own(&self, record: &ContainerRecord) {
        let allocation = record.allocation.clone();
        let exclusive = match self.0.chain.may_release_early() {
            true => Some(self.0.shared_setup.write().await),
            false => None,
        };
        let mut ops = self
            .with_chain(move |chain| chain.post_complete(&allocation))
            .await;
        if exclusive.is_some() {
            self.run_each(record, std::mem::take(&mut ops)).await;
        }
        drop(exclusive);
        ops.extend(record.allocation.group.remove());
        let mut backoff = REMOVAL_RETRY;
        loop {
            ops = self.run_each(record, ops).await;
            if ops.is_empty() || backoff.failures + 1 == REMOVAL_ATTEMPTS {
                break;
            }
            backoff.sleep().await;
        }
        let allocation = record.allocation.clone();
        self.with_chain(move |chain| chain.release(&allocation)).await;
    }

    /// Removes what `record`'s container shared with others, if none of those is left.
    pub(crate) async fn tear_down_shared(&self, record: &ContainerRecord) {
        let others = || {
            let records = self.records();
            let others = records.values().filter(|other| other.holds_resources());
            Vec::from_iter(others.map(|other| other.allocation.group.clone()))
        };
        if !record.is_managed() || !self.0.chain.needs_teardown(&record.allocation, &others()) {
            return;
        }
        let _exclusive = self.0.shared_setup.write().await;
        let (allocation, others) = (record.allocation.clone(), others());
        let ops = self
            .with_chain(move |chain| chain.teardown(&allocation, &others))
            .await;
        // What stays does no harm: the next start uses it, and that container's end tries again.
        self.run_each(record, ops).await;
    }

    /// One operation that fails does not keep the others from being done. Returns those worth another try.
    async fn run_each(&self, record: &ContainerRecord, ops: Vec<Op>) -> Vec<Op> {
        if self.run(ops.clone()).await.is_ok() {
            return Vec::new();
        }
        let mut failed = Vec::new();
        for op in ops {
            let Err(error) = self.run(vec![op.clone()]).await else {
                continue;
            };
            tracing::warn!(id = record.id(), %error, "cannot clean up after a container");
            let is_cgroups = matches!(op, Op::RemoveCgroup { .. });
            // Do not retry a refusal, which would repeat. Nor a traffic class, which fails when its interface has gone.
            match error {
                Error::Failed { .. } if is_cgroups => failed.push(op),
                Error::Setup(_) => failed.push(op),
                _ => {}
            }
        }
        failed
    }

    /// Stores the end before anybody is told of it, so that a crash of the daemon cannot lose it.
    async fn store_end(&self, record: &ContainerRecord) -> ContainerRecord {
        let mut ended = self.record(record.id()).unwrap_or_else(|| record.clone());
        ended.ended_at = Some(now_ms());
        ended.phase = Phase::CleanedUp;
        ended.own_hosts = None;
        self.save_record_eventually(&ended).await;
        self.change(record.id(), record.process, |now| *now = ended.clone());
        ended
    }
}

/// The first of the group's cgroups that holds any process, and those processes.
fn members(group: &Group) -> io::Result<Option<(PathBuf, Vec<u32>)>> {
    for cgroup in &group.cgroups {
        let pids = cgroup.pids()?;
        if !pids.is_empty() {
            return Ok(Some((cgroup.dir.clone(), pids)));
        }
    }
    Ok(None)
}
