//! A client of whichever ResourceManager is active.
//!
//! Every request to a ResourceManager passes through here, and is spaced from the one before it.
//! That is the ceiling of the request budget, however many applications the node has.

use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Url;
use serde::de::DeserializeOwned;
use serde_json::Value;
use yarn_sysfs_base::lock;
use yarn_sysfs_client::{ApplicationId, AttemptId, ContainerId};
use yarn_sysfs_net::http;
use yarn_sysfs_net::{HttpError, found};

use crate::client::HadoopClient;
use crate::health::Health;
use crate::replies::{AppList, AppReport, ContainerList, Metrics, OneApp};
use crate::request::Request;
use crate::server_group::ServerGroup;

const REQUEST_SPACING: Duration = Duration::from_millis(100);
/// The parts of an application's report that cost the scheduler most, and that nothing here reads.
const UNWANTED: &str = "resourceRequests,timeouts,resourceInfo";

pub struct ResourceManager {
    pub health: Health,
    pub services_health: Health,
    servers: ServerGroup,
    client: HadoopClient,
    hidden_owner: Mutex<Option<String>>,
}

impl ResourceManager {
    /// `urls` is never empty.
    pub fn new(client: HadoopClient, urls: Vec<Url>) -> Self {
        Self {
            health: Health::new("resource_manager", &urls[0]),
            services_health: Health::new("services_api", &urls[0]),
            servers: ServerGroup::new(client.clone(), urls).spaced_by(REQUEST_SPACING),
            client,
            hidden_owner: Mutex::default(),
        }
    }

    pub fn url(&self) -> &Url {
        self.servers.active_url()
    }

    /// `None` only if the active ResourceManager says that it has no such application.
    pub async fn app(&self, id: ApplicationId, user: Option<&str>) -> Result<Option<AppReport>, HttpError> {
        let request = cluster_route(&["apps", &id.to_string()])
            .query("deSelects", UNWANTED)
            .owned_by(user);
        let reply = self.json::<OneApp<AppReport>>(request).await;
        let report = self.recorded(found(reply))?.map(|reply| reply.app);
        if let Some(report) = &report {
            self.note_rights(report);
        }
        Ok(report)
    }

    /// Under Kerberos the daemon cannot ask as the owner. With too few rights it gets a report with no
    /// master in it, and no error. That stays in `status` until a report of the same user is whole.
    fn note_rights(&self, report: &AppReport) {
        let Some(user) = self.client.kerberos_user_at(self.url()) else {
            return;
        };
        let mut hidden_owner = lock(&self.hidden_owner);
        if report.is_stripped() {
            hidden_owner.clone_from(&report.user);
            let id = report.id;
            let why = format!("it hides the master of {id} from {user}; add that user to yarn.admin.acl");
            self.health.set_limitation(Some(why));
        } else if *hidden_owner == report.user {
            self.health.set_limitation(None);
        }
    }

    /// A cheap request in the name of `user`. Under Kerberos only a proxy user may make it.
    pub async fn check_proxy_for(&self, user: &str) -> Result<(), HttpError> {
        self.json::<Metrics>(cluster_route(&["metrics"]).on_behalf_of(user))
            .await?;
        Ok(())
    }

    /// A cheap request that only an active ResourceManager answers.
    pub async fn check_active(&self) -> Result<(), HttpError> {
        self.json::<Metrics>(cluster_route(&["metrics"])).await?;
        Ok(())
    }

    /// Keeps `status` true on an idle node.
    pub async fn ping(&self) {
        self.health.record(&self.check_active().await);
    }

    pub async fn live_apps(&self) -> Result<Vec<AppReport>, HttpError> {
        let request = cluster_route(&["apps"])
            .query("states", "ACCEPTED,RUNNING")
            .query("deSelects", UNWANTED);
        Ok(self.recorded(self.json::<AppList<_>>(request).await)?.into_vec())
    }

    /// The attempt's live containers, each with its node.
    pub async fn containers_of(
        &self,
        attempt: AttemptId,
        user: Option<&str>,
    ) -> Result<Vec<(Option<ContainerId>, String)>, HttpError> {
        let app = attempt.application.to_string();
        let request = cluster_route(&["apps", &app, "appattempts", &attempt.to_string(), "containers"]);
        let reply = self.json::<Option<ContainerList>>(request.owned_by(user)).await;
        let containers = self
            .recorded(found(reply))?
            .flatten()
            .into_iter()
            .flat_map(|list| list.container);
        // With the timeline service on, the list has those that have ended too.
        let live = containers.filter(|container| container.container_state != "COMPLETE");
        Ok(live
            .map(|container| (container.container_id.parse().ok(), container.assigned_node_id))
            .collect())
    }

    /// A YARN service's document, as bytes and parsed. Service names are per user.
    pub async fn service(&self, name: &str, user: &str) -> Result<(Bytes, Value), HttpError> {
        let request = Request::get(&["app", "v1", "services", name]).on_behalf_of(user);
        let parse = |body: Bytes| http::parse_json(&body).map(|value| (body, value));
        self.call(request, &self.services_health, parse).await
    }

    pub(crate) fn recorded<T>(&self, reply: Result<T, HttpError>) -> Result<T, HttpError> {
        self.health.record(&reply);
        reply
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, request: Request) -> Result<T, HttpError> {
        self.call(request, &self.health, |body| http::parse_json(&body))
            .await
    }

    pub(crate) async fn call<T>(
        &self,
        request: Request,
        health: &Health,
        parse: impl Fn(Bytes) -> Result<T, String>,
    ) -> Result<T, HttpError> {
        let reply = self
            .servers
            .call(&request, || health.count_request(), parse)
            .await;
        self.health.moved_to(self.url());
        self.services_health.moved_to(self.url());
        reply
    }
}

pub(crate) fn cluster_route(path: &[&str]) -> Request {
    Request::get(&[&["ws", "v1", "cluster"], path].concat())
}
