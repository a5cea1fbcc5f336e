//! The filesystem. It knows paths and bytes, and nothing of YARN.
//!
//! The *server* process owns the tree and answers the kernel. The *announcer*, in the agent,
//! changes the tree with real system calls, since only those raise inotify events.

mod adapter;
mod announcer;
mod backlog;
mod blobs;
mod channel;
mod connection;
mod demand;
mod filesystem;
mod fuzzing;
mod index;
mod inode;
mod inode_table;
mod journal;
pub mod lease;
mod memory;
pub mod probe;
mod protocol;
mod sampler;
mod schedule;
mod server;
mod session;
mod shared;
mod staging;
mod sweeper;
#[cfg(test)]
mod tests;
mod tree;
mod versions;

pub use announcer::{AnnounceError, Announcer};
pub use connection::{initialize, open_device};
pub use fuzzing::replay_journal;
pub use journal::check_format;
pub use protocol::{Entries, Patch};
pub use server::{Descriptors, Options, Server};
pub use versions::PinLimits;
