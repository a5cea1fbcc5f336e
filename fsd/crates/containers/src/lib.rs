//! The containers on this node, from admission to clean-up.
//!
//! A record is stored before anything is made for its container, and marked as ended only after all of
//! it has been removed. So a daemon that was killed at any point finishes the job when it comes back.

mod admit;
mod adopt;
mod clean_up;
mod containers;
mod control;
mod describe;
mod error;
pub mod exit_note;
mod history;
mod host;
mod overrun;
pub mod process_exit;
mod record;
mod renew;
mod requests;
pub mod resources;
mod room;
mod service;
mod temporary;
#[cfg(test)]
mod tests;
mod track;

pub use containers::Containers;
pub use error::{ContainerError, DRAINING_MESSAGE};
pub use host::Host;
pub use record::check_id;
pub use requests::Remaining;
pub use service::ServiceLaunch;
