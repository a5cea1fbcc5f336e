//! Durable state: one JSON file for each record, in one directory for each kind.
//!
//! A write is all or nothing. A record that cannot be read is moved to `damaged/` and reported,
//! and the rest load. Record types keep unknown fields with `#[serde(flatten)]`, so that a
//! later release loses nothing to an earlier one.

mod backlog;
mod disk;
mod documents;
mod error;
mod files;
mod format;
mod health;
mod inspection;
mod path_locks;
mod records;
mod spare;
#[cfg(test)]
mod tests;
mod written;

pub use backlog::PendingWrite;
pub use disk::Operation;
pub use documents::{DocumentHeader, Documents, StoredDocument, checksum};
pub use error::StoreError;
pub use format::{FORMAT, check_format};
pub use health::DiskTrouble;
pub use records::{Durability, Extra, Store};
pub use written::Written;
