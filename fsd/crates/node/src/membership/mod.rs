//! Derives `members`, `hosts` and `components/` from a document and the members that have joined. Pure.

mod builder;
mod derivation;
mod files;
mod roster;
mod sorted;

pub use derivation::Derivation;
pub use files::{ChangedFiles, Identities, Membership};
pub use roster::listed;
