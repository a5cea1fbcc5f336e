//! What a node has in every role: its copy, its promise, and its own requests.
//!
//! The copy shows this node's own facts, such as a death, before the leader has them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use yarn_sysfs_node::table::{Change, NewAddress, NodeName, Row, Table, TableAddress};

use super::log::{Position, Reply, Session, Sessions, State, Term};
use super::message::{Answer, Message, Request};
use super::outbox::Outbox;
use super::safeguard::Safeguard;

/// Where YARN runs an attempt's ApplicationMaster.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Master {
    pub attempt: u32,
    pub node: NodeName,
}

/// A live member whose index went to another while YARN had given this node up.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Evicted {
    pub row: Row,
    pub reason: String,
}

/// What must be stored with the table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    pub master: Option<Master>,
    pub promised: Term,
    pub position: Position,
    /// Whether this node led the term of `position`.
    pub led: bool,
    pub sessions: Sessions,
    /// Whether the table had content before it was replicated, as one from release 0.2.0 has.
    pub is_imported: bool,
    pub unsent: Vec<Change>,
    pub evicted: Vec<Evicted>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Local {
    pub name: NodeName,
    pub run: u64,
    pub master: Option<Master>,
    pub promised: Term,
    pub led: bool,
    pub state: State,
    pub is_imported: bool,
    pub lacks_document: bool,
    pub outbox: Outbox,
    pub evicted: Vec<Evicted>,
    pub messages: Vec<(NodeName, Message)>,
    pub replies: Vec<(u64, Reply)>,
}

impl Local {
    pub fn restore(run: u64, table: Arc<Table>, saved: Saved) -> Self {
        let mut outbox = Outbox::default();
        for change in saved.unsent {
            outbox.push(Request::Change(change), true);
        }
        Self {
            name: table.here().clone(),
            run,
            master: saved.master,
            promised: saved.promised,
            led: saved.led,
            state: State {
                position: saved.position,
                table,
                sessions: saved.sessions,
            },
            is_imported: saved.is_imported,
            lacks_document: false,
            outbox,
            evicted: saved.evicted,
            messages: Vec::new(),
            replies: Vec::new(),
        }
    }

    pub fn saved(&self) -> Saved {
        Saved {
            master: self.master.clone(),
            promised: self.promised,
            position: self.state.position,
            led: self.led,
            sessions: self.state.sessions.clone(),
            is_imported: self.is_imported,
            unsent: self.outbox.lasting().cloned().collect(),
            evicted: self.evicted.clone(),
        }
    }

    pub fn attempt(&self) -> u32 {
        self.master.as_ref().map_or(0, |master| master.attempt)
    }

    pub fn send(&mut self, to: &NodeName, message: Message) {
        self.messages.push((to.clone(), message));
    }

    pub fn refuse(&mut self, to: &NodeName) {
        let attempt = Term {
            attempt: self.attempt(),
            ..Term::default()
        };
        self.send(
            to,
            Message::Refuse {
                promised: self.promised.max(attempt),
            },
        );
    }

    pub fn answer(&self, wants_copy: bool) -> Answer {
        let state = &self.state;
        // A copy at the start position holds changes that no leader has seen, so always send it.
        let sends_copy = wants_copy || state.position.is_start();
        Answer {
            position: state.position,
            led: self.led,
            nodes: state.sessions.keys().cloned().collect(),
            confirmed: state.confirmed().cloned().collect(),
            lacks_document: self.lacks_document,
            copy: sends_copy.then(|| state.snapshot()),
        }
    }

    pub fn show_fact(&mut self, fact: &Change) {
        let edits = self.state.table.edits_of_fact(&self.name, fact);
        self.state.edit(&edits);
    }

    /// Call it whenever the leader's word may have overwritten them.
    pub fn show_unsent_facts(&mut self) {
        for fact in self.outbox.lasting() {
            let edits = self.state.table.edits_of_fact(&self.name, fact);
            self.state.edit(&edits);
        }
    }

    /// Takes up this run's session, if the copy has one that counts.
    pub fn session(&mut self) -> Option<Arc<Session>> {
        let session = self
            .state
            .sessions
            .get(&self.name)
            .filter(|it| it.run == self.run && it.is_confirmed)?;
        self.replies.extend(self.outbox.enter_session(session.since));
        Some(session.clone())
    }

    /// Answers this node's requests up to `last`.
    pub fn settle(&mut self, last: u64) {
        let Some(session) = self.state.sessions.get(&self.name) else {
            return;
        };
        for (number, waiting, reply) in self.outbox.take_answered(session, last) {
            if let (true, Request::Change(Change::Join { row, .. }), Err(refusal)) =
                (waiting.is_lasting, waiting.request, &reply)
            {
                self.evicted.push(Evicted {
                    row: *row,
                    reason: refusal.to_string(),
                });
            }
            self.replies.push((number, reply));
        }
    }

    /// Asks again for the index of each live member that `before` had and the copy now lacks.
    pub fn rejoin_dropped(&mut self, before: &Table) {
        if !Safeguard::Rejoin.holds() {
            return;
        }
        let is_live = |row: &&Arc<Row>| row.member.is_some() && !row.is_stopped();
        let table = self.state.table.clone();
        let changes = table.rows_changed_since(before);
        for change in changes.filter(|change| change.id.node == self.name) {
            let Some(row) = change.before.filter(is_live) else {
                continue;
            };
            let is_listed = change.after.filter(is_live).is_some();
            let concerns_it = |change: &Change| match change {
                Change::Join { row: joining, .. } => joining.key == row.key,
                Change::Leave(key) => *key == row.key,
                Change::End(holders) => row.holder.as_ref().is_some_and(|it| holders.contains(it)),
                _ => false,
            };
            if !is_listed && !self.outbox.changes().any(concerns_it) {
                let join = Change::Join {
                    row: Row::clone(row).into(),
                    keep_readiness: false,
                };
                self.outbox.push(Request::Change(join), true);
            }
        }
    }

    /// Sends the addresses that this node accepted before it had a leader.
    pub fn send_own_addresses(&mut self, before: &Table) {
        for TableAddress { address, owner, .. } in before.addresses().filter(|it| !was_replicated(it)) {
            let present = self.state.table.address(&address.name);
            let is_own = owner.as_ref().is_none_or(|id| id.node == self.name);
            if is_own && present.is_none_or(|present| address.is_newer_than(&present.address)) {
                let new = NewAddress {
                    name: address.name.clone(),
                    host: address.host.clone(),
                    port: address.port,
                    attempt: Some(address.attempt_id),
                    timestamp: Some(address.timestamp),
                    if_absent: false,
                    owner: owner
                        .as_ref()
                        .and_then(|id| before.row(id))
                        .map(|row| Row::clone(row)),
                };
                self.outbox
                    .push(Request::Change(Change::SetAddress(new.into())), true);
            }
        }
    }
}

/// In format 1.1, a follower marks each address that its leader has listed.
pub fn was_replicated(address: &TableAddress) -> bool {
    address.extra.contains_key("listed_in")
}
