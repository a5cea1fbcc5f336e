//! How a new leader gets the table. It decides nothing until it is sure to have every acknowledged change.
//!
//! It asks the application's nodes to refuse older terms, and to say what they have. It is sure when:
//!
//! 1. this is the first attempt, and it has never led: there is no table yet; or
//! 2. the leader of the attempt before, and one of that leader's followers, have answered; or
//! 3. every node has answered, or YARN has lost it. A change is on two nodes, so one of them has it.

use std::collections::{BTreeMap, BTreeSet};

use yarn_sysfs_node::table::{Edit, NodeName, Table};

use super::local::{Local, was_replicated};
use super::log::{Position, Snapshot, State, Term};
use super::message::{Answer, Message};
use super::safeguard::Safeguard;

/// What YARN says, as far as a handover needs it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Census {
    /// The master's container came to this node while this agent ran. So no earlier agent led this attempt.
    pub never_led: bool,
    /// The nodes with its containers, and those of its earlier masters. `None` until YARN has answered.
    pub nodes: Option<BTreeSet<NodeName>>,
    pub lost: BTreeSet<NodeName>,
    /// The rest of the cluster, to ask when none of `nodes` has a table: a node keeps its
    /// copy after its containers end. `None` until YARN has answered, and empty once they need not be waited for.
    pub others: Option<BTreeSet<NodeName>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Handover {
    census: Census,
    answers: BTreeMap<NodeName, Answer>,
    asked: BTreeSet<NodeName>,
    asked_for_copy: Option<NodeName>,
}

impl Handover {
    /// Starts a term that is later than `seen`, and than any that this node has promised.
    pub fn new(local: &mut Local, seen: Term, census: Census) -> Self {
        let (attempt, seen) = (local.attempt(), seen.max(local.promised));
        let round = if seen.attempt == attempt {
            seen.round.saturating_add(1)
        } else {
            0
        };
        local.promised = Term {
            attempt,
            round,
            run: local.run,
        };
        Self {
            census,
            answers: BTreeMap::new(),
            asked: BTreeSet::new(),
            asked_for_copy: None,
        }
    }

    pub fn census(&self) -> &Census {
        &self.census
    }

    pub fn set_census(&mut self, census: Census) {
        self.census = census;
    }

    pub fn retry(&mut self) {
        self.asked.clear();
        self.asked_for_copy = None;
    }

    /// A node that calls is one of the application's, whatever YARN lists.
    pub fn ask(&mut self, local: &mut Local, node: &NodeName) {
        if !self.answers.contains_key(node) && self.asked.insert(node.clone()) {
            local.send(
                node,
                Message::Prepare {
                    term: local.promised,
                    wants_copy: false,
                },
            );
        }
    }

    pub fn on_promise(&mut self, from: &NodeName, answer: Answer) {
        let is_repeat = |known: &Answer| known.position == answer.position && answer.copy.is_none();
        if !self.answers.get(from).is_some_and(is_repeat) {
            self.answers.insert(from.clone(), answer);
        }
    }

    /// The nodes that YARN or any answer names, and that have not answered.
    fn unanswered(&self) -> BTreeSet<NodeName> {
        let named = self.answers.values().flat_map(|answer| &answer.nodes);
        let all = named.chain(self.census.nodes.iter().flatten());
        all.filter(|node| !self.answers.contains_key(*node))
            .cloned()
            .collect()
    }

    /// For `status`, and for asking YARN whether they are lost.
    pub fn waits_for(&self) -> BTreeSet<NodeName> {
        let mut nodes = self.unanswered();
        nodes.extend(self.asked_for_copy.clone());
        if self.needs_others() {
            let others = self.census.others.iter().flatten();
            nodes.extend(others.filter(|node| !self.answers.contains_key(*node)).cloned());
        }
        &nodes - &self.census.lost
    }

    fn has_heard_all(&self) -> bool {
        let is_lost = |node| self.census.lost.contains(node) || !Safeguard::WaitForEveryNode.holds();
        self.census.nodes.is_some() && self.unanswered().iter().all(is_lost)
    }

    /// Whether it has come to the rest of the cluster.
    pub fn needs_others(&self) -> bool {
        self.has_heard_all() && self.answers.values().all(|answer| answer.position.is_start())
    }

    /// The node with the latest copy. One that was lost after its answer can no longer give it.
    fn latest<'a>(&'a self, local: &'a Local) -> &'a NodeName {
        if !Safeguard::LatestCopy.holds() {
            return &local.name;
        }
        let is_in_reach = |(node, answer): &(&NodeName, &Answer)| {
            **node == local.name || answer.copy.is_some() || !self.census.lost.contains(*node)
        };
        let rank = |(node, answer): &(&NodeName, &Answer)| {
            (
                answer.position,
                answer.led,
                !answer.lacks_document,
                **node == local.name,
                answer.copy.is_some(),
            )
        };
        self.answers
            .iter()
            .filter(is_in_reach)
            .max_by_key(rank)
            .map_or(&local.name, |(node, _)| node)
    }

    fn is_sure(&self, local: &Local) -> bool {
        let latest = self.latest(local);
        let answer = &self.answers[latest];
        if self.census.never_led || !Safeguard::NeverLed.holds() {
            let is_first = local.attempt() == 1 && answer.position.is_start();
            let is_of_last_attempt =
                answer.position.term.attempt == local.attempt() - 1 || !Safeguard::LastAttempt.holds();
            let mut followers = answer.confirmed.iter().filter(|node| *node != latest).peekable();
            let has_second_promise = followers.peek().is_none()
                || followers.any(|node| self.answers.contains_key(node))
                || !Safeguard::SecondPromise.holds();
            if is_first || answer.led && is_of_last_attempt && has_second_promise {
                return true;
            }
        }
        let has_asked_others = |others: &BTreeSet<_>| {
            others
                .iter()
                .all(|node| self.answers.contains_key(node) || self.census.lost.contains(node))
        };
        self.has_heard_all()
            && (!self.needs_others() || self.census.others.as_ref().is_some_and(has_asked_others))
    }

    /// Asks whoever is left to ask. Once it is sure, it makes the latest copy this node's, and returns
    /// the node that gave it, and whether that lacks the document.
    pub fn advance(&mut self, local: &mut Local) -> Option<(NodeName, bool)> {
        self.answers
            .entry(local.name.clone())
            .or_insert_with(|| local.answer(false));
        if !self.is_sure(local) {
            let others = self.census.others.clone().filter(|_| self.needs_others());
            for node in self.unanswered().iter().chain(others.iter().flatten()) {
                self.ask(local, node);
            }
            return None;
        }
        let source = self.latest(local).clone();
        if source != local.name && self.answers[&source].copy.is_none() {
            if self.asked_for_copy.replace(source.clone()).as_ref() != Some(&source) {
                local.send(
                    &source,
                    Message::Prepare {
                        term: local.promised,
                        wants_copy: true,
                    },
                );
            }
            return None;
        }
        self.take_over(local, &source);
        let lacks_document = self.answers[&source].lacks_document;
        Some((source, lacks_document))
    }

    fn take_over(&mut self, local: &mut Local, source: &NodeName) {
        let own = local.state.clone();
        self.answers.insert(local.name.clone(), local.answer(false));
        if own.position.is_start() && *source == local.name {
            local.state = State::from_snapshot(local.name.clone(), &Snapshot::default());
        } else if let Some(copy) = &self.answers[source].copy {
            local.state = State::from_snapshot(local.name.clone(), copy);
        }
        // An address that a follower once had from its leader, and that this table lacks, was removed since.
        let known = match local.state.position.is_start() {
            true => local.is_imported.then(|| own.table.clone()),
            false => Some(local.state.table.clone()),
        };
        for (node, answer) in self
            .answers
            .iter()
            .filter(|(_, answer)| answer.position.is_start())
        {
            let edits = answer.copy.iter().flat_map(|copy| copy.edits.iter());
            for edit in edits {
                if is_missing(&local.state, node, edit, known.as_deref()) {
                    local.state.edit(std::slice::from_ref(edit));
                }
            }
        }
        local.state.position = Position {
            term: local.promised,
            sequence: 0,
        };
        local.led = true;
        local.rejoin_dropped(&own.table);
    }

    /// The nodes that have the application.
    pub fn followers(&self) -> impl Iterator<Item = &NodeName> {
        let has_copy = |answer: &Answer| answer.copy.is_some() || !answer.position.is_start();
        self.answers
            .iter()
            .filter(move |(_, answer)| has_copy(answer))
            .map(|(node, _)| node)
    }
}

/// Whether to take over an edit from a copy that no leader of this release has written.
/// Each node speaks for its own processes, and the newer address wins.
fn is_missing(state: &State, node: &NodeName, edit: &Edit, known: Option<&Table>) -> bool {
    match edit {
        Edit::PutRow(holder, row) => {
            holder == node
                && row
                    .instance()
                    .is_none_or(|instance| state.table.member(instance).is_none())
        }
        Edit::PutAddress(new) => {
            let present = state.table.address(&new.address.name);
            let is_removed =
                was_replicated(new) && known.is_some_and(|it| it.address(&new.address.name).is_none());
            let is_own = new.owner.as_ref().is_none_or(|owner| owner.node == *node);
            is_own && !is_removed && present.is_none_or(|present| new.address.is_newer_than(&present.address))
        }
        Edit::RemoveRow(_) | Edit::RemoveAddress(_) => false,
    }
}
