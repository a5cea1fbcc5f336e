//! What is replicated, and the ordered entries that change it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use yarn_sysfs_node::table::{Edit, NodeName, Outcome, Refusal, Table};

pub type Reply = Result<Outcome, Refusal>;

/// One period of leadership. A later term is greater, and no two leaders ever have the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Term {
    /// YARN's number for the master's attempt.
    pub attempt: u32,
    /// It rises when the same master's daemon has to take the table over again.
    pub round: u32,
    /// The run of the leader's agent. A daemon that lost its disk may repeat a round, but never a run.
    pub run: u64,
}

/// The default is that of a copy which no leader has written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    pub term: Term,
    pub sequence: u64,
}

impl Position {
    pub fn is_start(self) -> bool {
        self == Self::default()
    }
}

/// A node of the application, and how far its requests have been applied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Session {
    /// A random number for one run of its agent, which numbers its requests from 1.
    pub run: u64,
    /// Where this run was enrolled.
    pub since: Position,
    /// Whether a new leader is sure to find this node. Only then does its copy count.
    pub is_confirmed: bool,
    pub applied: u64,
    /// By number, until the node is known to have read them.
    pub replies: Vec<(u64, Reply)>,
}

pub type Sessions = BTreeMap<NodeName, Arc<Session>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub node: NodeName,
    pub event: Event,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Enrolled {
        run: u64,
    },
    Confirmed,
    Answered {
        number: u64,
        reply: Reply,
        first_unread: u64,
    },
    RepliesRead,
    Lost,
}

/// The table and its sessions at one position.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct State {
    pub position: Position,
    pub table: Arc<Table>,
    pub sessions: Sessions,
}

/// A [`State`] on its way to another node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Snapshot {
    pub position: Position,
    pub edits: Arc<[Edit]>,
    pub sessions: Sessions,
}

impl State {
    pub fn from_snapshot(here: NodeName, snapshot: &Snapshot) -> Self {
        let mut table = Table::new(here);
        snapshot.edits.iter().for_each(|edit| table.apply(edit));
        Self {
            position: snapshot.position,
            table: table.into(),
            sessions: snapshot.sessions.clone(),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            position: self.position,
            edits: self.table.edits().into(),
            sessions: self.sessions.clone(),
        }
    }

    pub fn edit(&mut self, edits: &[Edit]) {
        for edit in edits {
            Arc::make_mut(&mut self.table).apply(edit);
        }
    }

    pub fn append(&mut self, entry: &Entry) {
        self.position.sequence = self.position.sequence.saturating_add(1);
        self.edit(&entry.edits);
        if entry.event == Event::Lost {
            self.sessions.remove(&entry.node);
            return;
        }
        let session = Arc::make_mut(self.sessions.entry(entry.node.clone()).or_default());
        match &entry.event {
            Event::Enrolled { run } => {
                *session = Session {
                    run: *run,
                    since: self.position,
                    is_confirmed: session.is_confirmed,
                    ..Session::default()
                };
            }
            Event::Confirmed => session.is_confirmed = true,
            Event::Answered {
                number,
                reply,
                first_unread,
            } => {
                let read = session
                    .replies
                    .partition_point(|(number, _)| number < first_unread);
                session.replies.drain(..read);
                session.replies.push((*number, reply.clone()));
                session.applied = *number;
            }
            Event::RepliesRead => session.replies = Vec::new(),
            Event::Lost => {}
        }
    }

    /// The nodes whose copies count.
    pub fn confirmed(&self) -> impl Iterator<Item = &NodeName> {
        self.sessions
            .iter()
            .filter(|(_, session)| session.is_confirmed)
            .map(|(node, _)| node)
    }
}
