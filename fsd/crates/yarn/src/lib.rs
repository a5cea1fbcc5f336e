//! Following a stock YARN cluster through its REST APIs.
//!
//! `local` asks the NodeManager which applications are here, `masters` asks the ResourceManager
//! where their ApplicationMasters are, and `services` fetches YARN services' documents. A source
//! that is down or answers nonsense changes no file: only a definite answer does.

mod budget;
mod config;
mod feed;
mod host;
mod local;
mod masters;
mod node_list;
mod records;
mod role;
mod services;
mod state;
mod tracker;
mod users;
mod yarn;

pub use config::Config;
pub use feed::{Feed, Location, host_of};
pub use host::Host;
pub use state::YarnState;
pub use yarn::Yarn;
