//! What the rest of the daemon sees of an application.

use std::sync::Arc;

use bytes::Bytes;
use yarn_sysfs_client::{Address, AppId};

use crate::owner::Owner;
use crate::table::{NodeName, Table};
use crate::warning::Warning;

/// Who added an application.
pub mod origin {
    pub const API: &str = "api";
    /// Such an application goes with its last container.
    pub const TEMPORARY: &str = "run";
    pub const YARN: &str = "yarn";
}

/// An application as it was when asked for.
#[derive(Clone, Debug)]
pub struct App {
    pub id: AppId,
    pub owner: Owner,
    pub origin: String,
    /// It has a YARN id, and only its owner says that it is theirs. An admin's claim replaces it.
    pub is_unverified: bool,
    pub document_bytes: Option<u64>,
    pub version: Option<Version>,
    /// By name.
    pub addresses: Vec<Address>,
    pub table: Arc<Table>,
}

/// What replication has to know of a view whose owner YARN or an admin has named.
pub struct Sharing {
    /// It differs once the application has been removed and added again.
    pub incarnation: u64,
    /// The name under which this node has shared the table with others, if it has.
    pub name: Option<NodeName>,
}

/// Names one version of an application's document on this node. Later versions have higher numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u64);

/// What a write expects to replace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Precondition {
    #[default]
    None,
    NoDocument,
    AnyDocument,
    OneOf(Vec<Version>),
}

impl Precondition {
    /// That nothing has been published since `seen` was current.
    pub fn unchanged_since(seen: Option<Version>) -> Self {
        seen.map_or(Self::NoDocument, |version| Self::OneOf(vec![version]))
    }

    pub(crate) fn holds(&self, current: Option<Version>) -> bool {
        match self {
            Self::None => true,
            Self::NoDocument => current.is_none(),
            Self::AnyDocument => current.is_some(),
            Self::OneOf(versions) => current.is_some_and(|current| versions.contains(&current)),
        }
    }
}

/// What became of a document that was accepted.
#[derive(Clone, Debug)]
pub struct Publication {
    pub changed: bool,
    pub version: Option<Version>,
    pub warnings: Vec<Warning>,
}

/// The content of `containers/ID`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerFiles {
    pub limits: Bytes,
    /// What the filesystem server needs to make `usage.json`.
    pub usage_recipe: Bytes,
    /// The whole lines that its own `etc-hosts` has before the members, if it has that file.
    pub own_hosts: Option<Bytes>,
}

/// Sent once a change is in effect. A receiver that lags should read everything again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeEvent {
    AppAdded(AppId),
    AppRemoved(AppId),
    Document(AppId),
    /// Its members or its addresses.
    Table(AppId),
    Drain,
}
