//! HTTP's `Negotiate` exchange with one server, and the cookie that spares repeating it.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{DATE, HeaderValue, SET_COOKIE, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode, Url};
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::lock;
use yarn_sysfs_net::http;

use crate::kerberos::{Kerberos, KerberosError};

const COOKIE: &str = "hadoop.auth=";

pub(crate) struct Session(Mutex<State>);

struct State {
    /// As good as a ticket for ten hours, so it is never printed.
    cookie: Option<String>,
    /// Repeated until `retry` is due, so that a fault does not send every poll to the KDC.
    failure: Option<KerberosError>,
    retry: Backoff,
}

impl Default for Session {
    fn default() -> Self {
        let retry = Backoff::new(Duration::from_secs(1), Duration::from_secs(15));
        Self(Mutex::new(State {
            cookie: None,
            failure: None,
            retry,
        }))
    }
}

impl Session {
    /// The `Cookie` header, if the server has accepted a ticket.
    pub fn cookie(&self) -> Option<HeaderValue> {
        secret(&format!("{COOKIE}{}", lock(&self.0).cookie.as_ref()?))
    }

    /// The short name that the server's `auth_to_local` rules gave to the daemon's principal.
    pub fn user(&self) -> Option<String> {
        field(lock(&self.0).cookie.as_ref()?, "u").map(Into::into)
    }

    /// Takes a new cookie from any response, and forgets one that the server no longer accepts.
    pub fn learn(&self, response: &Response) {
        let cookie = &mut lock(&self.0).cookie;
        match cookie_of(response) {
            _ if response.status() == StatusCode::UNAUTHORIZED => *cookie = None,
            Some(new) => *cookie = is_from_kerberos(new).then(|| new.into()),
            None => {}
        }
    }

    /// The `Authorization` header that answers a challenge of the server at `root`.
    pub async fn answer(&self, kerberos: &Kerberos, root: &Url) -> Result<HeaderValue, KerberosError> {
        if let Some(failure) = self.recent_failure() {
            return Err(failure);
        }
        let host = root
            .host_str()
            .expect("an HTTP URL has a host")
            .trim_matches(['[', ']']);
        let token = kerberos
            .token_for(host.into())
            .await
            .map_err(|error| self.fail(error))?;
        Ok(secret(&format!("Negotiate {}", BASE64_STANDARD.encode(token))).expect("base64 fits a header"))
    }

    /// Passes on the response to an answer, unless it says that the ticket was no good.
    pub async fn conclude(&self, kerberos: &Kerberos, response: Response) -> Result<Response, KerberosError> {
        self.learn(&response);
        // The login filter's 403 clears the cookie. A 403 for too few rights sets one.
        let is_rejected = match response.status() {
            StatusCode::FORBIDDEN => cookie_of(&response) == Some(""),
            status => status == StatusCode::UNAUTHORIZED,
        };
        if is_rejected {
            kerberos.distrust_tickets();
            let clock_offset = clock_offset(&response);
            return Err(self.fail(KerberosError::Rejected {
                reason: reason(response).await,
                clock_offset,
            }));
        }
        let mut state = lock(&self.0);
        state.failure = None;
        state.retry.reset();
        Ok(response)
    }

    fn recent_failure(&self) -> Option<KerberosError> {
        let mut state = lock(&self.0);
        if state.retry.is_due() {
            None
        } else {
            state.failure.clone()
        }
    }

    fn fail(&self, error: KerberosError) -> KerberosError {
        let mut state = lock(&self.0);
        state.retry.fail();
        state.failure.insert(error).clone()
    }
}

pub(crate) fn is_challenge(response: &Response) -> bool {
    let mut challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
    response.status() == StatusCode::UNAUTHORIZED
        && challenges.any(|challenge| {
            challenge
                .as_bytes()
                .to_ascii_lowercase()
                .starts_with(b"negotiate")
        })
}

fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn cookie_of(response: &Response) -> Option<&str> {
    let headers = response.headers().get_all(SET_COOKIE).iter();
    let mut values =
        headers.filter_map(|header| str::from_utf8(header.as_bytes()).ok()?.strip_prefix(COOKIE));
    values.next_back()?.split(';').next()
}

/// A cookie reads `"u=yarn&p=yarn/host@REALM&t=kerberos&e=EXPIRY&s=SIGNATURE"`.
fn field<'a>(cookie: &'a str, name: &str) -> Option<&'a str> {
    cookie
        .trim_matches('"')
        .split('&')
        .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

/// A cookie of simple authentication would override the name that each request gives.
fn is_from_kerberos(cookie: &str) -> bool {
    !cookie.trim_matches('"').is_empty() && !matches!(field(cookie, "t"), Some("simple" | "simple-dt"))
}

fn clock_offset(response: &Response) -> Option<i64> {
    let theirs = httpdate::parse_http_date(response.headers().get(DATE)?.to_str().ok()?).ok()?;
    Some(match theirs.duration_since(SystemTime::now()) {
        Ok(ahead) => ahead.as_secs().cast_signed(),
        Err(behind) => -behind.duration().as_secs().cast_signed(),
    })
}

/// Java's exception, which Jetty puts in the title of its error page or in a JSON `message`.
async fn reason(response: Response) -> String {
    let status = response.status();
    let http::Explanation {
        message, page_title, ..
    } = http::explanation(response).await;
    [message, page_title]
        .into_iter()
        .find(|text| !text.is_empty())
        .unwrap_or_else(|| status.to_string())
}
