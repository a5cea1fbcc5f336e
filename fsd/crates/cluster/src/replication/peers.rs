//! A client of other nodes' daemons.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use reqwest::{Client, Method, RequestBuilder};
use yarn_sysfs_base::lock;
use yarn_sysfs_client::wire::yarn::SourceStatus;
use yarn_sysfs_client::{ApplicationId, Endpoint};
use yarn_sysfs_hadoop::health::Health;
use yarn_sysfs_net::http;
use yarn_sysfs_net::keyring::Keyring;
use yarn_sysfs_net::tls::TlsConfig;
use yarn_sysfs_net::token::{self, Scope};

use super::news_reader::MAX_NEWS_BYTES;
use super::protocol::{Announcement, LONGEST_WAIT, News, NewsRequest, PREFIX, Report, ReportReply};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const DOCUMENT_TIMEOUT: Duration = Duration::from_secs(60);
/// A new leader keeps a join waiting for a few seconds.
const REPORT_TIMEOUT: Duration = Duration::from_secs(20);

/// Peers are named by their NodeManager's id.
pub(super) struct Peers {
    client: Client,
    keyring: Arc<Keyring>,
    scheme: &'static str,
    port: u16,
    followed: Mutex<BTreeMap<String, Weak<Health>>>,
}

impl Peers {
    pub(super) fn new(keyring: Arc<Keyring>, tls: Option<&TlsConfig>, port: u16) -> Result<Self> {
        let (scheme, client) = match tls {
            Some(tls) => ("https", http::build(tls.ca_file.as_deref(), ANSWER_TIMEOUT)?),
            None => ("http", http::build_plain(ANSWER_TIMEOUT)?),
        };
        Ok(Self {
            client,
            keyring,
            scheme,
            port,
            followed: Mutex::default(),
        })
    }

    /// A peer is in the status for as long as somebody holds this.
    pub(super) fn health(&self, node: &str) -> Arc<Health> {
        let mut followed = lock(&self.followed);
        followed.retain(|_, health| health.strong_count() > 0);
        followed.get(node).and_then(Weak::upgrade).unwrap_or_else(|| {
            let health = Arc::new(Health::new(
                "peer",
                self.root(node).unwrap_or_else(|_| node.into()),
            ));
            followed.insert(node.into(), Arc::downgrade(&health));
            health
        })
    }

    pub(super) fn status(&self) -> Vec<SourceStatus> {
        lock(&self.followed)
            .values()
            .filter_map(Weak::upgrade)
            .map(|health| health.status())
            .collect()
    }

    pub(super) async fn news(&self, node: &str, wanted: &NewsRequest) -> Result<News> {
        let request = self.request(Method::POST, node, "news")?.json(wanted);
        Ok(http::json(request.timeout(LONGEST_WAIT + ANSWER_TIMEOUT), MAX_NEWS_BYTES).await?)
    }

    pub(super) async fn document(
        &self,
        node: &str,
        app: ApplicationId,
        digest: &str,
        limit: usize,
    ) -> Result<Bytes> {
        let request = self
            .request(Method::GET, node, &format!("apps/{app}/document"))?
            .query(&[("digest", digest)]);
        let response = http::send_ok(request.timeout(DOCUMENT_TIMEOUT)).await?;
        Ok(http::read_body(response, limit).await?)
    }

    pub(super) async fn report(
        &self,
        node: &str,
        app: ApplicationId,
        report: &Report,
    ) -> Result<ReportReply> {
        let request = self
            .request(Method::POST, node, &format!("apps/{app}/reports"))?
            .json(report);
        Ok(http::json(request.timeout(REPORT_TIMEOUT), MAX_NEWS_BYTES).await?)
    }

    pub(super) async fn announce(&self, node: &str, announcement: &Announcement) -> Result<()> {
        http::send_ok(self.request(Method::POST, node, "masters")?.json(announcement)).await?;
        Ok(())
    }

    fn request(&self, method: Method, node: &str, route: &str) -> Result<RequestBuilder> {
        let token = token::mint(
            &self.keyring.keys(),
            Scope::Peer,
            Some(yarn_sysfs_base::time::now_ms() + token::REQUEST_LIFE_MS),
        );
        Ok(self
            .client
            .request(method, format!("{}{PREFIX}{route}", self.root(node)?))
            .bearer_auth(token))
    }

    fn root(&self, node: &str) -> Result<String> {
        let (host, _) = node
            .rsplit_once(':')
            .with_context(|| format!("{node:?} is not a NodeManager's id"))?;
        Ok(format!("{}://{}", self.scheme, Endpoint::new(host, self.port)?))
    }
}
