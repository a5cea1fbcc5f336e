//! Plain HTTP plumbing, for Hadoop's servers and for other daemons.
//!
//! A client connects only where it is told to: it follows no redirect and uses no proxy. Every
//! request has a deadline and every body a bound, and no error repeats a query string or a document.

use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use reqwest::header::ACCEPT;
use reqwest::{Certificate, Client, ClientBuilder, RequestBuilder, Response, Url};
use rustls::pki_types::CertificateDer;
use serde::de::DeserializeOwned;
use serde_json::Value;
use yarn_sysfs_client::lenient::Lenient;

use crate::error::HttpError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_MESSAGE_CHARS: usize = 300;

/// A client that trusts only the certificates in `ca_file`, or else the system's.
/// `timeout` covers a whole request, from connecting to the body's last byte.
pub fn build(ca_file: Option<&Path>, timeout: Duration) -> Result<Client, HttpError> {
    let Some(path) = ca_file else {
        // A machine with no trust store can still speak plain HTTP.
        return builder(timeout).build().or_else(|_| build_plain(timeout));
    };
    let unusable = |cause| HttpError::CaFile {
        path: path.into(),
        cause,
    };
    let roots = crate::pem::certificates(path).map_err(|error| unusable(error.to_string()))?;
    let roots = to_reqwest(&roots).map_err(|error| unusable(root_cause(&error)))?;
    builder(timeout)
        .tls_certs_only(roots)
        .build()
        .map_err(|error| unusable(root_cause(&error)))
}

/// What a daemon's certificate may come from, beside the cluster's own authorities.
pub enum SiteTrust {
    None,
    System,
    CaFile(PathBuf),
}

/// A client of daemons. `roots` are the cluster's own authorities.
pub fn build_for_daemons(
    mut roots: Vec<CertificateDer<'static>>,
    site: &SiteTrust,
    timeout: Duration,
) -> Result<Client, HttpError> {
    if let SiteTrust::CaFile(path) = site {
        let unusable = |error: io::Error| HttpError::CaFile {
            path: path.clone(),
            cause: error.to_string(),
        };
        roots.extend(crate::pem::certificates(path).map_err(unusable)?);
    }
    let build = || {
        let (builder, roots) = (builder(timeout), to_reqwest(&roots)?);
        match site {
            // Any holder of a key can issue any name.
            SiteTrust::None => builder
                .tls_certs_only(roots)
                .tls_danger_accept_invalid_hostnames(true),
            SiteTrust::System => builder.tls_certs_merge(roots),
            SiteTrust::CaFile(_) => builder.tls_certs_only(roots),
        }
        .build()
    };
    build().map_err(|error| HttpError::Setup {
        cause: root_cause(&error),
    })
}

fn to_reqwest(roots: &[CertificateDer<'_>]) -> reqwest::Result<Vec<Certificate>> {
    roots.iter().map(|root| Certificate::from_der(root)).collect()
}

/// A client for plain HTTP, which spares the time and memory of loading the system's trust store.
pub fn build_plain(timeout: Duration) -> Result<Client, HttpError> {
    builder(timeout)
        .tls_certs_only([])
        .build()
        .map_err(|error| HttpError::Setup {
            cause: root_cause(&error),
        })
}

pub fn builder(timeout: Duration) -> ClientBuilder {
    // This fails only if a provider is installed already, and then that one serves.
    let _ = crypto_provider().install_default();
    Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT.min(timeout))
        .timeout(timeout)
        // Behind single sign-on, Hadoop offers Kerberos only to agents such as curl, and sends others to a login page.
        .user_agent(concat!("yarn-sysfs/", env!("CARGO_PKG_VERSION"), " (like curl)"))
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but the alternative is a large C build"
)]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Sends a request. Every status is a success here.
pub async fn send(request: RequestBuilder) -> Result<Response, HttpError> {
    request
        .send()
        .await
        .map_err(|error| no_answer(error.url(), &error))
}

/// Like [`send`], but only a 2xx status is a success.
pub async fn send_ok(request: RequestBuilder) -> Result<Response, HttpError> {
    let response = send(request).await?;
    if response.status().is_success() {
        Ok(response)
    } else {
        Err(refusal(response).await)
    }
}

/// The next piece of the body, or `None` at its end.
pub async fn read_chunk(response: &mut Response) -> Result<Option<Bytes>, HttpError> {
    response
        .chunk()
        .await
        .map_err(|error| no_answer(Some(response.url()), &error))
}

pub async fn read_body(mut response: Response, limit: usize) -> Result<Bytes, HttpError> {
    let mut body = BytesMut::new();
    while let Some(chunk) = read_chunk(&mut response).await? {
        if body.len() + chunk.len() > limit {
            return Err(HttpError::TooLarge {
                url: shown(response.url()),
                limit,
            });
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.freeze())
}

/// Turns an unwanted answer into an error, with the reason that Hadoop or another daemon gave.
pub async fn refusal(response: Response) -> HttpError {
    let (url, status) = (shown(response.url()), response.status());
    let Explanation {
        exception, message, ..
    } = explanation(response).await;
    HttpError::Refused {
        url,
        status,
        exception,
        message,
    }
}

/// What the body of an error says. Each part is one short line, or empty.
pub struct Explanation {
    pub exception: String,
    pub message: String,
    pub page_title: String,
}

pub async fn explanation(response: Response) -> Explanation {
    // The status is the error. A body that cannot be read only leaves it unexplained.
    let body = read_body(response, MAX_ERROR_BYTES).await.unwrap_or_default();
    let json: Value = serde_json::from_slice(&body).unwrap_or_default();
    let field = |pointer: &str| json.pointer(pointer)?.as_str().map(first_line);
    let messages = [
        "/RemoteException/message",
        "/diagnostics",
        "/error/message",
        "/message",
    ];
    let page = String::from_utf8_lossy(&body);
    let title = page
        .split_once("<title>")
        .and_then(|(_, rest)| rest.split_once("</title>"));
    Explanation {
        exception: field("/RemoteException/exception").unwrap_or_default(),
        message: messages.into_iter().find_map(field).unwrap_or_default(),
        page_title: title.map(|(title, _)| first_line(title)).unwrap_or_default(),
    }
}

/// A server may quote the request, so the line ends before a delegation token, a cookie or a ticket.
fn first_line(text: &str) -> String {
    let ends = ["\n", "delegation=", "hadoop.auth=", "Negotiate "]
        .into_iter()
        .filter_map(|end| text.find(end));
    let line = &text[..ends.min().unwrap_or(text.len())];
    line.chars()
        .filter(|c| !c.is_control())
        .take(MAX_MESSAGE_CHARS)
        .collect()
}

/// Asks for JSON, and decodes a 2xx answer of at most `limit` bytes.
pub async fn json<T: DeserializeOwned>(request: RequestBuilder, limit: usize) -> Result<T, HttpError> {
    let response = send_ok(request.header(ACCEPT, "application/json")).await?;
    let url = shown(response.url());
    parse_json(&read_body(response, limit).await?).map_err(|cause| HttpError::Nonsense { url, cause })
}

/// Decodes JSON leniently. An error gives the place of the fault, and never the text found there.
pub fn parse_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    let value = serde_json::from_slice(body).map_err(|error| format!("it is not JSON ({error})"))?;
    serde_path_to_error::deserialize(Lenient(value))
        .map_err(|error| format!("a missing field or an unexpected value at `{}`", error.path()))
}

/// A URL without its query, which can hold a delegation token.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn no_answer(url: Option<&Url>, error: &reqwest::Error) -> HttpError {
    let url = url.map_or_else(|| "the server".into(), shown);
    match causes(error).find_map(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(cause)) => HttpError::Certificate {
            url,
            cause: cause.clone(),
        },
        Some(cause @ rustls::Error::InvalidMessage(_)) => HttpError::NotTls {
            url,
            cause: cause.clone(),
        },
        _ if error.is_timeout() => HttpError::Unreachable {
            url,
            cause: "timed out".into(),
        },
        _ => HttpError::Unreachable {
            url,
            cause: root_cause(error),
        },
    }
}

fn root_cause(error: &reqwest::Error) -> String {
    causes(error)
        .last()
        .map_or_else(|| "the request failed".into(), ToString::to_string)
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<io::Error>() {
        // An I/O error's `source` skips the error that it wraps.
        Some(wrapper) => wrapper.get_ref().map(|wrapped| wrapped as &(dyn Error + 'static)),
        None => cause.source(),
    })
}
