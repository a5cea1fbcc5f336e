//! The kinds of child, and the descriptors that each is given.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Server,
    Agent,
    /// Checks that a binary could take over, and changes nothing.
    Preflight,
    /// Wakes a retiring server.
    Nudge,
}

impl std::str::FromStr for Role {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let roles = [Self::Server, Self::Agent, Self::Preflight, Self::Nudge];
        roles
            .into_iter()
            .find(|role| role.name() == name)
            .ok_or("no such role")
    }
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Agent => "agent",
            Self::Preflight => "preflight",
            Self::Nudge => "nudge",
        }
    }

    /// Only the server gets the device. A process that holds it and calls into the mount could wait for itself.
    pub(crate) fn needs(self) -> &'static [Resource] {
        use Resource::*;
        match self {
            Self::Server => &[Device, JournalA, JournalB, Blobs, TreeSocket],
            Self::Agent => &[Lock, WritableMount, ApiSocket, InsideSocket, TcpSocket],
            Self::Preflight => &[JournalA, JournalB],
            Self::Nudge => &[WritableMount],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Lock,
    Device,
    WritableMount,
    JournalA,
    JournalB,
    Blobs,
    ApiSocket,
    InsideSocket,
    TcpSocket,
    TreeSocket,
    ControlSocket,
}

impl Resource {
    /// Other releases know a descriptor by this name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lock => "lock",
            Self::Device => "device",
            Self::WritableMount => "writable-mount",
            Self::JournalA => "journal-a",
            Self::JournalB => "journal-b",
            Self::Blobs => "blobs",
            Self::ApiSocket => "api-socket",
            Self::InsideSocket => "inside-socket",
            Self::TcpSocket => "tcp-socket",
            Self::TreeSocket => "tree-socket",
            Self::ControlSocket => "control-socket",
        }
    }
}
