//! The connections between daemons: one TLS stream for each pair, which all applications share.
//!
//! After the `greeting`, either end sends `frame`s. `links` keeps the connections up, and queues for them.

mod frame;
mod greeting;
mod links;

pub use frame::{Broadcasts, DocumentHead, Frame, Holding, fuzz_frame};
pub use links::{LinkEvent, Links};
