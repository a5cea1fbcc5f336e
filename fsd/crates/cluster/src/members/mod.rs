//! Members and ephemeral addresses. Each lasts as long as one process, its *holder*.
//!
//! The node keeps the table, and on YARN the master's node gives out the indexes. This crate says who
//! may register what, and takes a registration away when its holder ends.

mod addresses;
mod error;
mod holders;
mod joining;
mod requester;

pub use error::MemberError;
pub use joining::Members;
pub use requester::{Requester, ViewMount};
