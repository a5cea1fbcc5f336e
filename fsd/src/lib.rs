//! The yarn-sysfs daemon and command line.
//!
//! A program that adds its own auxiliary services or resource handlers calls [`main`].

mod cli;

/// In-process auxiliary services. Implement [`AuxService`](aux_services::AuxService), and add it to [`Extensions`].
pub mod aux_services {
    pub use yarn_sysfs_aux::{
        Audience, AuxService, Container, Event, ServiceClasses, ServiceContext, ServiceData, async_trait,
    };
}

/// Resource types. Implement [`ResourceHandler`](resources::ResourceHandler), and add it to [`Extensions`].
pub mod resources {
    pub use yarn_sysfs_containers::resources::{
        Allocation, Cgroup, Cgroups, Config, Group, Limits, Op, ResourceHandler,
    };
}

use std::process::ExitCode;

pub use yarn_sysfs_agent::Extensions;

/// Runs the whole command line. Call it first in `main`: the daemon starts its processes by
/// running the same program again.
pub fn main(extensions: Extensions) -> ExitCode {
    cli::main(extensions)
}
