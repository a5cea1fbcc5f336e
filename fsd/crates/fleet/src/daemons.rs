//! A client of every node's daemon. It speaks only TLS, so a token goes to no daemon that has not proved itself.

use std::time::Duration;

use reqwest::header::CONNECTION;
use reqwest::{Client, Method, RequestBuilder};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use yarn_sysfs_client::Endpoint;
use yarn_sysfs_client::wire::drain::{DrainReport, DrainRequest};
use yarn_sysfs_client::wire::health::{Check, CheckList};
use yarn_sysfs_client::wire::summary::NodeSummary;

use yarn_sysfs_net::http::{self, SiteTrust};
use yarn_sysfs_net::token::Scope;
use yarn_sysfs_net::{HttpError, tls};

use crate::credential::Credential;

const MAX_REPLY_BYTES: usize = 64 << 20;
/// Callers set their own, shorter deadlines.
const LONGEST_REQUEST: Duration = Duration::from_secs(600);

pub struct Daemons {
    client: Client,
    trusts_site: bool,
    port: u16,
    credential: Credential,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum AskError {
    #[error("the ResourceManager's name for it is not a host name")]
    BadHost,
    #[error("{0}")]
    Mismatch(String),
    #[error(transparent)]
    Http(#[from] HttpError),
}

impl AskError {
    /// Whether asking again with the same keys or token cannot help.
    pub fn is_refusal_of_token(&self) -> bool {
        match self {
            Self::Http(HttpError::Refused { status, .. }) => [401, 403].contains(&status.as_u16()),
            Self::Mismatch(_) => true,
            Self::BadHost | Self::Http(_) => false,
        }
    }
}

impl Daemons {
    pub fn new(port: u16, site: &SiteTrust, credential: Credential) -> anyhow::Result<Self> {
        let (roots, trusts_site) = (credential.authorities()?, !matches!(site, SiteTrust::None));
        anyhow::ensure!(
            trusts_site || !roots.is_empty(),
            "the token does not name the cluster's authority; make another with `yarn-sysfs token print`"
        );
        let client = http::build_for_daemons(roots, site, LONGEST_REQUEST)?;
        Ok(Self {
            client,
            trusts_site,
            port,
            credential,
        })
    }

    pub(crate) async fn summary(&self, host: &str) -> Result<NodeSummary, AskError> {
        let summary: NodeSummary = self.read(host, "/v1/summary").await?;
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

    pub(crate) async fn checks(&self, host: &str) -> Result<Vec<Check>, AskError> {
        Ok(self.read::<CheckList>(host, "/v1/checks").await?.checks)
    }

    pub(crate) async fn drain(&self, host: &str, request: &DrainRequest) -> Result<DrainReport, AskError> {
        self.call(
            self.request(Method::POST, host, "/v1/drain", Scope::Admin)?
                .json(request),
        )
        .await
    }

    pub(crate) async fn drain_report(&self, host: &str) -> Result<DrainReport, AskError> {
        self.read(host, "/v1/drain").await
    }

    pub(crate) async fn undrain(&self, host: &str) -> Result<DrainReport, AskError> {
        self.call(self.request(Method::DELETE, host, "/v1/drain", Scope::Admin)?)
            .await
    }

    async fn read<T: DeserializeOwned + Send + 'static>(
        &self,
        host: &str,
        route: &str,
    ) -> Result<T, AskError> {
        self.call(self.request(Method::GET, host, route, Scope::Read)?)
            .await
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
        Ok(format!("https://{endpoint}"))
    }

    async fn call<T: DeserializeOwned + Send + 'static>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, AskError> {
        let mismatch = |cause| AskError::Mismatch(tls::mismatch(&cause, self.trusts_site));
        // A TLS handshake takes over a millisecond, so a large cluster needs every core. Dropping the set
        // cancels the request.
        let request = JoinSet::from_iter([http::json(request, MAX_REPLY_BYTES)]);
        let reply = request.join_all().await.pop().expect("the set has one task");
        reply.map_err(|error| match error {
            HttpError::Certificate { cause, .. } => mismatch(cause.into()),
            HttpError::NotTls { cause, .. } => mismatch(cause),
            error => error.into(),
        })
    }
}
