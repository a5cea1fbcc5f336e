//! Runs each application's replica: its timers, its store, its document, and what it asks of YARN.
//!
//! `apps` has one `task` for each application that spans nodes, and passes events on to it.

mod apps;
mod callers;
mod census;
mod contact;
mod context;
mod delta;
mod document;
mod exchange;
mod history;
mod task;

pub use apps::Replication;
pub use callers::{Call, Patience, Wanted};
