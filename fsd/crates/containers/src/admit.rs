//! Turns a waiting process into a container: plans its limits, records it, and has the plan run.

use std::path::Path;

use anyhow::Context;
use tokio::sync::RwLockReadGuard;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_client::AppId;
use yarn_sysfs_client::wire::containers::{ContainerKind, Limits, NewContainer, Started};
use yarn_sysfs_executor::Op;
use yarn_sysfs_executor::privileged::without_links;
use yarn_sysfs_node::{Caller, NodeError, origin};
use yarn_sysfs_store::Durability;

use crate::containers::Containers;
use crate::describe::{Candidate, describe};
use crate::error::{ContainerError, unenforceable};
use crate::exit_note;
use crate::record::{ContainerRecord, RECORDS, Records};
use crate::resources::{Cgroups, caller_limits};
use crate::room::{Admission, Room};

const MOVE_ATTEMPTS: u32 = 5;

/// A start's operations. While it holds the lock, nothing that they rest on is removed.
struct Plan<'a> {
    ops: Vec<Op>,
    _shared_setup: Option<RwLockReadGuard<'a, ()>>,
}

impl Containers {
    pub async fn admit(&self, caller: Caller, request: NewContainer) -> Result<Started, ContainerError> {
        let id = request
            .id
            .clone()
            .unwrap_or_else(|| self.default_id(caller, request.pid));
        let mut candidate = describe(caller, id, &self.0.boot, &request).await?;
        let is_nested = candidate.is_bound && self.check_stays_in_limits(&candidate).is_err();
        if is_nested && request.may_share_limits && request.limits == Limits::default() {
            // It stays in its parent's cgroups, so it is only tracked.
            candidate.record.allocation.kind = ContainerKind::External;
        }
        let arrival = request.app.as_ref().map(|app| self.arrive_in(app));
        let started = self.start(caller, &request, candidate).await;
        drop(arrival);
        if let Ok(started) = &started
            && request.kind == ContainerKind::Yarn
            && !request.monitored
        {
            self.gather_processes(&started.container.id).await;
        }
        if started.is_err()
            && request.temporary_app
            && let Some(app) = request.app.as_ref().and_then(|id| self.0.host.node.app(id))
            && caller.may_act_as(app.owner.uid)
            && !self.try_to_drop_app(&app.id, None).await
        {
            self.drop_app_later(app.id);
        }
        started
    }

    /// `run-PID`, unless that is taken: pids are reused, and another user's ended container may still be listed.
    fn default_id(&self, caller: Caller, pid: u32) -> String {
        let plain = format!("run-{pid}");
        let taken = self
            .records()
            .get(&plain)
            .is_some_and(|other| !caller.may_act_as(other.launcher));
        if taken {
            format!("{plain}-{}", caller.uid)
        } else {
            plain
        }
    }

    async fn start(
        &self,
        caller: Caller,
        request: &NewContainer,
        mut candidate: Candidate,
    ) -> Result<Started, ContainerError> {
        candidate.record.app_owner = self.provide_app(caller, request, &candidate).await?;
        let dirs = self.0.host.dirs.clone();
        let (app, is_monitored) = (request.app.clone(), request.monitored);
        let mut started = off_thread(move || prepare_directories(&dirs, app.as_ref(), is_monitored)).await?;

        let container_lock = self.0.locks.acquire(candidate.record.id().into()).await;
        let admission = self
            .room(&self.records())
            .admit(caller, &candidate.record, request.granted)?;
        let mut ops = match admission {
            Admission::New => self.plan_and_record(caller, request, &mut candidate).await?,
            Admission::Repeated(earlier) => {
                candidate.record = *earlier;
                self.plan(&mut candidate).await?.ops
            }
        };
        let record = candidate.record;

        // A caller with the daemon's privileges may run the batch and the launch as one.
        let hand_over = request.take_operations && caller.is_admin;
        let group = &record.allocation.group;
        ops.extend(
            record
                .logger
                .into_iter()
                .flat_map(|logger| group.join_logger(logger)),
        );
        ops.extend(group.join(Some(record.process).filter(|_| !hand_over)));
        if !hand_over && let Err(error) = self.run(std::mem::take(&mut ops)).await {
            // The record stays until the process has gone, in case it joined some cgroup.
            self.change(record.id(), record.process, |now| {
                now.allocation.effective.clear()
            });
            self.save_eventually(record.id()).await;
            return Err(unenforceable(error));
        }
        drop(container_lock);
        self.sync_view(record.app.as_ref()).await;
        tracing::info!(id = record.id(), pid = record.process.pid, kind = %record.allocation.kind, "a container starts");

        started.container = record.brief();
        started.operations = ops.iter().map(|op| serde_json::json!(op)).collect();
        started.executor = self.0.executor.as_deref().map(path_text);
        Ok(started)
    }

    /// On error, nothing of the container is left.
    async fn plan_and_record(
        &self,
        caller: Caller,
        request: &NewContainer,
        candidate: &mut Candidate,
    ) -> Result<Vec<Op>, ContainerError> {
        let plan = self.plan(candidate).await?;
        let record = &candidate.record;
        // Asked again in the step that lists it, so that no drain and no other start comes in between.
        let listed = {
            let mut records = self.records();
            let admission = self.room(&records).admit(caller, record, request.granted);
            admission.map(|_| records.insert(record.id().into(), record.clone()))
        };
        let Plan {
            ops,
            _shared_setup: shared_setup,
        } = plan;
        drop(shared_setup);
        let outcome = match listed {
            Ok(earlier) => self
                .store_new(record)
                .await
                .inspect_err(|_| self.unlist(record, earlier)),
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            self.abandon(record).await;
            // Another container may have ended meanwhile, and kept the root cgroups and the qdisc for this one.
            self.tear_down_shared(record).await;
            return Err(error);
        }
        self.track(record);
        self.announce(record);
        Ok(ops)
    }

    /// No container outlives a power cut, so a start need not wait for a sync.
    async fn store_new(&self, record: &ContainerRecord) -> Result<(), ContainerError> {
        // The daemon's disk must not fail a job of YARN's, or keep a service from coming back.
        if matches!(
            record.allocation.kind,
            ContainerKind::Yarn | ContainerKind::Service
        ) {
            self.save_eventually(record.id()).await;
            return Ok(());
        }
        Ok(self
            .0
            .host
            .store
            .put(RECORDS, record.id(), record, Durability::Written)
            .stored()
            .await?)
    }

    /// `earlier` is the ended container that had the id.
    fn unlist(&self, record: &ContainerRecord, earlier: Option<ContainerRecord>) {
        let store = &self.0.host.store;
        // A write that timed out may still land, so the store is told too.
        match earlier {
            Some(earlier) => {
                store.put(RECORDS, record.id(), &earlier, Durability::Eventual);
                self.records().insert(record.id().into(), earlier);
            }
            None => {
                store.remove(RECORDS, record.id());
                self.records().remove(record.id());
            }
        }
        self.notify_change();
    }

    fn room<'a>(&self, records: &'a Records) -> Room<'a> {
        Room {
            records,
            capacity: self.0.capacity,
            drain: self.0.host.node.drain(),
            now_ms: now_ms(),
        }
    }

    async fn plan(&self, candidate: &mut Candidate) -> Result<Plan<'_>, ContainerError> {
        if !candidate.record.is_managed() {
            return Ok(Plan {
                ops: Vec::new(),
                _shared_setup: None,
            });
        }
        if candidate.is_bound {
            self.check_stays_in_limits(candidate)?;
        }
        let (mut cgroups, shared_setup) = self.find_cgroups(&candidate.record).await?;
        let mut allocation = candidate.record.allocation.clone();
        let bound_pid = candidate.is_bound.then_some(candidate.record.process.pid);
        let may_nest = self.0.may_nest;
        let planned = self.with_chain(move |chain| {
            if let Some(pid) = bound_pid {
                caller_limits::place(&mut cgroups, &mut allocation, pid, may_nest)
                    .context("cannot read the caller's limits")?;
            }
            let mut ops = chain.start(&mut allocation, cgroups)?;
            ops.extend(
                caller_limits::limit_pids(&mut allocation).inspect_err(|_| chain.abandon(&allocation))?,
            );
            anyhow::Ok((ops, allocation))
        });
        let (ops, allocation) = planned.await.map_err(unenforceable)?;
        candidate.record.allocation = allocation;
        Ok(Plan {
            ops,
            _shared_setup: Some(shared_setup),
        })
    }

    async fn abandon(&self, record: &ContainerRecord) {
        if record.is_managed() {
            let allocation = record.allocation.clone();
            self.with_chain(move |chain| chain.abandon(&allocation)).await;
        }
    }

    fn check_stays_in_limits(&self, candidate: &Candidate) -> Result<(), ContainerError> {
        let holds_it = |other: &&ContainerRecord| {
            let groups = [&other.allocation.group, &other.allocation.hadoop];
            groups.iter().any(|group| {
                candidate
                    .present
                    .iter()
                    .any(|present| group.holding(present).is_some())
            })
        };
        let records = self.records();
        let mut others = records
            .values()
            .filter(|other| other.is_running() && other.id() != candidate.record.id());
        others.find(holds_it).map_or(Ok(()), |other| {
            Err(ContainerError::Forbidden(format!(
                "a process of container {} may not leave its limits",
                other.id()
            )))
        })
    }

    /// Finds the cgroups, first moving the daemon to its leaf where v2 needs that.
    async fn find_cgroups(
        &self,
        record: &ContainerRecord,
    ) -> Result<(Cgroups, RwLockReadGuard<'_, ()>), ContainerError> {
        let discover = || {
            let (newcomer, hadoop) = (record.process.pid, record.allocation.hadoop.clone());
            self.with_chain(move |chain| chain.discover(newcomer, &hadoop))
        };
        let shared = self.0.shared_setup.read().await;
        let cgroups = discover().await?;
        if cgroups.move_daemon_to_leaf.is_empty() {
            return Ok((cgroups, shared));
        }
        drop(shared);
        // A late move would pull another container's process back out of its limits.
        let exclusive = self.0.shared_setup.write().await;
        let mut attempts_left = MOVE_ATTEMPTS;
        loop {
            let mut cgroups = discover().await?;
            attempts_left -= 1;
            match self.run(std::mem::take(&mut cgroups.move_daemon_to_leaf)).await {
                Ok(()) => return Ok((cgroups, exclusive.downgrade())),
                Err(error) if attempts_left == 0 => return Err(unenforceable(error)),
                // One of our processes began or ended since they were listed.
                Err(_) => {}
            }
        }
    }

    /// Returns the application's owner, and adds it if it is missing. That can wait for a view, so no lock is held meanwhile.
    async fn provide_app(
        &self,
        caller: Caller,
        request: &NewContainer,
        candidate: &Candidate,
    ) -> Result<Option<u32>, ContainerError> {
        let Some(id) = &request.app else { return Ok(None) };
        let node = &self.0.host.node;
        let app = match node.app(id) {
            Some(app) if app.origin != origin::TEMPORARY && !app.is_unverified => app,
            // A temporary application may be in the middle of its removal. Adding it waits until that is over.
            _ => {
                self.rehearse(caller, request, candidate.clone()).await?;
                let origin = if request.temporary_app {
                    origin::TEMPORARY
                } else {
                    origin::API
                };
                node.add_app(caller.writer(), id, candidate.owner.clone(), origin)
                    .await?
            }
        };
        if caller.may_act_as(app.owner.uid) {
            Ok(Some(app.owner.uid))
        } else {
            Err(NodeError::NotOwner(id.clone()).into())
        }
    }

    /// Fails as the start would, so that one which is refused anyway adds no application.
    async fn rehearse(
        &self,
        caller: Caller,
        request: &NewContainer,
        mut candidate: Candidate,
    ) -> Result<(), ContainerError> {
        let _container_lock = self.0.locks.acquire(candidate.record.id().into()).await;
        let admission = self
            .room(&self.records())
            .admit(caller, &candidate.record, request.granted)?;
        if matches!(admission, Admission::New) && !request.temporary_app {
            self.plan(&mut candidate).await?;
            self.abandon(&candidate.record).await;
        }
        Ok(())
    }
}

/// Returns the part of the reply that names directories.
fn prepare_directories(dirs: &Dirs, app: Option<&AppId>, is_monitored: bool) -> anyhow::Result<Started> {
    if is_monitored {
        exit_note::prepare(dirs).context("cannot keep exit codes")?;
    }
    let mount = without_links(&dirs.mount())?;
    let state = dirs
        .state
        .canonicalize()
        .with_context(|| format!("cannot resolve {}", dirs.state.display()))?;
    let view = |app| {
        dirs.view(app)
            .strip_prefix(dirs.mount())
            .map(|inside| path_text(&mount.join(inside)))
    };
    Ok(Started {
        view: app.map(view).transpose()?,
        hide: vec![path_text(&mount), path_text(&state)],
        ..Started::default()
    })
}

fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
