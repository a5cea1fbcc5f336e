//! Draining: the node's state says that it drains, YARN is told, and a deadline stops what is left.

mod clock;
mod drainer;
mod eviction;
mod placement;
mod plan;

pub use drainer::Drainer;
