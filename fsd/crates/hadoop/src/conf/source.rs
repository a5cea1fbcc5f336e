//! Where an included file, a DTD or an entity is, and how it is fetched.

use std::fmt;
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use url::Url;
use yarn_sysfs_net::http;

use crate::file;

/// For all servers of one load together.
const NETWORK_TIMEOUT: Duration = Duration::from_secs(10);
/// Counted over the whole load, so that a few files which include each other often cannot take for ever.
const MAX_FETCHES: usize = 4096;
const MAX_TOTAL_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Source {
    File(PathBuf),
    Url(Url),
}

impl Source {
    /// An XInclude's `href`, which is a URL or else a plain path from `dir`.
    pub fn of_include(href: &str, dir: &Path) -> Self {
        match Url::parse(href) {
            Ok(url) if !dir.join(href).exists() => Self::of_url(url),
            _ => Self::File(dir.join(href)),
        }
    }

    /// A DTD's system identifier, which is a URL that may be relative to the file that holds it.
    pub fn join(&self, identifier: &str) -> Result<Self, url::ParseError> {
        let base = match self {
            Self::Url(url) => Some(url.clone()),
            Self::File(path) => std::path::absolute(path)
                .ok()
                .and_then(|path| Url::from_file_path(path).ok()),
        };
        Url::options()
            .base_url(base.as_ref())
            .parse(identifier)
            .map(Self::of_url)
    }

    fn of_url(url: Url) -> Self {
        match url.to_file_path() {
            Ok(path) if url.scheme() == "file" => Self::File(path),
            _ => Self::Url(url),
        }
    }

    /// The same for every way to name one file.
    pub fn identity(&self) -> Self {
        match self {
            Self::File(path) => Self::File(path.canonicalize().unwrap_or_else(|_| path.clone())),
            Self::Url(_) => self.clone(),
        }
    }

    /// For messages. A URL's query and password are left out.
    pub fn name(&self) -> PathBuf {
        match self {
            Self::File(path) => path.clone(),
            Self::Url(url) if url.has_host() => http::shown(url).into(),
            Self::Url(url) => url.as_str().into(),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().display().fmt(f)
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum FetchError {
    #[error("cannot read {0}: {1}")]
    Absent(Source, io::Error),
    #[error("{0}")]
    Unavailable(String),
    /// No fallback makes up for this.
    #[error("cannot read {0}: {1}")]
    Unusable(Source, io::Error),
}

pub(super) struct Fetcher {
    deadline: Instant,
    fetches: usize,
    bytes: usize,
}

impl Fetcher {
    pub fn new() -> Self {
        Self {
            deadline: Instant::now() + NETWORK_TIMEOUT,
            fetches: 0,
            bytes: 0,
        }
    }

    pub fn fetch(&mut self, source: &Source) -> Result<Vec<u8>, FetchError> {
        self.fetches += 1;
        let local = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
                FetchError::Absent(source.clone(), error)
            }
            _ => FetchError::Unusable(source.clone(), error),
        };
        if self.fetches > MAX_FETCHES || self.bytes > MAX_TOTAL_BYTES {
            let limit = format!(
                "the limit is {MAX_FETCHES} files and {} MiB in all",
                MAX_TOTAL_BYTES >> 20
            );
            return Err(local(io::Error::other(limit)));
        }
        let bytes = match source {
            Source::File(path) => file::read(path).map_err(local)?,
            Source::Url(url) => match url.scheme() {
                "http" | "https" => self.download(url).map_err(FetchError::Unavailable)?,
                "jar" => read_from_jar(url).map_err(local)?,
                other => {
                    return Err(FetchError::Unavailable(format!(
                        "{other}: URLs are not supported"
                    )));
                }
            },
        };
        self.bytes += bytes.len();
        Ok(bytes)
    }

    /// On a thread of its own, because the caller may or may not be inside a runtime.
    fn download(&self, url: &Url) -> Result<Vec<u8>, String> {
        // Half of what is left, so that a server which hangs leaves time for a fallback on another.
        let timeout = self.deadline.saturating_duration_since(Instant::now()) / 2;
        let download = || -> Result<_, Box<dyn std::error::Error>> {
            let mut client = http::builder(timeout).redirect(reqwest::redirect::Policy::limited(20));
            client = client.https_only(url.scheme() == "https");
            // A machine with no trust store can still speak plain HTTP.
            client = if url.scheme() == "https" {
                client
            } else {
                client.tls_certs_only([])
            };
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            let client = client.build()?;
            let body = runtime.block_on(async {
                http::read_body(http::send_ok(client.get(url.clone())).await?, file::MAX_BYTES).await
            });
            // A look-up of the host's name may still hang.
            runtime.shutdown_background();
            Ok(body?.into())
        };
        std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().spawn_scoped(scope, || download().map_err(|it| it.to_string()));
            thread
                .map_err(|error| error.to_string())?
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// `jar:file:/path/to.jar!/entry`.
fn read_from_jar(url: &Url) -> io::Result<Vec<u8>> {
    let malformed = || io::Error::other("write jar:file:PATH!/ENTRY");
    let (jar, entry) = url.path().split_once("!/").ok_or_else(malformed)?;
    let Ok(Source::File(jar)) = Url::parse(jar).map(Source::of_url) else {
        return Err(malformed());
    };
    let mut archive = zip::ZipArchive::new(Cursor::new(file::read(&jar)?))?;
    file::read_to_end(archive.by_name(entry)?)
}
