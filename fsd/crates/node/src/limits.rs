//! The `[limits]` table: how much a node takes on.

use serde::Deserialize;
use yarn_sysfs_client::ByteSize;

use crate::error::NodeError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct NodeLimits {
    pub document_size: ByteSize,
    pub document_depth: usize,
    pub total_document_size: ByteSize,
    /// What the files that are derived from documents and addresses cost, on the whole node.
    pub total_derived_size: ByteSize,
    /// How much of `applications` and of each total one ordinary user may take.
    pub user_percent: u8,
    /// The same for all ordinary users together.
    pub all_users_percent: u8,
    /// In one document. Each is a file, whose announcement takes time.
    pub components: usize,
    pub applications: usize,
    /// Of one application.
    pub addresses: usize,
    /// That have joined one application, on all nodes.
    pub members: usize,
    /// Replaced versions that one application's readers may hold open or watch.
    pub pinned_versions: usize,
    pub pinned_size: ByteSize,
    /// Open API connections of one user.
    pub connections: usize,
    /// Set if a memory cap has lowered any of the above.
    #[serde(skip)]
    pub memory_cap: Option<ByteSize>,
}

impl Default for NodeLimits {
    fn default() -> Self {
        Self {
            document_size: ByteSize(16 << 20),
            document_depth: 128,
            total_document_size: ByteSize(1 << 30),
            total_derived_size: ByteSize(512 << 20),
            user_percent: 10,
            all_users_percent: 50,
            components: 10_000,
            applications: 10_000,
            addresses: 256,
            members: 10_000,
            pinned_versions: 1024,
            pinned_size: ByteSize(64 << 20),
            connections: 512,
            memory_cap: None,
        }
    }
}

/// What the daemon takes with nothing in it.
const BASE_BYTES: u64 = 16 << 20;
/// What an empty view costs in the three processes and the kernel.
const APPLICATION_BYTES: u64 = 16 << 10;
/// The buffers of one connection, with a small body.
const CONNECTION_BYTES: u64 = 256 << 10;

impl NodeLimits {
    /// The refusal for a limit that a memory cap may have lowered.
    pub fn exceeded(&self, subject: impl ToString, limit: impl ToString, key: &'static str) -> NodeError {
        let note = self
            .memory_cap
            .map(|cap| format!(" under the daemon's memory cap of {cap}"));
        NodeError::limit(subject, limit.to_string() + &note.unwrap_or_default(), key)
    }

    /// Lowers the limits so that a daemon at all of them fits under a memory cap.
    pub fn fitted_to(self, cap: Option<u64>) -> Self {
        let Some(cap) = cap else { return self };
        let room = cap.saturating_sub(BASE_BYTES).max(cap / 4);
        let size = |limit: ByteSize, parts: u64| ByteSize(limit.0.min(room / parts));
        let count = |limit: usize, parts: u64, each: u64| limit.min((room / parts / each).max(8) as usize);
        let fitted = Self {
            document_size: size(self.document_size, 48),
            total_document_size: size(self.total_document_size, 4),
            total_derived_size: size(self.total_derived_size, 8),
            pinned_size: size(self.pinned_size, 32),
            applications: count(self.applications, 8, APPLICATION_BYTES),
            connections: count(self.connections, 16, CONNECTION_BYTES),
            ..self
        };
        if fitted == self {
            self
        } else {
            Self {
                memory_cap: Some(ByteSize(cap)),
                ..fitted
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tight_cap_lowers_limits() {
        let default = NodeLimits::default();
        assert_eq!(default.fitted_to(Some(8 << 30)), default);
        let fitted = default.fitted_to(Some(272 << 20));
        assert_eq!(fitted.total_document_size, ByteSize(64 << 20));
        assert_eq!(fitted.memory_cap, Some(ByteSize(272 << 20)));
    }
}
