//! Logging in to Kerberos, through the system's GSSAPI.
//!
//! `settings` says whose key to use, `keytab` finds that principal, and `login` keeps its tickets
//! fresh. `gssapi` loads the library at the first use, so the daemon starts on a host without it.

mod configuration;
mod error;
mod gssapi;
mod keytab;
mod library;
mod login;
mod settings;

pub use self::configuration::{CONFIG_OPTION, CONFIG_VARIABLE, use_configuration_of};
pub use self::error::KerberosError;
pub use self::keytab::principals_in;
pub use self::login::{Kerberos, LoginReport};
pub(crate) use self::settings::Settings;
