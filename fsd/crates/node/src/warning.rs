//! What a publisher is told about a document that was accepted.

use serde::{Deserialize, Serialize};

/// Says that part of a document was skipped.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Warning {
    /// Such as `components[0].name`. Unlike `detail` it quotes nothing, so it may be logged.
    pub place: String,
    pub detail: String,
}

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.place, self.detail)
    }
}
