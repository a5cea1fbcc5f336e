//! What the replicas of one application say to each other.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use yarn_sysfs_client::AppId;
use yarn_sysfs_node::table::{Change, NodeName};

use super::log::{Entry, Position, Reply, Snapshot, Term};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// To the leader: what this follower has stored. A retry is answered even if there is nothing new.
    Follow {
        promised: Term,
        position: Position,
        run: u64,
        is_retry: bool,
    },
    /// To the leader: this follower's first unanswered requests, by number, and where its session began.
    Submit {
        term: Term,
        session: Position,
        requests: Vec<(u64, Request)>,
    },
    /// From the leader: what follows a position of its term.
    Changes {
        after: Position,
        entries: Vec<Arc<Entry>>,
    },
    /// From the leader, for a follower that is too far behind, or in another term.
    Snapshot(Snapshot),
    /// From a new leader: refuse older terms, and say what you have.
    Prepare {
        term: Term,
        wants_copy: bool,
    },
    Promise {
        term: Term,
        answer: Answer,
    },
    /// The sender does not lead, or knows of a later term.
    Refuse {
        promised: Term,
    },
}

/// What a node has, at the moment of its promise.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Answer {
    pub position: Position,
    /// Whether it led the term of `position`, and so has all of that term.
    pub led: bool,
    /// The nodes that its copy has sessions for.
    pub nodes: BTreeSet<NodeName>,
    pub confirmed: BTreeSet<NodeName>,
    /// Whether it has not been able to store the document that goes with its copy.
    pub lacks_document: bool,
    pub copy: Option<Snapshot>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Change(Change),
    Publish {
        expected: Expected,
        /// It travels beside the message.
        #[serde(skip)]
        document: Bytes,
    },
    /// The leader's document has been dealt with, and this is the result.
    Published(Reply),
}

/// The document that a publish expects to replace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expected {
    Anything,
    NoDocument,
    AnyDocument,
    Digest(String),
}

impl Message {
    /// The answer of a node that does not have the application.
    pub fn blank_reply(&self) -> Option<Self> {
        match self {
            Self::Prepare { term, .. } => Some(Self::Promise {
                term: *term,
                answer: Answer::default(),
            }),
            Self::Follow { .. } => Some(Self::Refuse {
                promised: Term::default(),
            }),
            _ => None,
        }
    }

    /// Whether all that it would put in a table is safe to show.
    pub fn check(&self, app: &AppId) -> Result<(), String> {
        match self {
            Self::Changes { entries, .. } => entries
                .iter()
                .flat_map(|entry| &entry.edits)
                .try_for_each(|edit| edit.check(app)),
            Self::Snapshot(copy)
            | Self::Promise {
                answer: Answer { copy: Some(copy), .. },
                ..
            } => copy.edits.iter().try_for_each(|edit| edit.check(app)),
            // The leader checks a request as it decides on it.
            _ => Ok(()),
        }
    }

    /// The attempt that the sender knows of.
    pub fn attempt(&self) -> u32 {
        match self {
            Self::Follow { promised: term, .. }
            | Self::Submit { term, .. }
            | Self::Prepare { term, .. }
            | Self::Promise { term, .. }
            | Self::Refuse { promised: term } => term.attempt,
            Self::Changes { after, .. } => after.term.attempt,
            Self::Snapshot(snapshot) => snapshot.position.term.attempt,
        }
    }
}
