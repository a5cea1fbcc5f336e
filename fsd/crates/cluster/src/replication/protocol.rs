//! What daemons say to each other. Unknown fields are ignored, so neighbouring releases can mix.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use yarn_sysfs_client::{Address, AddressName, ApplicationId, ContainerId, Member};
use yarn_sysfs_yarn::tracker;

use super::delta;

/// A token of the `peer` scope opens these routes only.
pub const PREFIX: &str = "/v1/peer/";
/// A follower that hears nothing for a little longer than this knows that its peer is gone.
pub const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// How documents and states are named.
pub(super) fn digest(bytes: &[u8]) -> String {
    BASE64.encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

/// Names the JSON of an [`AppNews`] with no cursor. So it holds across a restart of either daemon.
pub(super) fn cursor(content: &[u8]) -> String {
    /// 96 bits: enough to tell one state from the next, and short enough for thousands in a request.
    const CHARS: usize = 16;
    digest(content)[..CHARS].into()
}

/// Where an attempt's ApplicationMaster runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Master {
    #[schema(value_type = String)]
    pub container: ContainerId,
    /// The NodeManager's id, `HOST:PORT`.
    pub node: String,
}

impl From<tracker::Master> for Master {
    fn from(tracker::Master { container, node }: tracker::Master) -> Self {
        Self { container, node }
    }
}

impl From<Master> for tracker::Master {
    fn from(Master { container, node }: Master) -> Self {
        Self { container, node }
    }
}

/// Names a version of a document, and orders it among those that any master's node has published.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Stamp {
    pub attempt: u32,
    /// Rises with each version of one attempt. It is at least the time, in milliseconds since the epoch.
    pub serial: u64,
    pub digest: String,
}

/// Asks for news of some applications. It is answered once there is any, or after ten seconds.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct NewsRequest {
    /// Each application's cursor from the last answer, or null.
    #[schema(value_type = BTreeMap<String, Option<String>>)]
    pub cursors: BTreeMap<ApplicationId, Option<String>>,
    /// The applications for which the follower takes an [`Update`]. The first release ignores this.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, Bases>)]
    pub bases: BTreeMap<ApplicationId, Bases>,
}

/// What a follower can apply deltas to.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Bases {
    /// A cursor.
    pub news: Option<String>,
    /// A digest.
    pub document: Option<String>,
}

/// An [`AppNews`] as a delta, and the document's delta if that is small.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Update {
    pub cursor: String,
    pub news: Delta,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub document: Option<Delta>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Delta {
    /// The version that it was made against. Without one, it holds the whole.
    pub base: Option<String>,
    /// A zstd frame with the base as its prefix, in URL-safe base64.
    #[schema(value_type = String)]
    pub zstd: Arc<str>,
}

impl Delta {
    pub(super) fn new(base: Option<String>, frame: &[u8]) -> Self {
        Self {
            base,
            zstd: BASE64.encode(frame).into(),
        }
    }

    /// It blocks.
    pub(super) fn apply(&self, base: &[u8], limit: usize) -> anyhow::Result<Vec<u8>> {
        delta::apply(base, &BASE64.decode(&*self.zstd)?, limit)
    }
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct News {
    /// Only applications whose cursor has moved. Those that did not fit come with the next answer.
    #[schema(value_type = BTreeMap<String, AppNews>)]
    pub apps: BTreeMap<ApplicationId, AppNews>,
    /// The same, for applications that the request gave bases for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, Update>)]
    pub updates: BTreeMap<ApplicationId, Update>,
}

/// An application's whole present state, so that one answer makes up for any outage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct AppNews {
    pub cursor: String,
    pub master: Option<Master>,
    /// Whether `master` is running on the answering node.
    pub hosted: bool,
    pub addresses: Vec<Address>,
    pub document: Option<Stamp>,
    /// Only from the leader, and not from the first release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<Table>,
}

/// What the application's processes have registered on all nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Table {
    pub registrations: Vec<SharedRegistration>,
    /// By name: the key of the registration that each ephemeral address goes with.
    pub address_owners: BTreeMap<String, String>,
    /// False while a new leader waits for its followers' reports.
    pub is_complete: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct SharedRegistration {
    pub node: String,
    pub key: String,
    pub container: Option<String>,
    pub member: Option<Member>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OwnedAddress {
    pub address: Address,
    pub owner: Option<String>,
}

/// All that one follower's processes have registered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Report {
    pub node: String,
    pub registrations: Vec<SharedRegistration>,
    /// Those that the leader has not listed yet.
    pub addresses: Vec<OwnedAddress>,
    /// For a new leader: what the last one had from other nodes.
    pub of_other_nodes: Vec<SharedRegistration>,
    pub request: Option<Request>,
}

/// What only the leader can decide.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Join(SharedRegistration),
    SetIfAbsent(OwnedAddress),
    #[schema(value_type = String)]
    Remove(AddressName),
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ReportReply {
    /// Of a member that has joined.
    pub index: Option<u32>,
}

/// Tells a node that an application has a new master.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Announcement {
    pub master: Master,
}
