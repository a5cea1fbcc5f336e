//! `cluster roll`: runs the operator's command for each node, a batch at a time, on this machine.
//!
//! `plan` makes the batches, and `runner` takes each node through its `steps`. It keeps watching the
//! `done_nodes`. The `journal` remembers which nodes are done and which it has drained, so that a roll can stop
//! anywhere and go on later.

mod command;
mod done_nodes;
mod health;
mod journal;
mod options;
mod plan;
mod runner;
mod steps;

pub use options::{DrainOptions, IfUnfinished, Options};
pub use runner::roll;
