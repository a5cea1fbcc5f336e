//! Who holds a member or an address, on this node and across nodes.

pub mod members;
pub mod replication;
