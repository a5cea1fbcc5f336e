//! The body of Hadoop's `GET /ws/v1/node/auxiliaryservices`, which we both read and serve.

use std::fmt;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use yarn_sysfs_client::lenient::Lenient;
use yarn_sysfs_client::wire::aux_services::AuxServiceStatus;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(default, rename = "startTime", skip_serializing_if = "Option::is_none")]
    pub start_time: Option<String>,
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.name)?;
        self.version
            .iter()
            .try_for_each(|version| write!(f, " version {version:?}"))
    }
}

/// `None` if `body` is something else. Hadoop writes no list as `{}` or null, and may unwrap a list of one.
pub(crate) fn parse(body: &[u8]) -> Option<Vec<Listed>> {
    let mut reply: Value = serde_json::from_slice(body).ok()?;
    let listed = match reply.get_mut("services")?.take() {
        Value::Null => None,
        Value::Object(mut wrapper) => wrapper.remove("service"),
        _ => return None,
    };
    match listed {
        None | Some(Value::Null) => Some(Vec::new()),
        Some(list @ Value::Array(_)) => Vec::deserialize(Lenient(list)).ok(),
        Some(one) => Listed::deserialize(Lenient(one)).ok().map(|one| vec![one]),
    }
}

/// Hadoop's shape has no state, so it lists only the services that are up. Its times are local.
pub(crate) fn render(services: &[AuxServiceStatus], zone: &TimeZone) -> Value {
    let listed = services.iter().filter_map(|service| {
        let started = Timestamp::from_millisecond(service.started_at?.try_into().ok()?).ok()?;
        Some(Listed {
            name: service.name.clone(),
            version: service.version.clone(),
            start_time: Some(
                started
                    .to_zoned(zone.clone())
                    .strftime("%Y-%m-%d %H:%M:%S")
                    .to_string(),
            ),
        })
    });
    match listed.collect::<Vec<_>>() {
        none if none.is_empty() => json!({"services": {}}),
        listed => json!({"services": {"service": listed}}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form_of_the_list() {
        let names = |body: &str| {
            Some(
                parse(body.as_bytes())?
                    .iter()
                    .map(Listed::to_string)
                    .collect::<Vec<_>>(),
            )
        };
        assert_eq!(names(r#"{"services":{}}"#), Some(vec![]));
        assert_eq!(names(r#"{"services":null}"#), Some(vec![]));
        assert_eq!(
            names(r#"{"services":{"service":{"name":"a"}}}"#),
            Some(vec![r#""a""#.into()])
        );
        assert_eq!(
            names(r#"{"services":{"service":[{"name":"a","version":2}]}}"#),
            Some(vec![r#""a" version "2""#.into()])
        );
        for other in [
            "",
            "{}",
            "<html>",
            r#"{"services":[]}"#,
            r#"{"services":{"service":[7]}}"#,
        ] {
            assert_eq!(names(other), None, "{other}");
        }
    }

    #[test]
    fn lists_what_is_up_in_local_time() {
        let services = json!([
            {"name": "up", "state": "running", "started_at": 1_706_692_500_000_u64},
            {"name": "down", "version": "2", "state": "failed"},
        ]);
        let services: Vec<AuxServiceStatus> = serde_json::from_value(services).unwrap();
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let expected = json!({"services": {"service": [{"name": "up", "startTime": "2024-01-31 11:15:00"}]}});
        assert_eq!(render(&services, &zone), expected);
        assert_eq!(render(&services[1..], &zone), json!({"services": {}}));
    }
}
