//! Limits on cgroups v1 and v2: one cgroups layer, and a chain of handlers that share it.
//!
//! To add a resource type, implement [`ResourceHandler`] and pass it to `yarn_sysfs::main`.

mod bandwidth;
pub(crate) mod caller_limits;
mod cgroups;
mod chain;
mod config;
pub(crate) mod files;
mod group;
pub(crate) mod hadoop;
mod handler;
mod handlers;
mod mounts;
mod oom;
mod site;
mod usage;

pub use cgroups::Cgroups;
pub use chain::Chain;
pub use config::Config;
pub use group::{Cgroup, Group};
pub use hadoop::ENFORCED_BY_HADOOP;
pub use handler::{Allocation, ResourceHandler};
pub use handlers::disk_of;
pub use site::has_linux_executor;
pub use usage::sample_usage;
pub use yarn_sysfs_client::wire::containers::Limits;
pub use yarn_sysfs_executor::Op;
