//! Takes a node's members and addresses to the leader, and keeps the leader's table true.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout};
use yarn_sysfs_client::{AddressName, ApplicationId, ContainerId};
use yarn_sysfs_net::HttpError;
use yarn_sysfs_node::{Listed, NodeError, Registration, Registry, StoredAddress, Writer};
use yarn_sysfs_yarn::feed::Role;

use super::context::{Context, Replicas};
use super::protocol::{OwnedAddress, Report, ReportReply, Request};
use super::report_queue::Outcome;
use super::sharing;

/// How long a join waits to learn where the master is, and for a new leader to hear from its followers.
const LEADER_TIMEOUT: Duration = Duration::from_secs(30);
const SHORTEST_REPORT_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_REPORT_PAUSE: Duration = Duration::from_secs(1);
const SETTLE_POLLS: u32 = 5;
const CHECK_POLLS: u32 = 10;
/// After a failover, the ResourceManager lacks a node's containers until that node has registered again.
const MISSED_CHECKS: u32 = 3;

/// The right to change what this node has registered in one application, which holds reports off meanwhile.
pub struct Registrar {
    context: Arc<Context>,
    id: ApplicationId,
    /// `None` if this node leads.
    leader: Option<String>,
    _lock: OwnedSemaphorePermit,
}

#[derive(Debug, thiserror::Error)]
pub enum RegistrarError {
    #[error(
        "the node of {0}'s ApplicationMaster decides this, and YARN has not said which that is; try again"
    )]
    NoLeader(ApplicationId),
    #[error("{0}")]
    Taken(String),
    #[error("the node of the ApplicationMaster decides this: {0:#}")]
    Unanswered(anyhow::Error),
}

impl Registrar {
    pub(super) async fn acquire(context: Arc<Context>, id: ApplicationId) -> Result<Self, RegistrarError> {
        let leader = wait_for_leader(&context, id).await?;
        let lock = context.report_locks.acquire(id).await;
        Ok(Self {
            context,
            id,
            leader,
            _lock: lock,
        })
    }

    /// The index that the leader gives to a member. `None` if this node leads.
    pub async fn reserve_index(&self, joining: &Registration) -> Result<Option<u32>, RegistrarError> {
        self.ask(|node| Request::Join(sharing::share(joining, node)))
            .await
    }

    pub async fn set_if_absent(&self, stored: &StoredAddress) -> Result<(), RegistrarError> {
        let address = OwnedAddress {
            address: stored.address.clone(),
            owner: stored.owner.clone(),
        };
        self.ask(|_| Request::SetIfAbsent(address)).await.map(drop)
    }

    pub async fn remove_address(&self, name: &AddressName) -> Result<(), RegistrarError> {
        self.ask(|_| Request::Remove(name.clone())).await.map(drop)
    }

    pub fn is_leader(&self) -> bool {
        self.leader.is_none()
    }

    async fn ask(&self, request: impl FnOnce(&str) -> Request) -> Result<Option<u32>, RegistrarError> {
        let Some(leader) = &self.leader else {
            return Ok(None);
        };
        let report = pending_report(&self.context, self.id).ok_or(RegistrarError::NoLeader(self.id))?;
        let report = Report {
            request: Some(request(&report.node)),
            ..report
        };
        match self.context.peers.report(leader, self.id, &report).await {
            Ok(reply) => Ok(reply.index),
            Err(error) => Err(match error.downcast_ref() {
                Some(HttpError::Refused { status, message, .. }) if status.as_u16() == 409 => {
                    RegistrarError::Taken(message.clone())
                }
                _ => RegistrarError::Unanswered(error),
            }),
        }
    }
}

/// The leader's node, or `None` if that is this one.
async fn wait_for_leader(context: &Context, id: ApplicationId) -> Result<Option<String>, RegistrarError> {
    let is_known = |replicas: &Replicas| {
        let role = replicas
            .get(&id)
            .map(|replica| (replica.location.role, replica.is_table_complete));
        matches!(role, Some((Role::Follower, _) | (Role::Leader, true)))
    };
    let mut changes = context.replicas.subscribe();
    match timeout(LEADER_TIMEOUT, changes.wait_for(is_known)).await {
        Ok(Ok(replicas)) => Ok(replicas[&id].location.leader().map(String::from)),
        _ => Err(RegistrarError::NoLeader(id)),
    }
}

fn pending_report(context: &Context, id: ApplicationId) -> Option<Report> {
    context.refresh(id);
    context.read(id, |replica| replica.report())
}

/// The follower's job.
pub(super) async fn send(context: &Context, id: ApplicationId) -> Result<()> {
    let (lock, began) = (context.report_locks.acquire(id).await, Instant::now());
    let leader = context
        .read(id, |replica| replica.location.leader().map(String::from))
        .flatten();
    let (Some(leader), Some(report)) = (leader, pending_report(context, id)) else {
        return Ok(());
    };
    context.peers.report(&leader, id, &report).await?;
    context.update(id, |replica| {
        replica.note_reported(&leader, report);
        true
    });
    drop(lock);
    // A member that flaps here leaves the leader most of its time for the other nodes.
    sleep((began.elapsed() * 2).clamp(SHORTEST_REPORT_PAUSE, LONGEST_REPORT_PAUSE)).await;
    Ok(())
}

/// The leader's side of [`send`] and of a [`Registrar`]'s requests.
pub(super) async fn accept(
    context: &Context,
    id: ApplicationId,
    report: Report,
) -> Result<ReportReply, AcceptError> {
    if report.request.is_some() && wait_for_leader(context, id).await?.is_some() {
        return Err(AcceptError::NotLeading(id));
    }
    let mut report = report;
    report.addresses.retain(|it| it.address.app_id.yarn() == Some(id));
    let mut outcome = context.waiting_reports.push(id, report.clone());
    // Whoever gets the lock first applies all the reports that wait.
    let shared = tokio::select! {
        biased;
        shared = &mut outcome => shared.ok(),
        _lock = context.report_locks.acquire(id) => {
            let (reports, senders): (Vec<_>, Vec<_>) = context.waiting_reports.take(id).into_iter().unzip();
            for (sender, outcome) in senders.into_iter().zip(apply(context, id, reports).await.unwrap_or_default()) {
                sender.send(outcome).ok();
            }
            outcome.await.ok()
        }
    };
    let outcome = match shared {
        Some(outcome) => outcome,
        // They failed together, perhaps for the fault of only one.
        None => apply(context, id, vec![report]).await?.remove(0),
    };
    Ok(ReportReply { index: outcome? })
}

async fn apply(
    context: &Context,
    id: ApplicationId,
    reports: Vec<Report>,
) -> Result<Vec<Outcome>, AcceptError> {
    let found = context.read(id, |replica| {
        (replica.location.clone(), replica.is_table_complete)
    });
    let Some((location, is_complete)) = found.filter(|(location, _)| location.role == Role::Leader) else {
        return Err(AcceptError::NotLeading(id));
    };
    let brings_addresses = reports.iter().any(|report| {
        !report.addresses.is_empty() || matches!(report.request, Some(Request::SetIfAbsent(_)))
    });
    let change = move |registry: &mut Registry, listed: Listed<'_>| {
        let accept = |report| sharing::accept(registry, listed, report, &location.own_node, is_complete);
        Ok(reports.into_iter().map(accept).collect())
    };
    let (outcomes, write) = context
        .node
        .change_registry(Writer::Yarn, &id.into(), change)
        .await?;
    if let Some(write) = write {
        // A follower keeps its own address until it has seen it listed, so none may come and go between two seals.
        if brings_addresses {
            context.refresh(id);
            context.seal(id);
        }
        // The follower reports again if a restart loses this.
        let _ = write.stored().await;
    }
    Ok(outcomes)
}

#[derive(Debug, thiserror::Error)]
pub enum AcceptError {
    #[error("the ApplicationMaster of {0} is not on this node; try again")]
    NotLeading(ApplicationId),
    #[error(transparent)]
    Registrar(#[from] RegistrarError),
    #[error(transparent)]
    Node(#[from] NodeError),
}

/// A new leader's job: it gives out no index until its followers have had time to say which they hold.
pub(super) async fn settle(context: &Context, id: ApplicationId) {
    let master = context.read(id, |replica| replica.location.master.clone());
    sleep(context.feed.poll_interval() * SETTLE_POLLS).await;
    context.update(id, |replica| {
        if Some(&replica.location.master) == master.as_ref() {
            replica.complete_table();
        }
        true
    });
}

/// A leader's job: it drops the registrations whose containers YARN no longer has, as after the loss of a node.
pub(super) async fn watch_for_lost(context: &Context, id: ApplicationId) -> Result<()> {
    let mut missed = BTreeMap::<(Option<String>, String), u32>::new();
    loop {
        sleep(context.feed.poll_interval() * CHECK_POLLS).await;
        let leading = context.read(id, |replica| {
            replica.location.master.clone().filter(|_| replica.leads_others())
        });
        let (Some(master), Some(app)) = (leading.flatten(), context.node.app(&id.into())) else {
            return Ok(());
        };
        let live = context.feed.containers_of(master.container.attempt).await?;
        // A list that lacks even the master is no word on the others.
        if !live
            .iter()
            .any(|(container, _)| *container == Some(master.container))
        {
            continue;
        }
        let is_live = |each: &&Registration| match each.container.as_ref().map(|id| id.parse::<ContainerId>())
        {
            Some(Ok(id)) => live.iter().any(|(container, _)| *container == Some(id)),
            _ => live.iter().any(|(_, node)| Some(node) == each.node.as_ref()),
        };
        let absent = app
            .registry
            .registrations
            .iter()
            .filter(|each| !each.is_local() && !is_live(each));
        let names = absent.map(|each| (each.node.clone(), each.key.clone()));
        missed = names
            .map(|name| (name.clone(), missed.get(&name).map_or(1, |count| count + 1)))
            .collect();
        let lost: Vec<_> = missed
            .iter()
            .filter(|(_, n)| **n >= MISSED_CHECKS)
            .map(|(name, _)| name.clone())
            .collect();
        if !lost.is_empty() {
            let drop_lost = move |registry: &mut Registry, _: Listed<'_>| {
                registry
                    .registrations
                    .retain(|each| !lost.contains(&(each.node.clone(), each.key.clone())));
                Ok(())
            };
            context
                .node
                .change_registry(Writer::Yarn, &app.id, drop_lost)
                .await?;
        }
    }
}
