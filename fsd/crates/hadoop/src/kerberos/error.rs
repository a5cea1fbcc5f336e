//! Why a login failed. No message holds a key or a ticket.

use std::io;
use std::path::PathBuf;

#[derive(Clone, Debug, thiserror::Error)]
pub enum KerberosError {
    #[error("cannot load MIT Kerberos: {cause}")]
    NoLibrary { cause: String },
    #[error("neither the site files nor the config name a principal")]
    NoPrincipal,
    #[error("cannot read the keytab {}: {cause}", path.display())]
    KeytabUnreadable {
        path: PathBuf,
        kind: io::ErrorKind,
        cause: String,
    },
    #[error("{} is not a keytab, or is cut short", path.display())]
    NotAKeytab { path: PathBuf },
    #[error("the keytab {} has no key for {wanted}; it holds {}", path.display(), list(held))]
    NotInKeytab {
        path: PathBuf,
        wanted: String,
        held: Vec<String>,
    },
    #[error("the KDC does not know the principal {principal}")]
    UnknownPrincipal { principal: String },
    #[error("the KDC has locked out {principal}, or it has expired")]
    PrincipalDisabled { principal: String },
    #[error("the KDC has another key for {principal} than the keytab has")]
    StaleKey { principal: String },
    #[error(
        "the KDC does not know the server's principal HTTP/{host}, nor the name that DNS gives it: {cause}"
    )]
    UnknownServer { host: String, cause: String },
    #[error("this machine's clock is too far from the KDC's")]
    ClockSkew,
    #[error("cannot reach a KDC: {cause}")]
    KdcUnreachable { cause: String },
    #[error("krb5.conf does not lead to a KDC: {cause}")]
    NoRealm { cause: String },
    /// `clock_offset` is how many seconds the server's clock is ahead of this machine's.
    #[error("the server did not accept the ticket: {reason}")]
    Rejected {
        reason: String,
        clock_offset: Option<i64>,
    },
    #[error("{cause}")]
    Other { cause: String },
}

fn list(principals: &[String]) -> String {
    const MOST: usize = 8;
    match principals.len() {
        0 => "none".into(),
        1..=MOST => principals.join(", "),
        count => format!("{} and {} more", principals[..MOST].join(", "), count - MOST),
    }
}
