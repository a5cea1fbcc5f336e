//! The two ways to start a container with a view: the `run` command, and the OCI runtime wrapper.

pub mod adopt;
pub mod document_file;
pub mod limit_flags;
pub mod oci;
mod original_hosts;
pub mod run;
