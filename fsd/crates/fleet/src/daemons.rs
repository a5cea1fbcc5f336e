//! A client of every node's daemon, of this release or the first.

use std::path::Path;
use std::time::Duration;

use reqwest::header::CONNECTION;
use reqwest::{Client, Method, RequestBuilder};
use serde::de::{DeserializeOwned, IgnoredAny};
use yarn_sysfs_client::Endpoint;
use yarn_sysfs_client::wire::drain::{DrainReport, DrainRequest};
use yarn_sysfs_client::wire::health::{Check, CheckList};
use yarn_sysfs_client::wire::summary::NodeSummary;
use yarn_sysfs_client::wire::{Status, containers::ContainerState};
use yarn_sysfs_net::token::Scope;
use yarn_sysfs_net::{HttpError, http};

use crate::credential::Credential;

const MAX_REPLY_BYTES: usize = 64 << 20;
/// Callers set their own, shorter deadlines.
const LONGEST_REQUEST: Duration = Duration::from_secs(600);

pub struct Daemons {
    client: Client,
    scheme: &'static str,
    port: u16,
    credential: Credential,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum AskError {
    #[error("the ResourceManager's name for it is not a host name")]
    BadHost,
    #[error("it does not know read-only tokens, as release 0.1.0 does not; use a full token, or upgrade it")]
    NoReadOnly,
    #[error(transparent)]
    Http(#[from] HttpError),
}

impl AskError {
    fn has_status(&self, wanted: u16) -> bool {
        matches!(self, Self::Http(HttpError::Refused { status, .. }) if status.as_u16() == wanted)
    }

    pub fn is_refusal_of_token(&self) -> bool {
        matches!(self, Self::NoReadOnly) || self.has_status(401) || self.has_status(403)
    }
}

impl Daemons {
    /// With `tls`, certificates are checked against `ca_file`, or else the system's trust store.
    pub fn new(
        port: u16,
        tls: bool,
        ca_file: Option<&Path>,
        credential: Credential,
    ) -> Result<Self, HttpError> {
        let (scheme, client) = match tls {
            true => ("https", http::build(ca_file, LONGEST_REQUEST)?),
            false => ("http", http::build_plain(LONGEST_REQUEST)?),
        };
        Ok(Self {
            client,
            scheme,
            port,
            credential,
        })
    }

    pub(crate) async fn summary(&self, host: &str) -> Result<NodeSummary, AskError> {
        let summary: NodeSummary = match self.read(host, "/v1/summary").await {
            Err(error) if error.has_status(404) => self.first_release_summary(host).await?,
            summary => summary?,
        };
        // Every field has a default, so any other server's `{}` would pass for a healthy daemon.
        if summary.status.release.is_empty() {
            let url = self.root(host)?;
            return Err(HttpError::Nonsense {
                url,
                cause: "it names no release of yarn-sysfs".into(),
            }
            .into());
        }
        Ok(summary)
    }

    async fn first_release_summary(&self, host: &str) -> Result<NodeSummary, AskError> {
        let mut status: Status = self.read(host, "/v1/status").await?;
        let mut summary = NodeSummary::default();
        summary.application_count = std::mem::take(&mut status.apps).len() as u64;
        let containers = std::mem::take(&mut status.containers);
        summary.container_count = containers
            .iter()
            .filter(|it| it.state == ContainerState::Running)
            .count() as u64;
        summary.status = status;
        summary.fault = match self.read::<IgnoredAny>(host, "/v1/health").await {
            Ok(_) => None,
            Err(AskError::Http(HttpError::Refused { message, .. })) => Some(message),
            Err(error) => return Err(error),
        };
        Ok(summary)
    }

    pub(crate) async fn checks(&self, host: &str) -> Result<Vec<Check>, AskError> {
        Ok(self.read::<CheckList>(host, "/v1/checks").await?.checks)
    }

    pub(crate) async fn drain(&self, host: &str, request: &DrainRequest) -> Result<DrainReport, AskError> {
        call(
            self.request(Method::POST, host, "/v1/drain", Scope::Admin)?
                .json(request),
        )
        .await
    }

    pub(crate) async fn drain_report(&self, host: &str) -> Result<DrainReport, AskError> {
        self.read(host, "/v1/drain").await
    }

    pub(crate) async fn undrain(&self, host: &str) -> Result<DrainReport, AskError> {
        call(self.request(Method::DELETE, host, "/v1/drain", Scope::Admin)?).await
    }

    async fn read<T: DeserializeOwned>(&self, host: &str, route: &str) -> Result<T, AskError> {
        match (
            call(self.request(Method::GET, host, route, Scope::Read)?).await,
            &self.credential,
        ) {
            (Err(error), Credential::Keys(_)) if error.has_status(403) => {
                call(self.request(Method::GET, host, route, Scope::Admin)?).await
            }
            (Err(error), Credential::Token(_)) if error.has_status(403) => Err(AskError::NoReadOnly),
            (reply, _) => reply,
        }
    }

    fn request(
        &self,
        method: Method,
        host: &str,
        route: &str,
        scope: Scope,
    ) -> Result<RequestBuilder, AskError> {
        let request = self.client.request(method, self.root(host)? + route);
        // Kept connections to a large cluster would use up the descriptors.
        Ok(request
            .bearer_auth(self.credential.bearer(scope))
            .header(CONNECTION, "close"))
    }

    fn root(&self, host: &str) -> Result<String, AskError> {
        let endpoint = Endpoint::new(host, self.port).map_err(|_| AskError::BadHost)?;
        Ok(format!("{}://{endpoint}", self.scheme))
    }
}

async fn call<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, AskError> {
    Ok(http::json(request, MAX_REPLY_BYTES).await?)
}
