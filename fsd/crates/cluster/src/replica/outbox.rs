//! This node's requests, from when they are made until they are answered.

use std::collections::BTreeMap;

use yarn_sysfs_node::table::{Change, RefusalKind};

use super::log::{Position, Reply, Session};
use super::message::Request;

const MOST_IN_A_BATCH: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Outbox {
    last_number: u64,
    waiting: BTreeMap<u64, Waiting>,
    last_sent: u64,
    /// Where the session began under which they were sent.
    session: Position,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Waiting {
    pub request: Request,
    /// It is sent until the leader has it, whether or not a caller waits, and across restarts.
    pub is_lasting: bool,
}

impl Waiting {
    fn change(&self) -> Option<&Change> {
        match &self.request {
            Request::Change(change) => Some(change),
            Request::Publish { .. } | Request::Published(_) => None,
        }
    }
}

impl Outbox {
    /// Returns the request's number.
    pub fn push(&mut self, request: Request, is_lasting: bool) -> u64 {
        self.last_number += 1;
        self.waiting
            .insert(self.last_number, Waiting { request, is_lasting });
        self.last_number
    }

    /// Its caller has stopped waiting. Returns whether it may still take effect.
    pub fn abandon(&mut self, number: u64) -> bool {
        let Some(waiting) = self.waiting.get(&number) else {
            return true;
        };
        let is_lasting = waiting.is_lasting;
        // A member that flaps during an outage must not fill the memory.
        let mut later = self
            .waiting
            .range(number + 1..)
            .filter_map(|(_, later)| later.change());
        let is_replaced = waiting
            .change()
            .is_some_and(|this| later.any(|later| replaces(later, this)));
        if !is_lasting || is_replaced {
            self.waiting.remove(&number);
        }
        is_lasting || number <= self.last_sent
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.waiting.values().filter_map(Waiting::change)
    }

    pub fn lasting(&self) -> impl Iterator<Item = &Change> {
        self.waiting
            .values()
            .filter(|waiting| waiting.is_lasting)
            .filter_map(Waiting::change)
    }

    pub fn first_unanswered(&self) -> u64 {
        self.waiting
            .keys()
            .next()
            .map_or(self.last_number + 1, |first| *first)
    }

    /// A session ends when YARN loses the node, and with it the record of which requests were applied.
    /// So those that were sent must not be sent again. Returns their replies.
    pub fn enter_session(&mut self, since: Position) -> Vec<(u64, Reply)> {
        if std::mem::replace(&mut self.session, since) == since {
            return Vec::new();
        }
        let sent = self
            .waiting
            .extract_if(..=self.last_sent, |_, waiting| !waiting.is_lasting);
        sent.map(|(number, _)| (number, lost_reply())).collect()
    }

    /// One batch is in flight at a time, and each starts with the first unanswered request.
    /// So the leader never meets a request before an earlier one that is still wanted.
    pub fn next_batch(&mut self, is_retry: bool) -> Vec<(u64, Request)> {
        if !is_retry && self.first_unanswered() <= self.last_sent {
            return Vec::new();
        }
        let mut batch = Vec::new();
        for (number, Waiting { request, .. }) in self.waiting.iter().take(MOST_IN_A_BATCH) {
            batch.push((*number, request.clone()));
            self.last_sent = self.last_sent.max(*number);
            // A message carries one document.
            if matches!(request, Request::Publish { .. }) {
                break;
            }
        }
        batch
    }

    /// The requests after `number`, for a leader, which needs no batches.
    pub fn all_after(&mut self, number: u64) -> Vec<(u64, Request)> {
        self.last_sent = self.last_number;
        let later = self.waiting.range(number + 1..);
        later
            .map(|(number, waiting)| (*number, waiting.request.clone()))
            .collect()
    }

    /// Takes out the requests up to `last`, each with its reply.
    pub fn take_answered(&mut self, session: &Session, last: u64) -> Vec<(u64, Waiting, Reply)> {
        let reply = |number| match session
            .replies
            .binary_search_by_key(&number, |(number, _)| *number)
        {
            Ok(at) => session.replies[at].1.clone(),
            Err(_) => lost_reply(),
        };
        let answered = self.waiting.extract_if(..=last, |_, _| true);
        answered
            .map(|(number, waiting)| (number, waiting, reply(number)))
            .collect()
    }
}

fn lost_reply() -> Reply {
    Err(RefusalKind::Unavailable.because("the change may have been made: its reply was lost"))
}

fn replaces(later: &Change, earlier: &Change) -> bool {
    match (later, earlier) {
        (
            Change::SetUnready { key, cause, .. },
            Change::SetUnready {
                key: same_key,
                cause: same_cause,
                ..
            },
        ) => (key, cause) == (same_key, same_cause),
        _ => false,
    }
}
