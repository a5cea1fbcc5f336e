//! Joining and leaving.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use yarn_sysfs_base::task::{Tasks, off_thread};
use yarn_sysfs_client::wire::containers::ContainerState;
use yarn_sysfs_client::wire::members::{Join, UnreadyCause};
use yarn_sysfs_client::{AppId, Member};
use yarn_sysfs_containers::Containers;
use yarn_sysfs_executor::Process;
use yarn_sysfs_node::table::{Change, Holder, Outcome, Row, check_member};
use yarn_sysfs_node::{App, Node, NodeError};

use super::endpoints::Endpoints;
use super::error::MemberError;
use super::holders::Holders;
use super::requester::{self, Requester};
use crate::tables::Tables;

/// Cheap to clone.
#[derive(Clone)]
pub struct Members {
    pub(super) node: Node,
    containers: Containers,
    pub(super) tables: Tables,
    pub(super) holders: Arc<Holders>,
    endpoints: Arc<Endpoints>,
    tree: PathBuf,
}

impl Members {
    /// `tree` is the daemon's mount point. `node_ip` is the default address, if the config gives one.
    pub fn new(
        node: Node,
        containers: Containers,
        tables: Tables,
        tree: PathBuf,
        node_ip: Option<IpAddr>,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let holders = Holders::new(node.clone(), tables.clone(), tasks.clone())?.into();
        Ok(Self {
            endpoints: Endpoints::new(node.clone(), node_ip).into(),
            node,
            containers,
            tables,
            holders,
            tree,
        })
    }

    /// Takes over an earlier daemon's members. Those that ended meanwhile leave.
    pub fn start(&self) {
        self.holders.start();
    }

    pub async fn join(&self, requester: &Requester, id: &AppId, join: Join) -> Result<Member, MemberError> {
        let app = self.app(requester, id)?;
        if join.no_ip && join.ip.is_some() {
            return Err(MemberError::Invalid("no_ip: it contradicts ip".into()));
        }
        // Under YARN the command gives the node's name by default.
        let chose_name =
            join.hostname.is_some() && join.hostname.as_deref() != self.tables.own_node().as_deref();
        let chose_address = chose_name || join.ip.is_some();
        let mut member = Member {
            component: join.component.trim().into(),
            index: join.index,
            hostname: join.hostname,
            ip: join.ip,
            ports: join.ports,
            ..Member::default()
        };
        check_member(&member).map_err(MemberError::Invalid)?;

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
        if member.ip.is_none() && !join.no_ip {
            let endpoints = self.endpoints.clone();
            let yarn_host = member.hostname.clone().filter(|_| !chose_name);
            let found =
                off_thread(move || endpoints.default_address(process.pid, yarn_host.as_deref())).await;
            let ip = found.map_err(|error| MemberError::Inspect(process.pid, error))?;
            member.ip = ip.map(|ip| ip.to_string());
        }
        let holder = self.holders.holder(process);
        let mut row = Row {
            key: format!("{name}/{}", member.component).into(),
            container: join.container,
            holder: Some(holder.clone()),
            member: Some(member),
            keep: join.keep,
            chose_address,
            ..Row::default()
        };
        row.set_unready(UnreadyCause::Own, join.unready.then_some(""));
        let endpoints = self.endpoints.clone();
        let (row, _reservation) = off_thread(move || endpoints.reserve(&app, row, &join.auto_ports)).await?;
        let change = Change::Join {
            row: row.into(),
            keep_readiness: join.keep_readiness,
        };
        match self.change(requester, id, Some(holder), change).await? {
            Outcome::Joined(member) => Ok(*member),
            _ => Err(MemberError::OddReply),
        }
    }

    /// Ends the membership of a process on this node, or drops a stopped member of any node.
    pub async fn leave(&self, requester: &Requester, id: &AppId, instance: &str) -> Result<(), MemberError> {
        let table = self.app(requester, id)?.table;
        let change = match table.member(instance) {
            Some((_, row)) if row.is_stopped() => Change::RemoveStopped(instance.into()),
            _ => Change::Leave(self.own_member(requester, id, instance).await?.key.clone()),
        };
        self.change(requester, id, None, change).await.map(drop)
    }

    /// `holder` is the process that the change adds to the table, if it adds one.
    pub(super) async fn change(
        &self,
        requester: &Requester,
        id: &AppId,
        holder: Option<Holder>,
        change: Change,
    ) -> Result<Outcome, MemberError> {
        let reserve = |holder| self.holders.reserve(requester.caller.party(), id, holder);
        let share = holder.as_ref().map(reserve).transpose()?.flatten();
        let outcome = self.tables.change(requester.caller.writer(), id, change).await?;
        if let Some(holder) = holder {
            self.holders.follow(id.clone(), holder, share);
        }
        Ok(outcome)
    }

    pub(super) fn app(&self, requester: &Requester, id: &AppId) -> Result<App, NodeError> {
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

    /// The first process of one of the application's containers.
    pub(super) async fn first_process(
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

    /// A live member on this node, that the requester may speak for.
    pub(super) async fn own_member(
        &self,
        requester: &Requester,
        id: &AppId,
        instance: &str,
    ) -> Result<Arc<Row>, MemberError> {
        let table = self.app(requester, id)?.table;
        let absent = || {
            MemberError::NotFound(format!(
                "no member called {instance:.140?} has joined {id} on this node"
            ))
        };
        let found = table
            .member(instance)
            .filter(|(id, row)| id.node == *table.here() && !row.is_stopped());
        let (_, found) = found.ok_or_else(absent)?;
        if let Some(holder) = &found.holder {
            self.require_same_container(requester, holder.pid).await?;
        }
        Ok(found.clone())
    }

    async fn require_same_container(&self, requester: &Requester, pid: u32) -> Result<(), MemberError> {
        let (requester, tree) = (requester.clone(), self.tree.clone());
        off_thread(move || requester.require_same_container(pid, &tree)).await
    }
}

pub(super) fn key_of(Process { pid, started }: Process) -> String {
    format!("process-{pid}-{started}")
}
