//! Publish once, reach every node: daemons follow the one on each ApplicationMaster's node.
//!
//! A follower holds one waiting request per peer, for all of that peer's applications. The answer
//! is the present state, so it never matters how much was missed. It travels as a `delta` from a
//! state that the follower names, if the leader still has that in its `history`.
//!
//! `replica` is this module's state for one application. `sync` keeps it in step with YARN and the
//! node, and `jobs` runs what it calls for.

mod cluster;
mod context;
mod delta;
mod documents;
mod follower;
mod history;
mod jobs;
mod leader;
mod news_reader;
mod notify_peers;
mod peers;
pub mod protocol;
mod replica;
mod replies;
mod report_queue;
mod reports;
mod sharing;
mod stamp_store;
mod stamps;
mod sync;

pub use cluster::{Cluster, Config};
pub use leader::{Leader, LeaderError};
pub use reports::{AcceptError, Registrar, RegistrarError};
