//! A follower copies the leader's entries, and sends it this node's requests.

use std::sync::Arc;

use yarn_sysfs_node::table::NodeName;

use super::local::Local;
use super::log::{State, Term};
use super::message::Message;
use super::safeguard::Safeguard;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Follower {
    /// The term in which this run has heard from the leader.
    following: Option<Term>,
    owes_ack: bool,
    must_follow_again: bool,
    must_submit_again: bool,
}

impl Follower {
    pub fn new() -> Self {
        Self {
            must_follow_again: true,
            ..Self::default()
        }
    }

    pub fn retry(&mut self) {
        self.must_follow_again = true;
        self.must_submit_again = true;
    }

    /// Requests wait here until the leader speaks again, so that one which is given up is never sent.
    pub fn lose_touch(&mut self) {
        self.following = None;
    }

    /// Whether `message` is the leader's next word for this copy.
    pub fn accepts(local: &Local, from: &NodeName, message: &Message) -> bool {
        let (term, fits) = match message {
            Message::Changes { after, .. } => (after.term, *after == local.state.position),
            Message::Snapshot(snapshot) => (snapshot.position.term, snapshot.position > local.state.position),
            _ => return false,
        };
        let is_from_master = local
            .master
            .as_ref()
            .is_some_and(|master| master.node == *from && master.attempt == term.attempt);
        fits && (is_from_master && term >= local.promised || !Safeguard::RefuseOlderTerms.holds())
    }

    /// `message` is one that it accepts.
    pub fn copy(&mut self, local: &mut Local, message: &Message) {
        let (before, position) = (local.state.table.clone(), local.state.position);
        match message {
            Message::Changes { entries, .. } => entries.iter().for_each(|entry| local.state.append(entry)),
            Message::Snapshot(snapshot) => local.state = State::from_snapshot(local.name.clone(), snapshot),
            _ => return,
        }
        let term = local.state.position.term;
        if !Arc::ptr_eq(&before, &local.state.table) {
            local.rejoin_dropped(&before);
            // Send the addresses from before there was a leader, unless this leader already took them in its handover.
            if position.is_start() && local.promised != term {
                local.send_own_addresses(&before);
            }
        }
        local.promised = local.promised.max(term);
        local.led = false;
        self.owes_ack |= local.state.position != position;
        self.must_submit_again |= self.following.replace(term) != Some(term);
        // The leader and this node have both stored these replies.
        if let Some(session) = local.session() {
            local.settle(session.applied);
        }
        local.show_unsent_facts();
    }

    pub fn flush(&mut self, local: &mut Local) {
        let Some(leader) = local.master.as_ref().map(|master| master.node.clone()) else {
            return;
        };
        let is_retry = std::mem::take(&mut self.must_follow_again);
        if std::mem::take(&mut self.owes_ack) || is_retry {
            let (promised, position) = (local.promised, local.state.position);
            local.send(
                &leader,
                Message::Follow {
                    promised,
                    position,
                    run: local.run,
                    is_retry,
                },
            );
        }
        if let Some(term) = self.following.filter(|term| *term == local.promised)
            && let Some(session) = local.session()
        {
            let requests = local
                .outbox
                .next_batch(std::mem::take(&mut self.must_submit_again));
            if !requests.is_empty() {
                local.send(
                    &leader,
                    Message::Submit {
                        term,
                        session: session.since,
                        requests,
                    },
                );
            }
        }
    }
}
