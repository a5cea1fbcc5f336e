//! Servers of which one is active, and the one loop that finds it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use reqwest::{StatusCode, Url};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};
use yarn_sysfs_net::HttpError;
use yarn_sysfs_net::http;

use crate::client::HadoopClient;
use crate::request::Request;

const MAX_REPLY_BYTES: usize = 32 << 20;
/// How a NameNode says that another one should be asked.
const STANDBY_EXCEPTIONS: [&str; 2] = ["StandbyException", "ObserverRetryOnActiveException"];

pub(crate) struct ServerGroup {
    client: HadoopClient,
    urls: Vec<Url>,
    active: AtomicUsize,
    spacing: Option<Duration>,
    next_request: Mutex<Instant>,
}

impl ServerGroup {
    /// `urls` is never empty.
    pub fn new(client: HadoopClient, urls: Vec<Url>) -> Self {
        Self {
            client,
            urls,
            active: AtomicUsize::new(0),
            spacing: None,
            next_request: Instant::now().into(),
        }
    }

    /// Keeps any two requests at least this far apart.
    pub fn spaced_by(self, spacing: Duration) -> Self {
        Self {
            spacing: Some(spacing),
            ..self
        }
    }

    /// The server that answered last.
    pub fn active_url(&self) -> &Url {
        &self.urls[self.active.load(Relaxed)]
    }

    /// Tries each server once, starting with the one that answered last. A standby's redirect is not
    /// followed: only servers that the site files name are ever called.
    pub async fn call<T>(
        &self,
        request: &Request,
        on_attempt: impl Fn(),
        parse: impl Fn(Bytes) -> Result<T, String>,
    ) -> Result<T, HttpError> {
        let first = self.active.load(Relaxed);
        let mut failures = Vec::new();
        for index in (first..self.urls.len()).chain(0..first) {
            self.throttle().await;
            on_attempt();
            match self.attempt(&self.urls[index], request, &parse).await {
                Err(error) if !is_final(&error) => failures.push(error),
                reply => {
                    self.active.store(index, Relaxed);
                    return reply;
                }
            }
        }
        let most_useful = failures.into_iter().min_by_key(|error| match error {
            HttpError::Standby { .. } => 2,
            HttpError::Unreachable { .. } => 1,
            _ => 0,
        });
        Err(most_useful.expect("there is at least one server"))
    }

    async fn throttle(&self) {
        let Some(spacing) = self.spacing else { return };
        let mut next = self.next_request.lock().await;
        sleep_until(*next).await;
        *next = Instant::now() + spacing;
    }

    async fn attempt<T>(
        &self,
        root: &Url,
        request: &Request,
        parse: impl Fn(Bytes) -> Result<T, String>,
    ) -> Result<T, HttpError> {
        let response = self.client.send(root, request).await?;
        let url = http::shown(response.url());
        if response.status().is_success() {
            let body = http::read_body(response, MAX_REPLY_BYTES).await?;
            return parse(body).map_err(|cause| HttpError::Nonsense { url, cause });
        }
        Err(match http::refusal(response).await {
            HttpError::Refused {
                status: StatusCode::TEMPORARY_REDIRECT,
                ..
            } => HttpError::Standby { url },
            HttpError::Refused { exception, .. } if STANDBY_EXCEPTIONS.contains(&exception.as_str()) => {
                HttpError::Standby { url }
            }
            refusal => refusal,
        })
    }
}

/// Whether this is an active server's own refusal, which asking another would not change. A NameNode
/// that is starting refuses with a `RetriableException`, and even a standby can refuse a login.
fn is_final(error: &HttpError) -> bool {
    let HttpError::Refused {
        status,
        exception,
        message,
        ..
    } = error
    else {
        return false;
    };
    status.is_client_error()
        && *status != StatusCode::UNAUTHORIZED
        && !message.is_empty()
        && exception != "RetriableException"
}
