//! The roles, and how a node passes from one to another.

use std::collections::BTreeSet;
use std::sync::Arc;

use yarn_sysfs_node::table::{Change, NodeName, Rules, Table};

use super::follower::Follower;
use super::handover::{Census, Handover};
use super::leader::Leader;
use super::local::{Evicted, Local, Master, Saved};
use super::log::{Reply, Term};
use super::message::{Message, Request};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Replica {
    local: Local,
    role: Role,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Role {
    Follower(Follower),
    Handover(Handover),
    Leader(Leader),
}

/// What to do once the replica's state is stored.
#[derive(Debug, Default)]
pub struct Effects {
    pub messages: Vec<(NodeName, Message)>,
    /// By the number that [`Replica::request`] gave.
    pub replies: Vec<(u64, Reply)>,
}

/// Whom this node depends on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// `None` while YARN has not named the master's node.
    Follows(Option<NodeName>),
    TakesOver {
        waits_for: BTreeSet<NodeName>,
        needs_others: bool,
    },
    /// Each follower, and whether its copy counts.
    Leads(Vec<(NodeName, bool)>),
}

impl Replica {
    /// `run` must differ from that of every earlier agent on this node.
    pub fn restore(run: u64, table: Arc<Table>, saved: Saved) -> Self {
        let mut local = Local::restore(run, table, saved);
        let is_master = local
            .master
            .as_ref()
            .is_some_and(|master| master.node == local.name);
        let term = local.state.position.term;
        let role = if is_master && local.led && term == local.promised && term.attempt == local.attempt() {
            Role::Leader(Leader::new(&mut local))
        } else {
            Self::first_role(&mut local)
        };
        Self { local, role }
    }

    fn first_role(local: &mut Local) -> Role {
        match &local.master {
            Some(master) if master.node == local.name => {
                Role::Handover(Handover::new(local, Term::default(), Census::default()))
            }
            _ => Role::Follower(Follower::new()),
        }
    }

    pub fn table(&self) -> &Arc<Table> {
        &self.local.state.table
    }

    pub fn saved(&self) -> Saved {
        self.local.saved()
    }

    pub fn attempt(&self) -> u32 {
        self.local.attempt()
    }

    pub fn is_leader(&self) -> bool {
        matches!(self.role, Role::Leader(_))
    }

    pub fn evicted(&self) -> &[Evicted] {
        &self.local.evicted
    }

    pub fn standing(&self) -> Standing {
        match &self.role {
            Role::Follower(_) => Standing::Follows(self.local.master.as_ref().map(|it| it.node.clone())),
            Role::Handover(handover) => Standing::TakesOver {
                waits_for: handover.waits_for(),
                needs_others: handover.needs_others(),
            },
            Role::Leader(_) => {
                let others = self
                    .local
                    .state
                    .sessions
                    .iter()
                    .filter(|(node, _)| **node != self.local.name);
                Standing::Leads(
                    others
                        .map(|(node, session)| (node.clone(), session.is_confirmed))
                        .collect(),
                )
            }
        }
    }

    /// Sets the master that YARN names. Only a later attempt counts, and it ends this node's role in the earlier one.
    pub fn set_master(&mut self, master: Master) {
        if master.attempt > self.local.attempt() {
            self.local.master = Some(master);
            self.role = Self::first_role(&mut self.local);
            self.local.show_unsent_facts();
        }
    }

    pub fn set_lacks_document(&mut self, lacks_document: bool) {
        self.local.lacks_document = lacks_document;
    }

    pub fn set_census(&mut self, census: Census) {
        if let Role::Handover(handover) = &mut self.role {
            handover.set_census(census);
        }
    }

    /// YARN has lost a node that has also been silent, or has taken the application from it.
    pub fn lose(&mut self, node: &NodeName) {
        if let Role::Leader(leader) = &mut self.role {
            leader.lose(&mut self.local, node);
        }
    }

    /// Asks a follower that has gone silent whether it still has the application.
    pub fn probe(&mut self, node: &NodeName) {
        if self.is_leader() {
            self.local.send(
                node,
                Message::Prepare {
                    term: self.local.promised,
                    wants_copy: false,
                },
            );
        }
    }

    /// Returns the number under which its reply will come.
    pub fn request(&mut self, request: Request) -> u64 {
        let mut is_fact = false;
        if let Request::Change(change) = &request {
            is_fact = change.is_fact();
            // The leader's table changes only by entries.
            if !self.is_leader() {
                self.local.show_fact(change);
            }
            self.local.evicted.retain(|Evicted { row, .. }| match change {
                Change::End(holders) => !row.holder.as_ref().is_some_and(|it| holders.contains(it)),
                Change::Join { row: again, .. } => again.key != row.key,
                _ => true,
            });
        }
        self.local.outbox.push(request, is_fact)
    }

    /// The caller has stopped waiting. Returns whether its request may still take effect.
    pub fn abandon(&mut self, number: u64) -> bool {
        self.local.outbox.abandon(number)
    }

    /// Says again whatever may have been lost.
    pub fn retry(&mut self) {
        match &mut self.role {
            Role::Follower(follower) => follower.retry(),
            Role::Handover(handover) => handover.retry(),
            Role::Leader(_) => {}
        }
    }

    /// The connection to the leader has broken.
    pub fn lose_touch(&mut self) {
        if let Role::Follower(follower) = &mut self.role {
            follower.lose_touch();
        }
    }

    /// Whether `message` would move this follower's copy, or show that it is current.
    pub fn accepts(&self, from: &NodeName, message: &Message) -> bool {
        matches!(self.role, Role::Follower(_)) && Follower::accepts(&self.local, from, message)
    }

    /// A message of a later attempt changes nothing until YARN has confirmed that attempt.
    pub fn receive(&mut self, from: &NodeName, message: Message) {
        let local = &mut self.local;
        match (&mut self.role, message) {
            (Role::Follower(follower), message) if Follower::accepts(local, from, &message) => {
                follower.copy(local, &message);
            }
            (_, Message::Prepare { term, wants_copy }) => self.promise(from, term, wants_copy),
            (Role::Follower(_), Message::Follow { .. }) => local.refuse(from),

            (
                Role::Leader(_) | Role::Handover(_),
                Message::Follow { promised, .. } | Message::Refuse { promised },
            ) if promised.attempt == local.attempt() && promised > local.promised => {
                self.take_over_again(promised);
            }
            (Role::Handover(handover), Message::Follow { .. }) => handover.ask(local, from),
            (Role::Handover(handover), Message::Promise { term, answer }) if term == local.promised => {
                handover.on_promise(from, answer);
            }

            (Role::Leader(_), Message::Follow { promised, .. }) if promised > local.promised => {}
            // This node's disk has lost entries that it had sent.
            (Role::Leader(_), Message::Follow { position, .. }) if position > local.state.position => {
                self.take_over_again(position.term);
            }
            (
                Role::Leader(leader),
                Message::Follow {
                    position,
                    run,
                    is_retry,
                    ..
                },
            ) => {
                leader.on_follow(local, from, position, run, is_retry);
            }
            (
                Role::Leader(leader),
                Message::Submit {
                    term,
                    session,
                    requests,
                },
            ) if term == local.promised => {
                leader.on_submit(from, session, requests);
            }
            _ => {}
        }
    }

    fn promise(&mut self, from: &NodeName, term: Term, wants_copy: bool) {
        let local = &mut self.local;
        let master = Master {
            attempt: term.attempt,
            node: from.clone(),
        };
        if term.attempt > local.attempt() {
            return;
        }
        if term < local.promised || local.master.as_ref() != Some(&master) {
            return local.refuse(from);
        }
        local.promised = term;
        local.send(
            from,
            Message::Promise {
                term,
                answer: local.answer(wants_copy),
            },
        );
    }

    /// An earlier agent on this node has led this attempt, up to the term `seen`.
    fn take_over_again(&mut self, seen: Term) {
        let census = match &self.role {
            Role::Handover(handover) => Census {
                never_led: false,
                ..handover.census().clone()
            },
            Role::Leader(_) | Role::Follower(_) => Census::default(),
        };
        self.role = Role::Handover(Handover::new(&mut self.local, seen, census));
        self.local.show_unsent_facts();
    }

    /// Whether [`Replica::take_over`] may use the copy in `message`.
    pub fn awaits(&self, message: &Message) -> bool {
        matches!((&self.role, message), (Role::Handover(_), Message::Promise { term, .. }) if *term == self.local.promised)
    }

    /// Ends a handover if it can, and returns the node whose copy was taken, and whether that lacks the document.
    pub fn take_over(&mut self) -> Option<(NodeName, bool)> {
        let Role::Handover(handover) = &mut self.role else {
            return None;
        };
        let source = handover.advance(&mut self.local)?;
        let mut leader = Leader::new(&mut self.local);
        for node in handover.followers().filter(|node| **node != self.local.name) {
            leader.invite(node.clone());
        }
        self.role = Role::Leader(leader);
        Some(source)
    }

    /// Whether [`Replica::decide`] will need the instances that the document lists.
    pub fn has_joins(&mut self) -> bool {
        let Role::Leader(leader) = &mut self.role else {
            return false;
        };
        leader.enqueue_own(&mut self.local);
        leader.has_joins()
    }

    /// Decides the waiting requests, if this node leads. It stops at a publish and returns that:
    /// store the document, call [`Replica::published`], and call this again.
    pub fn decide(&mut self, rules: &Rules<'_>) -> Option<Request> {
        let Role::Leader(leader) = &mut self.role else {
            return None;
        };
        leader.enqueue_own(&mut self.local);
        leader.decide(&mut self.local, rules)
    }

    pub fn published(&mut self, reply: Reply) {
        if let Role::Leader(leader) = &mut self.role {
            leader.published(reply);
        }
    }

    pub fn flush(&mut self) -> Effects {
        match &mut self.role {
            Role::Follower(follower) => follower.flush(&mut self.local),
            Role::Leader(leader) => leader.flush(&mut self.local),
            Role::Handover(_) => {}
        }
        Effects {
            messages: std::mem::take(&mut self.local.messages),
            replies: std::mem::take(&mut self.local.replies),
        }
    }
}
