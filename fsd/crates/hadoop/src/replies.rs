//! What the NodeManager's and the ResourceManager's REST routes answer, as far as the daemon uses it.
//!
//! Shapes vary between releases, so these types take them all. But an answer that lacks its outer
//! key is nonsense, and must never pass for an empty list.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use yarn_sysfs_client::lenient::Lenient;
use yarn_sysfs_client::{ApplicationId, ContainerId};

/// An application as the NodeManager knows it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct LocalApp {
    pub id: ApplicationId,
    pub user: String,
    pub state: String,
    #[serde(rename = "containerids", default, deserialize_with = "list")]
    pub containers: Vec<ContainerId>,
}

impl LocalApp {
    pub fn has_ended(&self) -> bool {
        has_ended_locally(&self.state)
    }
}

/// A NodeManager goes on listing an application for as long as it keeps its logs.
pub fn has_ended_locally(state: &str) -> bool {
    matches!(state, "APPLICATION_RESOURCES_CLEANINGUP" | "FINISHED")
}

/// An application as the ResourceManager knows it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppReport {
    pub id: ApplicationId,
    pub state: String,
    pub user: Option<String>,
    pub name: Option<String>,
    pub application_type: Option<String>,
    #[serde(rename = "amRPCAddress")]
    pub am_rpc_address: Option<String>,
    pub am_container_logs: Option<String>,
    pub master_node_id: Option<String>,
    pub unmanaged_application: Option<bool>,
    pub started_time: Option<u64>,
}

impl AppReport {
    pub fn has_ended(&self) -> bool {
        matches!(&*self.state, "FINISHED" | "FAILED" | "KILLED")
    }

    /// Whether the ResourceManager left out what only the owner and admins may see, the start time included.
    pub fn is_stripped(&self) -> bool {
        self.started_time == Some(0) && self.am_container_logs.is_none()
    }

    pub fn is_running(&self) -> bool {
        self.state == "RUNNING"
    }

    /// The report names no attempt, but its link to the AM's logs names the AM's container, and so
    /// the attempt. That saves a second request, which could have seen a later attempt.
    pub fn master_container(&self) -> Option<ContainerId> {
        self.am_container_logs
            .as_deref()?
            .split('/')
            .find_map(|part| part.parse().ok())
    }

    /// The host and port that the AM registered. They outlive it, so they count only while it runs.
    pub fn master_address(&self) -> Option<(&str, u16)> {
        let (host, port) = self
            .am_rpc_address
            .as_deref()
            .filter(|_| self.is_running())?
            .rsplit_once(':')?;
        // Java prints a host as "name/1.2.3.4", and many AMs register just that.
        let host = host.split('/').find(|part| !part.is_empty())?;
        Some((
            host.trim_matches(['[', ']']),
            port.parse().ok().filter(|port| *port != 0)?,
        ))
    }

    pub fn service_name(&self) -> Option<&str> {
        self.name
            .as_deref()
            .filter(|_| self.application_type.as_deref() == Some("yarn-service"))
    }
}

#[derive(Deserialize)]
pub struct OneApp<T> {
    pub app: T,
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
pub struct AppList<T> {
    /// Naming a function makes the key required, though its value may be null.
    #[serde(deserialize_with = "Option::deserialize")]
    apps: Option<Apps<T>>,
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct Apps<T> {
    #[serde(default, deserialize_with = "list")]
    app: Vec<T>,
}

impl<T> AppList<T> {
    pub fn into_vec(self) -> Vec<T> {
        self.apps.map(|apps| apps.app).unwrap_or_default()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeManagerInfo {
    pub node_info: NodeInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeInfo {
    pub id: String,
    pub hadoop_version: Option<String>,
    pub nm_startup_time: Option<u64>,
    #[serde(rename = "totalPmemAllocatedContainersMB")]
    pub memory_mb: Option<u64>,
}

/// `/jmx?get=java.lang:type=Runtime::SystemProperties`.
#[derive(Deserialize)]
pub(crate) struct RuntimeBeans {
    beans: Vec<RuntimeBean>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RuntimeBean {
    system_properties: Vec<SystemProperty>,
}

#[derive(Deserialize)]
struct SystemProperty {
    key: String,
    value: String,
}

impl RuntimeBeans {
    pub fn system_property(self, key: &str) -> Option<String> {
        let mut all = self.beans.into_iter().flat_map(|bean| bean.system_properties);
        all.find(|property| property.key == key)
            .map(|property| property.value)
    }
}

/// A node in the ResourceManager's list. One that has gone has few of the fields.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedNode {
    pub id: String,
    pub state: String,
    pub node_host_name: Option<String>,
    pub rack: Option<String>,
    pub version: Option<String>,
    pub health_report: Option<String>,
    pub last_health_update: Option<u64>,
    #[serde(default)]
    pub num_containers: u32,
}

#[derive(Deserialize)]
pub struct Metrics {
    #[serde(rename = "clusterMetrics")]
    _metrics: serde::de::IgnoredAny,
}

/// `/ws/v1/cluster/apps/{app}/appattempts/{attempt}/containers`.
#[derive(Deserialize)]
pub struct ContainerList {
    #[serde(default, deserialize_with = "list")]
    pub container: Vec<PlacedContainer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlacedContainer {
    pub assigned_node_id: String,
    #[serde(default)]
    pub container_id: String,
    #[serde(default)]
    pub container_state: String,
}

/// Jersey writes a list of one as that one, and a list of none as null.
pub(crate) fn list<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let items = match Value::deserialize(deserializer)? {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        one => vec![one],
    };
    items
        .into_iter()
        .map(|item| T::deserialize(Lenient(item)).map_err(D::Error::custom))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;
    use yarn_sysfs_net::http::parse_json;

    use super::*;

    fn parse_local_apps(body: &[u8]) -> Result<Vec<LocalApp>, String> {
        parse_json(body).map(AppList::into_vec)
    }

    const APP: &str =
        r#"{"id":"application_1_0002","user":7,"state":"NEW","containerids":"container_1_0002_03_000004"}"#;

    #[test]
    fn takes_every_spelling_of_a_list_but_no_other_answer() {
        for (body, count) in [
            (r#"{"apps":{}}"#.to_owned(), Some(0)),
            (r#"{"apps":null}"#.into(), Some(0)),
            (format!(r#"{{"apps":{{"app":{APP}}}}}"#), Some(1)),
            (format!(r#"{{"apps":{{"app":[{APP},{APP}]}}}}"#), Some(2)),
            ("{}".into(), None),
            ("[]".into(), None),
            (r#"{"apps":"none"}"#.into(), None),
            (
                r#"{"apps":{"app":[{"id":"../x","user":"a","state":"NEW"}]}}"#.into(),
                None,
            ),
            ("This is standby RM.".into(), None),
        ] {
            assert_eq!(
                parse_local_apps(body.as_bytes()).ok().map(|apps| apps.len()),
                count,
                "{body}"
            );
        }
    }

    fn report(state: &str, address: &str) -> AppReport {
        let logs = "http://n:8042/node/containerlogs/container_e03_1_0002_07_000001/amy";
        let app = json!({"id": "application_1_0002", "state": state, "amRPCAddress": address, "amContainerLogs": logs});
        parse_json(app.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn reads_the_address_as_masters_register_it() {
        for (state, address, expected) in [
            ("RUNNING", "node2:40123", Some(("node2", 40123))),
            ("RUNNING", "node2/10.0.0.2:1", Some(("node2", 1))),
            ("RUNNING", "/10.0.0.2:1", Some(("10.0.0.2", 1))),
            ("RUNNING", "fe80::1:7", Some(("fe80::1", 7))),
            ("RUNNING", "[::1]:7", Some(("::1", 7))),
            ("RUNNING", "node2:0", None),
            ("RUNNING", ":7", None),
            ("FINISHED", "node2:40123", None),
        ] {
            assert_eq!(report(state, address).master_address(), expected, "{address}");
        }
        assert_eq!(
            report("RUNNING", "").master_container(),
            "container_e03_1_0002_07_000001".parse().ok()
        );
    }

    proptest! {
        #[test]
        fn damaged_answers_never_panic(at: prop::sample::Index, other: u8, address: String) {
            let mut body = format!(r#"{{"apps":{{"app":[{APP}]}}}}"#).into_bytes();
            *at.get_mut(&mut body) = other;
            prop_assert!(parse_local_apps(&body).unwrap_or_default().len() <= 1);
            prop_assert!(report("RUNNING", &address).master_address().is_none_or(|(_, port)| port > 0));
        }
    }
}
