//! Keeps a relay in the NodeManager for each service that jobs address.
//!
//! With its manifest on, the NodeManager ignores `yarn.nodemanager.aux-services`. So the services of
//! that key which the daemon does not host go into the NodeManager's manifest too.

mod check;
mod entries;
mod file;
mod installer;
mod setup;
mod shuffle;
mod site_services;
mod sweep;
mod switch;

pub use check::{RelayFinding, check_relays};
pub(crate) use installer::RelayInstaller;
pub use setup::{ENABLED_KEY, MANIFEST_KEY, RELOAD_KEY};
pub use shuffle::SHUFFLE_CLASS;
pub(crate) use site_services::SiteServices;
pub(crate) use sweep::sweep;
pub use switch::{check_file_is_complete, check_given_back, relays_file, stock_shuffle};
