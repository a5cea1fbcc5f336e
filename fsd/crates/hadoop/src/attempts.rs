//! Where an application's earlier masters ran.

use serde::Deserialize;
use yarn_sysfs_client::AttemptId;
use yarn_sysfs_net::{HttpError, found};

use crate::replies::list;
use crate::resource_manager::{ResourceManager, cluster_route};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    app_attempts: Option<Attempts>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attempts {
    #[serde(default, deserialize_with = "list")]
    app_attempt: Vec<Attempt>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attempt {
    id: u32,
    /// Empty if its master never got a container.
    #[serde(default)]
    node_id: String,
}

impl ResourceManager {
    /// The node of the last master before that of `attempt`, if the ResourceManager remembers one.
    pub async fn master_before(
        &self,
        attempt: AttemptId,
        user: Option<&str>,
    ) -> Result<Option<String>, HttpError> {
        let request = cluster_route(&["apps", &attempt.application.to_string(), "appattempts"]);
        let reply = self.recorded(found(self.json::<Reply>(request.owned_by(user)).await))?;
        let attempts = reply
            .and_then(|reply| reply.app_attempts)
            .into_iter()
            .flat_map(|it| it.app_attempt);
        let earlier = attempts.filter(|it| it.id < attempt.attempt && !it.node_id.is_empty());
        Ok(earlier.max_by_key(|it| it.id).map(|it| it.node_id))
    }
}
