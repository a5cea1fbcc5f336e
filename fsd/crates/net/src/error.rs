//! Why a call to another server failed. No message repeats a query string or a document.

use std::path::PathBuf;

use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error("cannot use the CA file {}: {cause}", path.display())]
    CaFile { path: PathBuf, cause: String },
    #[error("cannot set up an HTTP client: {cause}")]
    Setup { cause: String },
    #[error("no answer from {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("the certificate of {url} is not accepted: {cause}")]
    Certificate {
        url: String,
        cause: rustls::CertificateError,
    },
    #[error("{url} does not speak TLS: {cause}")]
    NotTls { url: String, cause: rustls::Error },
    #[error("{url} asks for Kerberos, and the login failed: {cause}")]
    Kerberos {
        url: String,
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    /// `exception` is the class that Hadoop names, such as `NotFoundException`, or empty.
    #[error("{url} answered {status}{}{message}", if message.is_empty() { "" } else { ": " })]
    Refused {
        url: String,
        status: StatusCode,
        exception: String,
        message: String,
    },
    #[error("{url} is a standby, and no active server answered")]
    Standby { url: String },
    #[error("{url} answered with more than {limit} bytes")]
    TooLarge { url: String, limit: usize },
    #[error("{url} answered nonsense: {cause}")]
    Nonsense { url: String, cause: String },
}

impl HttpError {
    /// Whether Hadoop itself says that there is no such thing. Other 404s do not count: Hadoop gives
    /// one for any I/O error, and a server that is still starting gives one for every route.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { status: StatusCode::NOT_FOUND, exception, .. }
            if exception == "NotFoundException")
    }

    /// Whether the server knows who is asking, and does not allow it.
    pub fn is_forbidden(&self) -> bool {
        matches!(
            self,
            Self::Refused {
                status: StatusCode::FORBIDDEN,
                ..
            }
        )
    }
}

/// `None` if Hadoop says that there is no such thing.
pub fn found<T>(reply: Result<T, HttpError>) -> Result<Option<T>, HttpError> {
    match reply {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
