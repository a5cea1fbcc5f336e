//! How a daemon or a command reaches another machine: the HTTP client, TLS, and the cluster's keys and tokens.

mod error;
pub mod http;
pub mod keyring;
pub mod keys;
pub mod tls;
pub mod token;

pub use error::{HttpError, found};
