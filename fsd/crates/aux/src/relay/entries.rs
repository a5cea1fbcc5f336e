//! The entries of the NodeManager's manifest. It replaces a service only when the version differs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use crate::hadoop_status::Listed;
use crate::manifest::{CLASS_NAME, ServiceName, Spec, fingerprint};

const RELAY_CLASS: &str = "io.github.yarnsysfs.auxservices.Relay";
const CLASSPATH_CLASS: &str = "io.github.yarnsysfs.auxservices.ClasspathService";
const RELAY_VERSION_PREFIX: &str = "yarn-sysfs-relay-";
/// It never changes, so edited keys apply at the NodeManager's next start, as they always did.
const SITE_VERSION: &str = "yarn-sysfs-site";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct Entry {
    pub name: String,
    version: String,
    configuration: Value,
}

impl Entry {
    /// Its version stands for the metadata alone, so an upgrade of the service leaves it in place.
    pub fn relay(name: &ServiceName, metadata: &str, metrics_file: &Path) -> Self {
        let properties = json!({
            CLASS_NAME: RELAY_CLASS,
            "yarn-sysfs.relay.name": name,
            "yarn-sysfs.relay.metadata": metadata,
            "yarn-sysfs.relay.metrics": metrics_file.to_string_lossy(),
        });
        Self {
            name: name.to_string(),
            version: format!("{RELAY_VERSION_PREFIX}{}", fingerprint(&metadata)),
            configuration: json!({"properties": properties}),
        }
    }

    /// A service of `yarn.nodemanager.aux-services`, for the NodeManager to run itself.
    pub fn site_service(spec: &Spec) -> Self {
        let mut properties = spec.properties.clone();
        if !spec.classpath.is_empty() {
            properties = BTreeMap::from([
                (CLASS_NAME.into(), CLASSPATH_CLASS.into()),
                ("yarn-sysfs.site-service.name".into(), spec.name.to_string()),
            ]);
        }
        let files: Vec<Value> = spec
            .files
            .iter()
            .map(|file| json!({"src_file": file.source, "type": file.kind}))
            .collect();
        Self {
            name: spec.name.to_string(),
            version: SITE_VERSION.into(),
            configuration: json!({"properties": properties, "files": files}),
        }
    }

    pub fn is_site_service(&self) -> bool {
        self.version == SITE_VERSION
    }
}

pub(super) fn is_relay(service: &Listed) -> bool {
    service
        .version
        .as_ref()
        .is_some_and(|version| version.starts_with(RELAY_VERSION_PREFIX))
}

/// Whether something other than this daemon gave it to the NodeManager.
pub(super) fn is_foreign(service: &Listed) -> bool {
    !is_relay(service) && service.version.as_deref() != Some(SITE_VERSION)
}

pub(super) fn is_in_step(wanted: &[Entry], listed: &[Listed]) -> bool {
    let ours = listed.iter().filter(|service| !is_foreign(service));
    let present: BTreeSet<_> = ours
        .map(|service| (&service.name, service.version.as_ref()))
        .collect();
    present
        == wanted
            .iter()
            .map(|entry| (&entry.name, Some(&entry.version)))
            .collect()
}

/// A `PUT` replaces the whole set. Foreign services are listed by name and version, which means "no change".
pub(super) fn put_body(wanted: &[Entry], listed: &[Listed]) -> Value {
    let stays =
        |service: &&Listed| is_foreign(service) && wanted.iter().all(|entry| entry.name != service.name);
    let foreign = listed
        .iter()
        .filter(stays)
        .map(|service| json!({"name": service.name, "version": service.version}));
    json!({"services": foreign.chain(wanted.iter().map(|entry| json!(entry))).collect::<Vec<_>>()})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_put_is_made_only_for_a_change_and_keeps_the_node_managers_own_services() {
        let listed = |name: &str, version: &str| Listed {
            name: name.into(),
            version: Some(version.into()),
            start_time: None,
        };
        let relay = |metadata| {
            Entry::relay(
                &"shuffle".to_owned().try_into().unwrap(),
                metadata,
                Path::new("/m"),
            )
        };
        let wanted = [relay("AAA=")];
        let own = listed("own", "7");
        let present = listed("shuffle", &wanted[0].version);
        assert!(is_in_step(&wanted, &[own.clone(), present.clone()]));
        let stale = [
            listed("shuffle", &relay("BBB=").version),
            listed("gone", SITE_VERSION),
            listed("shuffle", "1"),
        ];
        for stale in stale {
            let listed = [own.clone(), stale];
            assert!(!is_in_step(&wanted, &listed));
            assert_eq!(
                put_body(&wanted, &listed)["services"],
                json!([{"name": "own", "version": "7"}, wanted[0]])
            );
        }
        assert_eq!(put_body(&[], &[present]), json!({"services": []}));
    }
}
