//! Stops YARN placing containers on a draining node, and undoes that afterwards.
//!
//! There are two ways. An exclusive node label is the safe one, where the cluster has labels
//! on. Otherwise the node's capacity is shrunk. `decider` chooses each step with no I/O,
//! `controller` takes it, and `control` is how the rest of the daemon sets the goal and hears back.

mod control;
mod controller;
mod decider;
#[cfg(test)]
mod decider_tests;
mod facts;
mod messages;
mod model;
mod saved;
mod signals;
#[cfg(test)]
mod simulation;
mod storage;
mod survey;

pub use control::DrainControl;
pub(crate) use controller::start;
pub use model::Goal;
