//! A whole cluster from one machine. The ResourceManager lists the `nodes`, and their `daemons` answer on TCP.
//!
//! A `survey` asks them all. `overview`, `checks` and `manifest_progress` each make one report of the answers, and
//! `roll` changes the nodes a batch at a time. Only the commands use this crate; no daemon does.

pub mod checks;
pub mod cli;
mod credential;
mod daemons;
pub mod groups;
pub mod manifest_progress;
mod nodes;
pub mod overview;
pub mod roll;
mod settling;
mod survey;

pub use credential::Credential;
pub use daemons::Daemons;
pub use nodes::{Fleet, Node, Selection};
pub use survey::Pace;
