//! Following a stock YARN cluster through its REST APIs.
//!
//! `local` asks the NodeManager which applications are here, `masters` asks the ResourceManager
//! where their ApplicationMasters are, and `services` fetches YARN services' documents. A source
//! that is down or answers nonsense changes no file: only a definite answer does.

mod budget;
mod config;
pub mod feed;
mod host;
mod local;
mod masters;
mod records;
mod services;
mod state;
pub mod tracker;
mod users;
mod yarn;

pub use config::Config;
pub use host::Host;
pub use state::YarnState;
pub use yarn::Yarn;
