//! An OCI runtime that gives a container its view, and leaves the rest to runc or crun.
//!
//! `wrapper` has the steps. `docker` and `podman` set an engine up to call it.

mod admission;
pub mod docker;
mod docker_record;
pub mod engine;
mod exec;
mod files;
mod follow;
mod hooks;
mod inject;
mod invocation;
mod log;
mod member;
pub mod podman;
mod request;
mod settings;
mod spec;
mod tools;
mod wrapper;
mod yarn_container;

pub use hooks::Hook;
pub use settings::Settings;
pub use wrapper::wrap;
