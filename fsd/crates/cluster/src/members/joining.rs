//! Joining, readiness and leaving.

use std::path::PathBuf;
use std::sync::Arc;

use yarn_sysfs_base::quota::Party;
use yarn_sysfs_base::task::{Tasks, off_thread};
use yarn_sysfs_client::wire::containers::ContainerState;
use yarn_sysfs_client::wire::members::{Join, READY, UNREADY};
use yarn_sysfs_client::{AppId, Member};
use yarn_sysfs_containers::Containers;
use yarn_sysfs_executor::Process;
use yarn_sysfs_node::{App, Listed, Node, NodeError, Registration, Registry, check_member};

use super::error::MemberError;
use super::holders::Holders;
use super::requester::{self, Requester};
use crate::replication::{Cluster, Registrar};

/// Cheap to clone.
#[derive(Clone)]
pub struct Members {
    pub(crate) node: Node,
    containers: Containers,
    cluster: Cluster,
    pub(crate) holders: Arc<Holders>,
    tree: PathBuf,
}

impl Members {
    /// `tree` is the daemon's mount point.
    pub fn new(
        node: Node,
        containers: Containers,
        cluster: Cluster,
        tree: PathBuf,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let holders = Holders::new(node.clone(), tasks.clone())?.into();
        Ok(Self {
            node,
            containers,
            cluster,
            holders,
            tree,
        })
    }

    /// Takes over an earlier daemon's members. Those that ended meanwhile leave.
    pub fn start(&self) {
        for app in self.node.apps() {
            for holder in app
                .registry
                .registrations
                .iter()
                .filter_map(|each| each.holder.clone())
            {
                // What was accepted is followed, even past a share.
                let party = Party::of(app.owner.uid);
                let share = self.holders.reserve(party, &app.id, &holder).unwrap_or(None);
                self.holders.follow(app.id.clone(), holder, share);
            }
        }
    }

    pub async fn join(&self, requester: &Requester, id: &AppId, join: Join) -> Result<Member, MemberError> {
        let app = self.app(requester, id)?;
        let mut member = Member::default();
        member.component = join.component.trim().into();
        member.index = join.index;
        member.hostname = join.hostname;
        member.ip = join.ip;
        member.state = if join.unready { UNREADY } else { READY }.into();
        member.ports = join.ports;
        check_member(&member)?;

        let asking = requester.clone();
        let process = off_thread(move || asking.process(join.pid, join.parent)).await?;
        // A runtime registers a container before it has a process, and again once it has one.
        let name = match (&join.container, join.pid) {
            (Some(container), Some(_)) => {
                yarn_sysfs_containers::check_id(container).map_err(MemberError::Invalid)?
            }
            (container, _) => {
                if let Some(container) = container {
                    self.first_process(requester, id, container).await?;
                }
                key_of(process)
            }
        };
        let mut new = Registration {
            key: format!("{name}/{}", member.component),
            container: join.container,
            member: Some(member),
            ..Registration::default()
        };
        let registrar = self.registrar(&app).await?;
        if let Some(registrar) = &registrar
            && let Some(index) = registrar.reserve_index(&new).await?
            && let Some(member) = &mut new.member
        {
            member.index = Some(index);
        }
        let is_reserved = registrar.as_ref().is_some_and(|registrar| !registrar.is_leader());
        let joined = self.register(requester, id, process, new, is_reserved).await?;
        Ok(joined.member.expect("it was registered as a member"))
    }

    pub async fn set_ready(
        &self,
        requester: &Requester,
        id: &AppId,
        instance: &str,
        ready: bool,
    ) -> Result<(), MemberError> {
        let key = self.own_member(requester, id, instance).await?;
        self.change(requester, id, move |registry, _| {
            registry.set_ready(&key, ready);
            Ok(())
        })
        .await
    }

    pub async fn leave(&self, requester: &Requester, id: &AppId, instance: &str) -> Result<(), MemberError> {
        let key = self.own_member(requester, id, instance).await?;
        self.change(requester, id, move |registry, _| {
            registry
                .registrations
                .retain(|each| !each.is_local() || each.key != key);
            Ok(())
        })
        .await
    }

    /// `is_reserved` if the leader has given the member its index.
    pub(crate) async fn register(
        &self,
        requester: &Requester,
        id: &AppId,
        process: Process,
        new: Registration,
        is_reserved: bool,
    ) -> Result<Registration, MemberError> {
        let holder = self.holders.holder(process);
        let share = self.holders.reserve(requester.caller.party(), id, &holder)?;
        let new = Registration {
            holder: Some(holder.clone()),
            ..new
        };
        let register = move |registry: &mut Registry, listed: Listed<'_>| {
            let Some(member) = new.member.clone() else {
                return registry.register(new, &[]);
            };
            if is_reserved {
                // This node may not have heard yet that the index's last holder has gone.
                let has_it =
                    |other: &Member| (&other.component, other.index) == (&member.component, member.index);
                registry
                    .registrations
                    .retain(|each| each.is_local() || !each.member.as_ref().is_some_and(has_it));
            }
            registry.register(new, &listed(&member.component)?)
        };
        let outcome = self.change(requester, id, register).await;
        // A change that timed out may still land.
        if !matches!(&outcome, Err(MemberError::Node(error)) if !error.is_transient()) {
            self.holders.follow(id.clone(), holder, share);
        }
        outcome
    }

    pub(crate) async fn change<T: Send + 'static>(
        &self,
        requester: &Requester,
        id: &AppId,
        change: impl FnOnce(&mut Registry, Listed<'_>) -> Result<T, NodeError> + Send + 'static,
    ) -> Result<T, MemberError> {
        let (outcome, write) = self
            .node
            .change_registry(requester.caller.writer(), id, change)
            .await?;
        // No process outlives a power cut, and the store's spare copy outlives a crash. So a bad disk fails no job.
        if let Some(write) = write
            && let Err(error) = write.stored().await
        {
            tracing::warn!(app = %id, %error, "a change of members is not stored yet");
        }
        Ok(outcome)
    }

    pub(crate) fn app(&self, requester: &Requester, id: &AppId) -> Result<App, NodeError> {
        let app = self
            .node
            .app(id)
            .ok_or_else(|| NodeError::NoSuchApp(id.clone()))?;
        if requester.caller.may_act_as(app.owner.uid) {
            Ok(app)
        } else {
            Err(NodeError::NotOwner(app.id))
        }
    }

    /// `None` unless the application spans nodes.
    pub(crate) async fn registrar(&self, app: &App) -> Result<Option<Registrar>, MemberError> {
        match app.id.yarn().filter(|_| !app.is_unverified) {
            Some(id) => Ok(self.cluster.registrar(id).await?),
            None => Ok(None),
        }
    }

    /// The first process of one of the application's containers.
    pub(crate) async fn first_process(
        &self,
        requester: &Requester,
        app: &AppId,
        id: &str,
    ) -> Result<Process, MemberError> {
        let found = self
            .containers
            .get(id)
            .filter(|it| it.state == ContainerState::Running && it.app.as_ref() == Some(app));
        let absent = || {
            MemberError::Invalid(format!(
                "container: {app} has no running container {id:.140?} on this node"
            ))
        };
        let pid = found.ok_or_else(absent)?.pid;
        self.require_same_container(requester, pid).await?;
        off_thread(move || requester::find(pid)).await
    }

    /// Returns its key.
    async fn own_member(
        &self,
        requester: &Requester,
        id: &AppId,
        instance: &str,
    ) -> Result<String, MemberError> {
        let registry = self.app(requester, id)?.registry;
        let absent = || {
            MemberError::NotFound(format!(
                "no member called {instance:.140?} has joined {id} on this node"
            ))
        };
        let found = registry.local_member(instance).ok_or_else(absent)?;
        if let Some(holder) = &found.holder {
            self.require_same_container(requester, holder.pid).await?;
        }
        Ok(found.key.clone())
    }

    async fn require_same_container(&self, requester: &Requester, pid: u32) -> Result<(), MemberError> {
        let (requester, tree) = (requester.clone(), self.tree.clone());
        off_thread(move || requester.require_same_container(pid, &tree)).await
    }
}

pub(crate) fn key_of(Process { pid, started }: Process) -> String {
    format!("process-{pid}-{started}")
}
