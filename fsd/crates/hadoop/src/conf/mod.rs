//! Hadoop's site XML, read as a NodeManager reads it, so that the two agree on every value.
//!
//! A later property replaces an earlier one unless that was `final`. Variables are substituted
//! when a value is asked for, because a later file may define them. Loading blocks, and
//! fetches the URLs that a file includes.

mod document;
mod dtd;
mod dtd_syntax;
mod encoding;
mod endpoints;
mod entities;
mod error;
mod properties;
pub mod role_dir;
mod source;
mod substitute;
#[cfg(test)]
mod tests;
mod xml;
mod yarn_defaults;

pub use self::error::{ConfError, Place};
pub use self::properties::HadoopConf;
