//! The node's state, which every source writes to and the tree is rendered from.
//!
//! A change is checked, stored, made visible, and only then acknowledged. Each application has a
//! lock, so changes to different applications never wait for each other.

mod app;
mod apps;
mod budget;
mod caller;
mod containers;
mod context;
mod counters;
mod document;
mod drain;
mod error;
mod limits;
mod locked_app;
mod membership;
mod node;
mod node_files;
mod owner;
mod record;
mod record_parts;
mod record_store;
mod render;
mod repair;
mod scan;
mod sink;
mod state;
pub mod table;
mod table_changes;
#[cfg(test)]
mod tests;
mod view;
mod warning;
mod word;
mod workers;

pub use app::{App, ContainerFiles, NodeEvent, Precondition, Publication, Sharing, Version, origin};
pub use apps::Publish;
pub use caller::{Caller, Writer};
pub use counters::PublishCounters;
pub use document::check_document;
pub use drain::Drain;
pub use error::NodeError;
pub use limits::NodeLimits;
pub use membership::Membership;
pub use node::Node;
pub use owner::Owner;
pub use repair::Views;
pub use sink::{MemorySink, TreeSink};
pub use table_changes::TableCopy;
pub use warning::Warning;
