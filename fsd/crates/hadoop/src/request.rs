//! A request to Hadoop, before a server is chosen and credentials are added.

use std::time::Duration;

use reqwest::header::ACCEPT;
use reqwest::{Client, Method, RequestBuilder, Url};
use serde_json::Value;

pub(crate) struct Request {
    method: Method,
    path: Vec<String>,
    query: Vec<(&'static str, String)>,
    body: Option<Value>,
    timeout: Option<Duration>,
    pub identity: Identity,
}

/// Whose rights a request uses.
pub(crate) enum Identity {
    Daemon,
    /// This user's under simple authentication, where any name may be given. Under Kerberos the
    /// daemon's own, which needs no proxy user.
    Owner(String),
    /// Always this user's. Under Kerberos the daemon must be a proxy user.
    Proxy(String),
}

impl Request {
    /// Each element of `path` is one segment, whatever characters it holds.
    pub fn get(path: &[&str]) -> Self {
        Self {
            method: Method::GET,
            path: path.iter().map(|segment| (*segment).into()).collect(),
            query: Vec::new(),
            body: None,
            timeout: None,
            identity: Identity::Daemon,
        }
    }

    pub fn post(self, body: Value) -> Self {
        Self {
            method: Method::POST,
            body: Some(body),
            ..self
        }
    }

    pub fn put(self, body: Value) -> Self {
        Self {
            method: Method::PUT,
            body: Some(body),
            ..self
        }
    }

    /// Every server of Hadoop's answers this.
    pub fn setting(key: &str) -> Self {
        Self::get(&["conf"]).query("name", key)
    }

    pub fn query(mut self, name: &'static str, value: &str) -> Self {
        self.query.push((name, value.into()));
        self
    }

    /// For each server that is tried, in place of the client's timeout.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    /// An owner may always see its application, whatever the access control lists say.
    pub fn owned_by(self, user: Option<&str>) -> Self {
        Self {
            identity: user.map_or(Identity::Daemon, |user| Identity::Owner(user.into())),
            ..self
        }
    }

    pub fn on_behalf_of(self, user: &str) -> Self {
        Self {
            identity: Identity::Proxy(user.into()),
            ..self
        }
    }

    /// The request to the server at `root`, with no credentials.
    pub fn to(&self, http: &Client, root: &Url) -> RequestBuilder {
        let mut url = root.clone();
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop_if_empty()
            .extend(&self.path);
        let mut request = http
            .request(self.method.clone(), url)
            .query(&self.query)
            .header(ACCEPT, "application/json");
        if let Some(body) = &self.body {
            request = request.json(body).header("X-XSRF-Header", "yarn-sysfs");
        }
        if let Some(timeout) = self.timeout {
            request = request.timeout(timeout);
        }
        request
    }
}
