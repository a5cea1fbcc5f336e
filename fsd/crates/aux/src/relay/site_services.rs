//! The services of `yarn.nodemanager.aux-services` that the NodeManager goes on running itself.
//!
//! Such a service holds the secrets of running jobs, so it is given up only when the node has none.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use yarn_sysfs_store::{Durability, Extra, Store, StoreError};

use crate::manifest::{ServiceName, Spec};

const KIND: &str = "aux-site-services";
const KEY: &str = "current";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SiteServices {
    services: BTreeMap<ServiceName, Spec>,
    #[serde(flatten)]
    extra: Extra,
}

/// What is known of the daemon and the NodeManager.
#[derive(Clone, Default)]
pub(super) struct Situation {
    /// The Java services that the key names.
    pub configured: Vec<Spec>,
    /// The names that the daemon has a service under, in whatever state.
    pub hosted: BTreeSet<String>,
    /// What the daemon's manifest asks it to run.
    pub wanted_here: BTreeSet<ServiceName>,
    pub node_manager: NodeManagerState,
    pub is_draining: bool,
}

#[derive(Clone, Default)]
pub(super) enum NodeManagerState {
    #[default]
    Unknown,
    ManifestOff,
    /// `is_idle` only if it has said that it has no applications.
    ManifestOn {
        running: BTreeSet<String>,
        is_idle: bool,
    },
}

impl SiteServices {
    pub fn load(store: &Store) -> Result<Self, StoreError> {
        Ok(store.get(KIND, KEY)?.unwrap_or_default())
    }

    pub(super) async fn save(&self, store: &Store) {
        if let Err(error) = store.put(KIND, KEY, self, Durability::Eventual).stored().await {
            tracing::warn!(%error, "the list of the NodeManager's own services is not stored yet");
        }
    }

    pub fn names(&self) -> BTreeSet<ServiceName> {
        self.services.keys().cloned().collect()
    }

    pub(super) fn specs(&self) -> impl Iterator<Item = &Spec> {
        self.services.values()
    }

    /// Whether one of them waits to be removed, or to move to the daemon.
    pub(super) fn has_leavers(&self, situation: &Situation) -> bool {
        self.services
            .keys()
            .any(|name| !situation.is_configured(name) || situation.wanted_here.contains(name))
    }

    pub(super) fn next(&self, situation: &Situation) -> Self {
        let mut next = self.clone();
        for spec in &situation.configured {
            if self.services.contains_key(&spec.name) || !situation.hosted.contains(spec.name.as_str()) {
                next.services.insert(spec.name.clone(), spec.clone());
            }
        }
        next.services.retain(|name, _| !situation.lets_go_of(name));
        next
    }
}

impl Situation {
    fn is_configured(&self, name: &ServiceName) -> bool {
        self.configured.iter().any(|spec| spec.name == *name)
    }

    fn lets_go_of(&self, name: &ServiceName) -> bool {
        let is_moving = self.wanted_here.contains(name);
        match &self.node_manager {
            _ if self.is_configured(name) && !is_moving => false,
            NodeManagerState::Unknown => false,
            NodeManagerState::ManifestOff => !self.is_configured(name),
            NodeManagerState::ManifestOn { running, .. } if !running.contains(name.as_str()) => true,
            // A move leaves the name unserved while the JVM starts, so no container may arrive meanwhile.
            NodeManagerState::ManifestOn { is_idle, .. } => *is_idle && (self.is_draining || !is_moving),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::NodeManagerState::{ManifestOff, ManifestOn, Unknown};
    use super::*;

    #[test]
    fn a_service_is_given_up_only_when_no_job_can_need_it() {
        let name = ServiceName::try_from("shuffle".to_owned()).unwrap();
        let configured = Situation {
            configured: vec![Spec::new(name.clone())],
            ..Situation::default()
        };
        let kept = SiteServices::default().next(&configured);
        assert_eq!(kept.names(), [name.clone()].into());
        let moving = Situation {
            hosted: [name.to_string()].into(),
            wanted_here: kept.names(),
            ..configured.clone()
        };
        assert_eq!(SiteServices::default().next(&moving).names(), [].into());

        let on = |is_idle| ManifestOn {
            running: [name.to_string()].into(),
            is_idle,
        };
        let removed = Situation::default();
        let rows = [
            ("still configured", &configured, on(true), true, true),
            ("removed, with jobs", &removed, on(false), true, true),
            ("removed, no answer", &removed, Unknown, true, true),
            ("removed, idle", &removed, on(true), false, false),
            ("removed, manifest off", &removed, ManifestOff, false, false),
            ("moving, with jobs", &moving, on(false), true, true),
            ("moving, no answer", &moving, Unknown, true, true),
            ("moving, manifest off", &moving, ManifestOff, true, true),
            ("moving, idle", &moving, on(true), false, true),
            ("moving, drained", &moving, on(true), true, false),
            (
                "moving, not run",
                &moving,
                ManifestOn {
                    running: [].into(),
                    is_idle: false,
                },
                false,
                false,
            ),
        ];
        for (case, base, node_manager, is_draining, stays) in rows {
            let situation = Situation {
                node_manager,
                is_draining,
                ..base.clone()
            };
            assert_eq!(kept.next(&situation).names().contains(&name), stays, "{case}");
        }
    }
}
