//! Members and ephemeral addresses. Each lasts as long as one process, its *holder*.
//!
//! This module says who may ask for what, and reports when a holder ends. `tables` makes the changes.

mod addresses;
mod endpoints;
mod error;
mod holders;
mod joining;
mod readiness;
mod requester;

pub use error::MemberError;
pub use joining::Members;
pub use requester::{Requester, ViewMount};
