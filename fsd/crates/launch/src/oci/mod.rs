//! An OCI runtime that gives a container its view, and leaves the rest to runc or crun.
//!
//! `wrapper` has the steps. `docker` and `podman` set an engine up to call it.

mod admission;
mod choices;
pub mod docker;
mod docker_record;
pub mod engine;
mod exec;
mod follow;
mod hooks;
mod image;
mod index;
mod inject;
mod invocation;
mod lifecycle;
mod log;
mod member;
mod offer;
mod phase;
pub mod podman;
mod put_off;
mod request;
mod runtime;
mod script;
mod settings;
mod sidecar;
mod spec;
mod tools;
mod wrapper;
mod yarn_container;

pub use hooks::Hook;
pub use runtime::Runtime;
pub use settings::Settings;
pub use wrapper::wrap;
