//! The daemon put together: its config, routes, metrics and checks, and what each of its processes runs.

pub mod api;
pub mod config;
mod daemon;
pub mod doctor;
mod extensions;
mod handover;
pub mod metrics;
pub mod process;
mod release;
pub mod roles;

pub use extensions::Extensions;
pub use release::release;
