//! Who holds a member or an address, on this node and across nodes.
//!
//! `members` says who may ask for what, and follows their processes. `tables` takes each change to
//! where it is decided: on this node, or by the application's leader. For the latter, `replication`
//! runs one task for each application around a `replica`, which talks to its `peers`.

mod config;
pub mod members;
mod peers;
mod replica;
mod replication;
mod tables;

pub use config::{Config, Network};
pub use peers::fuzz_frame;
pub use tables::Tables;
