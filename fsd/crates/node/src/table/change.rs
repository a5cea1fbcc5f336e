//! What a node can ask of a table, and the answers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use yarn_sysfs_client::wire::members::UnreadyCause;
use yarn_sysfs_client::{Address, AddressName, Member};

use super::row::{Holder, Row};
use crate::warning::Warning;

/// Keys and holders are those of the node that asks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Adds a member, or updates the one with its key. Without an index it gets one.
    Join {
        row: Box<Row>,
        keep_readiness: bool,
    },
    /// Drops a kept member, of any node.
    RemoveStopped(String),
    SetAddress(Box<NewAddress>),
    RemoveAddress(AddressName),

    /// These processes have ended.
    End(Vec<Holder>),
    Leave(Arc<str>),
    /// Adds a cause of being unready, or without a detail takes it away.
    SetUnready {
        key: Arc<str>,
        holder: Option<Holder>,
        cause: UnreadyCause,
        detail: Option<String>,
    },
    /// What the ResourceManager says of the ApplicationMaster. It replaces only an older address.
    MasterAddress(Box<Address>),
}

impl Change {
    /// A fact, such as a death, has already happened and cannot be refused. Its node shows it at once, and
    /// tells the leader later.
    pub fn is_fact(&self) -> bool {
        matches!(
            self,
            Self::End(_) | Self::Leave(_) | Self::SetUnready { .. } | Self::MasterAddress(_)
        )
    }

    pub fn is_of_address(&self) -> bool {
        matches!(
            self,
            Self::SetAddress(_) | Self::RemoveAddress(_) | Self::MasterAddress(_)
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NewAddress {
    pub name: AddressName,
    pub host: String,
    pub port: u16,
    /// By default, that of the present address.
    pub attempt: Option<u32>,
    /// By default now, or just after the present address if a clock has been set back.
    pub timestamp: Option<u64>,
    pub if_absent: bool,
    /// The process that an ephemeral address goes with.
    pub owner: Option<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Joined(Box<Member>),
    Address(Box<Address>),
    Published { changed: bool, warnings: Vec<Warning> },
}

/// Why a change was not made. It can travel to the node that asked.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub kind: RefusalKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefusalKind {
    Invalid,
    InvalidDocument,
    NotFound,
    Taken,
    StaleAddress,
    Limit,
    Precondition,
    Storage,
    #[serde(other)]
    Unavailable,
}

impl RefusalKind {
    pub fn because(self, message: impl ToString) -> Refusal {
        Refusal {
            kind: self,
            message: message.to_string(),
        }
    }
}
