//! What a program that embeds the daemon can add to it.

use yarn_sysfs_aux::ServiceClasses;
use yarn_sysfs_containers::resources::ResourceHandler;

/// What an embedding program adds to the daemon.
#[derive(Default)]
#[non_exhaustive]
pub struct Extensions {
    /// In-process auxiliary services, by `class.name`.
    pub services: ServiceClasses,
    /// Run after the built-in handlers, in this order.
    pub handlers: Vec<Box<dyn ResourceHandler>>,
}
