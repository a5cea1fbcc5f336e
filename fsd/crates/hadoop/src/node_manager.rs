//! A client of the local NodeManager's REST API.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::Url;
use serde::de::DeserializeOwned;
use serde_json::Value;
use yarn_sysfs_base::lock;
use yarn_sysfs_client::ApplicationId;
use yarn_sysfs_net::http;
use yarn_sysfs_net::{HttpError, found};

use crate::admin_acl::Standing;
use crate::client::HadoopClient;
use crate::health::Health;
use crate::replies::{AppList, LocalApp, NodeInfo, NodeManagerInfo, OneApp, RuntimeBeans};
use crate::request::Request;
use crate::scheduler_replies::OneProperty;
use crate::server_group::ServerGroup;

/// The NodeManager starts and stops services before it answers.
const PUT_SERVICES_TIMEOUT: Duration = Duration::from_secs(20);
/// How often the daemon's rights are worked out again. Its groups can change.
const RIGHTS_INTERVAL: Duration = Duration::from_secs(60);

pub struct NodeManager {
    pub health: Health,
    server: ServerGroup,
    client: HadoopClient,
    rights_checked: Mutex<Option<Instant>>,
}

impl NodeManager {
    pub fn new(client: HadoopClient, url: Url) -> Self {
        Self {
            health: Health::new("node_manager", &url),
            server: ServerGroup::new(client.clone(), vec![url]),
            client,
            rights_checked: Mutex::default(),
        }
    }

    pub fn url(&self) -> &Url {
        self.server.active_url()
    }

    pub async fn info(&self) -> Result<NodeInfo, HttpError> {
        Ok(self
            .json::<NodeManagerInfo>(node_route(&["info"]))
            .await?
            .node_info)
    }

    /// Those that the daemon may see. Before taking them for all, ask [`Self::why_apps_are_hidden`].
    pub async fn apps(&self) -> Result<Vec<LocalApp>, HttpError> {
        let apps = self.json::<AppList<_>>(node_route(&["apps"])).await?.into_vec();
        let is_due = lock(&self.rights_checked).is_none_or(|at| at.elapsed() > RIGHTS_INTERVAL);
        if is_due && self.client.admin_acl().filters_lists() {
            self.health.set_limitation(self.find_why_apps_are_hidden().await);
            *lock(&self.rights_checked) = Some(Instant::now());
        }
        Ok(apps)
    }

    /// `Some` if the last list from [`Self::apps`] may have lacked other users' applications.
    pub fn why_apps_are_hidden(&self) -> Option<String> {
        self.health.limitation()
    }

    async fn find_why_apps_are_hidden(&self) -> Option<String> {
        let user = self.client.user_at(self.url());
        let doubt = match self.standing().await {
            Standing::Admin => return None,
            Standing::NotAdmin => "is not in yarn.admin.acl".into(),
            Standing::Unknown(why) => format!("is not named in yarn.admin.acl, and {why}"),
        };
        Some(format!(
            "the NodeManager lists other users' applications only for an admin \
             (yarn.webapp.filter-entity-list-by-user); the daemon's user {user} {doubt}"
        ))
    }

    /// Whether the NodeManager takes the daemon for an admin. It must have answered a request already.
    ///
    /// No harmless route tells, so this applies the NodeManager's rule: the ACL, and its own user.
    pub async fn standing(&self) -> Standing {
        let user = self.client.user_at(self.url());
        match self.client.admin_acl().standing_of(&user).await {
            Standing::Admin => Standing::Admin,
            _ if self.account().await.is_ok_and(|account| account == Some(user)) => Standing::Admin,
            other => other,
        }
    }

    /// The account that the NodeManager's JVM runs as.
    async fn account(&self) -> Result<Option<String>, HttpError> {
        let request = Request::get(&["jmx"]).query("get", "java.lang:type=Runtime::SystemProperties");
        Ok(self
            .json::<RuntimeBeans>(request)
            .await?
            .system_property("user.name"))
    }

    /// `None` only if the NodeManager itself says that it has no such application.
    pub async fn app(&self, id: ApplicationId) -> Result<Option<LocalApp>, HttpError> {
        let reply = found(
            self.json::<OneApp<_>>(node_route(&["apps", &id.to_string()]))
                .await,
        )?;
        Ok(reply.map(|reply| reply.app))
    }

    /// A value of the configuration that the NodeManager runs with. It refuses a key that is not set.
    pub async fn setting(&self, key: &str) -> Result<String, HttpError> {
        let reply: OneProperty = self.json(Request::setting(key)).await?;
        Ok(reply.property.value)
    }

    /// The NodeManager's list of its auxiliary services, as it sent it.
    pub async fn aux_services(&self) -> Result<Bytes, HttpError> {
        self.call(node_route(&["auxiliaryservices"]), Ok).await
    }

    /// Replaces all of the NodeManager's auxiliary services. Only an admin may.
    pub async fn put_aux_services(&self, manifest: Value) -> Result<(), HttpError> {
        let request = node_route(&["auxiliaryservices"])
            .put(manifest)
            .timeout(PUT_SERVICES_TIMEOUT);
        self.call(request, |_| Ok(())).await
    }

    async fn json<T: DeserializeOwned>(&self, request: Request) -> Result<T, HttpError> {
        self.call(request, |body| http::parse_json(&body)).await
    }

    async fn call<T>(
        &self,
        request: Request,
        parse: impl Fn(Bytes) -> Result<T, String>,
    ) -> Result<T, HttpError> {
        self.server
            .call(&request, || self.health.count_request(), parse)
            .await
    }
}

fn node_route(path: &[&str]) -> Request {
    Request::get(&[&["ws", "v1", "node"], path].concat())
}
