//! How a daemon or a command reaches another machine: the HTTP client, TLS, and the cluster's keys and tokens.

pub mod authority;
mod error;
pub mod http;
pub mod keyring;
pub mod keys;
mod pem;
pub mod tls;
pub mod token;

pub use error::{HttpError, found};

/// Where daemons listen, unless a site chooses otherwise.
pub const USUAL_PORT: u16 = 8051;
