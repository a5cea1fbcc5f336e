//! The leader decides every request, in one order, and sends the entries to its followers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use yarn_sysfs_node::table::{Change, Edit, NodeName, Rules};

use super::local::Local;
use super::log::{Entry, Event, Position, Reply};
use super::message::{Message, Request};
use super::safeguard::Safeguard;

/// A follower that is further behind gets a snapshot.
const MOST_ENTRIES: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Leader {
    /// The latest entries. The last has the copy's position.
    log: VecDeque<Arc<Entry>>,
    followers: BTreeMap<NodeName, Progress>,
    queue: VecDeque<Queued>,
    /// The last of this node's own requests that has been queued.
    last_own: u64,
    /// This node's requests that wait for a second copy: the position of each, and its number.
    uncopied: VecDeque<(Position, u64)>,
    /// The latest position that a confirmed follower has stored.
    copied: Position,
    /// Where each node was last answered, while the sessions still hold that reply.
    answered_at: BTreeMap<NodeName, Position>,
    /// The position at the last flush.
    flushed: Position,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Progress {
    stored: Position,
    /// One message is in flight to each follower, so a burst of changes travels as a few batches.
    has_message_in_flight: bool,
    is_owed_reply: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Queued {
    node: NodeName,
    session: Position,
    number: u64,
    first_unread: u64,
    request: Request,
}

impl Leader {
    /// `local` has all of the term that it leads.
    pub fn new(local: &mut Local) -> Self {
        let mut leader = Self::default();
        let name = local.name.clone();
        if local
            .state
            .sessions
            .get(&name)
            .is_none_or(|session| session.run != local.run)
        {
            leader.append(local, &name, Event::Enrolled { run: local.run }, Vec::new());
        }
        // Start the term with an entry. A follower that stores it has also stored all that earlier terms left.
        leader.append(local, &name, Event::Confirmed, Vec::new());
        leader
            .uncopied
            .push_back((local.state.position, local.state.sessions[&name].applied));
        leader
    }

    /// Sends its position to a node that has not asked yet.
    pub fn invite(&mut self, node: NodeName) {
        self.followers.entry(node).or_default();
    }

    fn append(&mut self, local: &mut Local, node: &NodeName, event: Event, edits: Vec<Edit>) {
        let entry = Entry {
            node: node.clone(),
            event,
            edits,
        };
        local.state.append(&entry);
        self.log.push_back(entry.into());
    }

    pub fn on_follow(
        &mut self,
        local: &mut Local,
        from: &NodeName,
        position: Position,
        run: u64,
        is_retry: bool,
    ) {
        let session = local.state.sessions.get(from);
        if session.is_some_and(|session| session.is_confirmed) && position.term == local.promised {
            self.copied = self.copied.max(position);
        }
        // Enrol a new run of the agent. A late message from an old run has a position before the present session.
        if session.is_none_or(|session| session.run != run && position >= session.since) {
            self.append(local, from, Event::Enrolled { run }, Vec::new());
        }
        let progress = self.followers.entry(from.clone()).or_default();
        // What is in flight has arrived, is lost, or starts too early now: the follower's retry had crossed it.
        if is_retry || position > progress.stored {
            (progress.stored, progress.has_message_in_flight) = (position, false);
        }
        progress.is_owed_reply |= is_retry;
    }

    pub fn on_submit(&mut self, from: &NodeName, session: Position, requests: Vec<(u64, Request)>) {
        let first_unread = requests.first().map_or(0, |(number, _)| *number);
        self.enqueue(from, session, first_unread, requests);
    }

    fn enqueue(
        &mut self,
        node: &NodeName,
        session: Position,
        first_unread: u64,
        requests: Vec<(u64, Request)>,
    ) {
        let queued = |(number, request)| Queued {
            node: node.clone(),
            session,
            number,
            first_unread,
            request,
        };
        self.queue.extend(requests.into_iter().map(queued));
    }

    pub fn enqueue_own(&mut self, local: &mut Local) {
        let Some(session) = local.session() else { return };
        let requests = local.outbox.all_after(self.last_own);
        self.last_own = requests.last().map_or(self.last_own, |(number, _)| *number);
        self.enqueue(
            &local.name,
            session.since,
            local.outbox.first_unanswered(),
            requests,
        );
    }

    pub fn has_joins(&self) -> bool {
        self.queue
            .iter()
            .any(|queued| matches!(queued.request, Request::Change(Change::Join { .. })))
    }

    /// Decides the requests in the queue. It stops at a publish, and returns that.
    pub fn decide(&mut self, local: &mut Local, rules: &Rules<'_>) -> Option<Request> {
        while let Some(queued) = self.queue.pop_front() {
            let Queued {
                node,
                session: since,
                number,
                first_unread,
                request,
            } = &queued;
            let is_new = local.state.sessions.get(node).is_some_and(|session| {
                session.since == *since && (*number > session.applied || !Safeguard::ApplyOnce.holds())
            });
            if !is_new {
                continue;
            }
            let (reply, edits) = match request {
                Request::Change(change) => match local.state.table.decide(node, change, rules) {
                    Ok((outcome, edits)) => (Ok(outcome), edits),
                    Err(refusal) => (Err(refusal), Vec::new()),
                },
                Request::Published(reply) => (reply.clone(), Vec::new()),
                Request::Publish { .. } => {
                    let publish = request.clone();
                    self.queue.push_front(queued);
                    return Some(publish);
                }
            };
            // Log a refusal too, so that it needs a second copy. A leader that has been replaced then cannot refuse.
            let event = Event::Answered {
                number: *number,
                reply,
                first_unread: *first_unread,
            };
            self.append(local, node, event, edits);
            self.answered_at.insert(node.clone(), local.state.position);
            if *node == local.name {
                self.uncopied.push_back((local.state.position, *number));
            }
        }
        None
    }

    /// Gives the result of the publish that [`Leader::decide`] returned.
    pub fn published(&mut self, reply: Reply) {
        if let Some(queued) = self.queue.front_mut() {
            queued.request = Request::Published(reply);
        }
    }

    /// YARN has lost `node`, so its processes have ended.
    pub fn lose(&mut self, local: &mut Local, node: &NodeName) {
        if *node != local.name && local.state.sessions.contains_key(node) {
            let edits = local.state.table.edits_to_end(node, |_| true);
            self.append(local, node, Event::Lost, edits);
            self.followers.remove(node);
            self.answered_at.remove(node);
        }
    }

    pub fn flush(&mut self, local: &mut Local) {
        self.confirm_followers(local);
        let is_alone = local.state.confirmed().all(|node| *node == local.name);
        let needs_no_copy = is_alone || !Safeguard::SecondCopy.holds();
        while let Some((_, number)) = self
            .uncopied
            .pop_front_if(|(at, _)| needs_no_copy || *at <= self.copied)
        {
            local.settle(number);
        }
        if local.state.position != self.flushed {
            self.drop_read_replies(local);
        }
        self.flushed = local.state.position;
        self.send_entries(local);
    }

    /// Every node stores all replies with each change, so those of a crowd must not stay. It is not worth a
    /// round of messages, and so waits for another entry.
    fn drop_read_replies(&mut self, local: &mut Local) {
        let has_read = |node: &NodeName, at: &mut Position| match self.followers.get(node) {
            Some(progress) => progress.stored >= *at,
            None => *node == local.name && self.uncopied.is_empty(),
        };
        for (node, _) in Vec::from_iter(self.answered_at.extract_if(.., has_read)) {
            self.append(local, &node, Event::RepliesRead, Vec::new());
        }
    }

    /// Marks the followers whose copies count. A new leader learns whom to ask from the copies that it finds.
    /// So a follower counts only once an earlier follower has stored the entry that enrolled it.
    fn confirm_followers(&mut self, local: &mut Local) {
        let waiting = local
            .state
            .sessions
            .iter()
            .filter(|(_, session)| !session.is_confirmed);
        let waiting: Vec<_> = waiting
            .map(|(node, session)| (node.clone(), session.since))
            .collect();
        for (node, since) in waiting {
            let is_first = local.state.confirmed().all(|node| *node == local.name);
            if is_first || since <= self.copied || !Safeguard::KnownFollower.holds() {
                self.append(local, &node, Event::Confirmed, Vec::new());
            }
        }
    }

    fn send_entries(&mut self, local: &mut Local) {
        let position = local.state.position;
        let mut snapshot = None;
        let mut most_behind = 0;
        for (node, progress) in &mut self.followers {
            let behind = position.sequence.checked_sub(progress.stored.sequence);
            let behind = behind
                .filter(|_| progress.stored.term == position.term)
                .map(|count| count as usize);
            most_behind = most_behind.max(behind.unwrap_or(MOST_ENTRIES));
            if progress.has_message_in_flight || behind == Some(0) && !progress.is_owed_reply {
                continue;
            }
            let message = match behind.and_then(|behind| self.log.len().checked_sub(behind)) {
                Some(first) => Message::Changes {
                    after: progress.stored,
                    entries: self.log.range(first..).cloned().collect(),
                },
                None => Message::Snapshot(snapshot.get_or_insert_with(|| local.state.snapshot()).clone()),
            };
            progress.has_message_in_flight = behind != Some(0);
            progress.is_owed_reply = false;
            local.send(node, message);
        }
        // After a restart, a follower that has not spoken yet may still need them.
        if self.followers.len() + 1 < local.state.sessions.len() {
            most_behind = MOST_ENTRIES;
        }
        self.log
            .drain(..self.log.len().saturating_sub(most_behind.min(MOST_ENTRIES)));
    }
}
