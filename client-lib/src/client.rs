//! A blocking client for the daemon's API.

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, socket_with};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::AppId;
use crate::http::{self, Reply};
use crate::retry::{Attempts, Retry};
use crate::wire::{self, codes};

/// The daemon's directory, unless [`DIR_VARIABLE`] names another.
pub const DEFAULT_DIR: &str = "/run/yarn-sysfs";
pub const DIR_VARIABLE: &str = "YARN_SYSFS_DIR";
pub const SOCKET_NAME: &str = "api.sock";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Put,
    Post,
    Delete,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    #[error("no daemon is listening on {}: start one with `yarn-sysfs daemon`, or name its directory with --dir", socket.display())]
    NotRunning { socket: PathBuf },
    #[error("cannot talk to the daemon on {}", socket.display())]
    Io { socket: PathBuf, source: io::Error },
    /// The server is too old for this call.
    #[error("the daemon (release {release}) does not support {operation}")]
    Unsupported { operation: String, release: String },
    /// The server refused. `code` may be one that this library does not know.
    #[error("{message}")]
    Api {
        status: u16,
        code: String,
        message: String,
    },
    #[error("cannot understand the daemon's reply")]
    Reply(#[source] serde_json::Error),
}

impl ClientError {
    /// The server's error code, if the server answered.
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Api { code, .. } => Some(code),
            Self::Unsupported { .. } => Some(codes::UNSUPPORTED_OPERATION),
            _ => None,
        }
    }
}

/// Escapes text for use as one segment of a path, or as a query value.
pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Calls the daemon on this node.
///
/// A call that is safe to repeat is repeated when a crash or an upgrade cuts it off. That is every named call but
/// [`Client::signal_container`], and every other GET, PUT and DELETE.
#[derive(Debug)]
pub struct Client {
    socket: PathBuf,
    timeout: Duration,
    daemon_wait: Option<Duration>,
    idle: Mutex<Option<UnixStream>>,
}

impl Client {
    /// For the daemon whose `--dir` is `dir`. Connects on first use.
    pub fn new(dir: impl AsRef<Path>) -> Self {
        Self {
            socket: dir.as_ref().join(SOCKET_NAME),
            timeout: Duration::from_secs(60),
            daemon_wait: None,
            idle: Mutex::default(),
        }
    }

    /// For the daemon in `YARN_SYSFS_DIR`, or in the default directory.
    pub fn from_env() -> Self {
        let named = std::env::var_os(DIR_VARIABLE).filter(|dir| !dir.is_empty());
        Self::new(named.unwrap_or_else(|| DEFAULT_DIR.into()))
    }

    /// How long a call may take, repeats included. The default is a minute.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: timeout.max(Duration::from_millis(1)),
            ..self
        }
    }

    /// Makes every call wait this long for a daemon that does not listen.
    ///
    /// By default only the calls of members, addresses, containers and drains wait, for 15 seconds, and only for a
    /// daemon that has crashed or is being replaced.
    pub fn with_daemon_wait(self, wait: Duration) -> Self {
        Self {
            daemon_wait: Some(wait),
            ..self
        }
    }

    pub fn handshake(&self) -> Result<wire::Handshake, ClientError> {
        self.get("/handshake")
    }

    pub fn status(&self) -> Result<wire::Status, ClientError> {
        self.get("/v1/status")
    }

    pub fn apps(&self) -> Result<Vec<wire::AppInfo>, ClientError> {
        self.get("/v1/apps").map(|list: wire::AppList| list.apps)
    }

    pub fn app(&self, app: &AppId) -> Result<wire::AppInfo, ClientError> {
        self.get(&format!("/v1/apps/{app}"))
    }

    /// Adds an empty view, owned by `user` or by the caller. Adding it again changes nothing.
    pub fn add_app(&self, app: &AppId, user: Option<&str>) -> Result<wire::AppInfo, ClientError> {
        parse(&self.call_raw(Method::Put, &format!("/v1/apps/{app}{}", user_query(user)), b"")?)
    }

    pub fn remove_app(&self, app: &AppId) -> Result<(), ClientError> {
        self.call_raw(Method::Delete, &format!("/v1/apps/{app}"), b"")
            .map(drop)
    }

    /// Sets `service.json`, adding the application if need be. On return it is visible and durable.
    pub fn publish(
        &self,
        app: &AppId,
        document: &[u8],
        user: Option<&str>,
    ) -> Result<wire::Published, ClientError> {
        parse(&self.call_raw(
            Method::Put,
            &format!("/v1/apps/{app}/service{}", user_query(user)),
            document,
        )?)
    }

    /// Reads any route.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ClientError> {
        parse(&self.call_raw(Method::Get, path, b"")?)
    }

    /// Calls any route with a JSON body. An empty reply reads as `()`.
    pub fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, ClientError> {
        self.call_with(method.retry(), method, path, |_| body)
    }

    /// Calls any route. Text in `path` must have passed through [`encode`].
    pub fn call_raw(&self, method: Method, path: &str, body: &[u8]) -> Result<Vec<u8>, ClientError> {
        self.send(method.retry(), method, path, |_| Ok(body.into()))
    }

    /// A connection of the caller's own, as for asking the kernel who the daemon is.
    pub fn connect(&self) -> Result<UnixStream, ClientError> {
        let mut attempts = self.attempts(Retry::IfCutOff);
        let connected = attempts.run(|_, left| self.connect_within(left));
        connected.map_err(|error| self.failure(error))
    }

    /// `body` gets the time that earlier attempts took. It can subtract that from a timeout, so a repeat
    /// keeps the deadline.
    pub(crate) fn call_with<T: DeserializeOwned, B: Serialize>(
        &self,
        retry: Retry,
        method: Method,
        path: &str,
        body: impl Fn(Duration) -> B,
    ) -> Result<T, ClientError> {
        let json = |spent| Ok(serde_json::to_vec(&body(spent))?.into());
        parse(&self.send(retry, method, path, json)?)
    }

    fn attempts(&self, retry: Retry) -> Attempts<'_> {
        Attempts::new(retry, &self.socket, self.timeout, self.daemon_wait)
    }

    fn send<'a>(
        &self,
        retry: Retry,
        method: Method,
        path: &str,
        body: impl Fn(Duration) -> io::Result<Cow<'a, [u8]>>,
    ) -> Result<Vec<u8>, ClientError> {
        let mut attempts = self.attempts(retry);
        let reply = attempts.run(|spent, left| self.exchange(method, path, &body(spent)?, left));
        let reply = reply.map_err(|error| self.failure(error))?;
        if (200..300).contains(&reply.status) {
            return Ok(reply.body);
        }
        let wire::ErrorBody {
            code,
            message,
            release,
        } = serde_json::from_slice(&reply.body).unwrap_or_else(|_| wire::ErrorBody {
            message: format!("the daemon answered HTTP {}", reply.status),
            ..Default::default()
        });
        match code.as_str() {
            // The attempt that was cut off did the deleting.
            codes::NOT_FOUND if attempts.was_cut_off && method == Method::Delete => Ok(Vec::new()),
            codes::UNSUPPORTED_OPERATION => Err(ClientError::Unsupported {
                operation: format!("{} {path}", method.name()),
                release,
            }),
            _ => Err(ClientError::Api {
                status: reply.status,
                code,
                message,
            }),
        }
    }

    fn exchange(&self, method: Method, path: &str, body: &[u8], timeout: Duration) -> io::Result<Reply> {
        if !path.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(io::Error::new(
                ErrorKind::InvalidInput,
                format!("the path {path:?} is not escaped"),
            ));
        }
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        // The server may have closed an idle connection. So reuse one only for a call that is safe to repeat.
        let reused = if matches!(method, Method::Get | Method::Put) {
            idle().take()
        } else {
            None
        };
        let mut stream = match reused {
            Some(stream) => with_timeouts(stream, timeout)?,
            None => self.connect_within(timeout)?,
        };
        let reply = http::exchange(&mut stream, method.name(), path, body)?;
        if reply.reusable {
            *idle() = Some(stream);
        }
        Ok(reply)
    }

    /// The timeouts come first, because connecting waits too once a hung daemon's backlog is full.
    fn connect_within(&self, timeout: Duration) -> io::Result<UnixStream> {
        let socket = socket_with(
            AddressFamily::UNIX,
            SocketType::STREAM,
            SocketFlags::CLOEXEC,
            None,
        )?;
        let stream = with_timeouts(socket.into(), timeout)?;
        let address = SocketAddrUnix::new(&self.socket)?;
        rustix::io::retry_on_intr(|| rustix::net::connect(&stream, &address))?;
        Ok(stream)
    }

    fn failure(&self, source: io::Error) -> ClientError {
        let socket = self.socket.clone();
        match source.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => ClientError::NotRunning { socket },
            ErrorKind::WouldBlock => ClientError::Io {
                socket,
                source: ErrorKind::TimedOut.into(),
            },
            _ => ClientError::Io { socket, source },
        }
    }
}

impl Method {
    /// For a route of which only the method is known.
    fn retry(self) -> Retry {
        match self {
            Self::Post => Retry::Never,
            Self::Get | Self::Put | Self::Delete => Retry::IfCutOff,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Put => "PUT",
            Self::Post => "POST",
            Self::Delete => "DELETE",
        }
    }
}

fn with_timeouts(stream: UnixStream, timeout: Duration) -> io::Result<UnixStream> {
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    Ok(stream)
}

fn user_query(user: Option<&str>) -> String {
    user.map(|user| format!("?user={}", encode(user)))
        .unwrap_or_default()
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, ClientError> {
    serde_json::from_slice(if body.is_empty() { b"null" } else { body }).map_err(ClientError::Reply)
}
