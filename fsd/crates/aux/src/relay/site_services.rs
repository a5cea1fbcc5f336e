//! The services of `yarn.nodemanager.aux-services` that the NodeManager goes on running itself.
//!
//! Such a service holds the secrets of running jobs, so it is given up only when the node has none.
//! Jobs fail while the NodeManager has nothing under its name, so that takes a drain, unless the
//! service's metadata is known beforehand: a relay then takes its place before the daemon's starts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use yarn_sysfs_store::{Durability, Extra, Store, StoreError};

use crate::manifest::{ServiceName, Spec};
use crate::status_hub::Relays;

const KIND: &str = "aux-site-services";
const KEY: &str = "current";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SiteServices {
    services: BTreeMap<ServiceName, Spec>,
    /// Those that have a relay, and have not started in the daemon yet.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) moving: Relays,
    /// Those that did not start in the daemon. Only a drain moves them again.
    #[serde(skip)]
    given_back: BTreeSet<ServiceName>,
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
    /// Those of them that have started.
    pub started: BTreeSet<ServiceName>,
    /// Those of them that have had their time to move, and keep failing.
    pub failing: BTreeSet<String>,
    /// The metadata that is known beforehand.
    pub foreseen: Relays,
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
        let is_off = matches!(situation.node_manager, NodeManagerState::ManifestOff);
        let is_idle = matches!(
            situation.node_manager,
            NodeManagerState::ManifestOn { is_idle: true, .. }
        );
        for spec in &situation.configured {
            let name = &spec.name;
            let is_own = self.services.contains_key(name);
            if !is_own && self.moving.contains_key(name) && situation.failing.contains(name.as_str()) {
                next.given_back.insert(name.clone());
            }
            if is_own
                || !situation.hosted.contains(name.as_str())
                || next.given_back.contains(name)
                || (is_off && situation.awaits(name))
            {
                next.services.insert(name.clone(), spec.clone());
            }
            if let Some(metadata) = situation.foreseen.get(name).filter(|_| is_own && is_idle) {
                next.moving.insert(name.clone(), metadata.clone());
            }
        }
        next.given_back.retain(|name| situation.awaits(name));
        next.moving
            .retain(|name, _| situation.awaits(name) && !is_off && !next.given_back.contains(name));
        let leaving: Vec<_> = next
            .services
            .keys()
            .filter(|name| next.lets_go_of(name, situation))
            .cloned()
            .collect();
        next.services.retain(|name, _| !leaving.contains(name));
        next.given_back.retain(|name| !leaving.contains(name));
        next
    }

    fn lets_go_of(&self, name: &ServiceName, situation: &Situation) -> bool {
        let is_wanted_here = situation.wanted_here.contains(name);
        match &situation.node_manager {
            _ if situation.is_configured(name) && !is_wanted_here => false,
            NodeManagerState::Unknown => false,
            NodeManagerState::ManifestOff => !situation.is_configured(name),
            NodeManagerState::ManifestOn { running, .. } if !running.contains(name.as_str()) => {
                !self.given_back.contains(name)
            }
            // Its port is free only once the relay has taken its place.
            NodeManagerState::ManifestOn { .. } if self.moving.contains_key(name) => false,
            // This move leaves the name unserved while the JVM starts, so no container may arrive meanwhile.
            NodeManagerState::ManifestOn { is_idle, .. } => {
                *is_idle && (situation.is_draining || !is_wanted_here)
            }
        }
    }
}

impl Situation {
    fn is_configured(&self, name: &ServiceName) -> bool {
        self.configured.iter().any(|spec| spec.name == *name)
    }

    /// Whether the daemon is to run it, and has not started it yet.
    fn awaits(&self, name: &ServiceName) -> bool {
        self.wanted_here.contains(name) && !self.started.contains(name)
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

    #[test]
    fn a_relay_frees_the_port_before_the_daemon_starts_and_a_failure_gives_it_back() {
        let name = ServiceName::try_from("shuffle".to_owned()).unwrap();
        let wanted = Situation {
            configured: vec![Spec::new(name.clone())],
            hosted: [name.to_string()].into(),
            wanted_here: [name.clone()].into(),
            foreseen: [(name.clone(), "AAA0+g==".into())].into(),
            ..Situation::default()
        };
        let on = |runs_own: bool, is_idle| Situation {
            node_manager: ManifestOn {
                running: BTreeSet::from_iter(runs_own.then(|| name.to_string())),
                is_idle,
            },
            ..wanted.clone()
        };
        let off = Situation {
            node_manager: ManifestOff,
            ..wanted.clone()
        };
        let failing = Situation {
            failing: [name.to_string()].into(),
            ..on(false, true)
        };
        let draining = Situation {
            is_draining: true,
            ..on(true, true)
        };
        let mut services = SiteServices::default();
        for (case, situation, is_reserved, has_relay) in [
            ("the NodeManager has the port", off, true, false),
            ("it has jobs", on(true, false), true, false),
            ("it is idle", on(true, true), true, true),
            ("it has not loaded the relay", on(true, true), true, true),
            ("it has", on(false, true), false, true),
            ("the daemon's fails", failing, true, false),
            ("its own has not started", on(false, true), true, false),
            ("it is idle again", on(true, true), true, false),
            ("it is drained", draining, false, false),
        ] {
            services = services.next(&situation);
            let found = (
                services.names().contains(&name),
                services.moving.contains_key(&name),
            );
            assert_eq!(found, (is_reserved, has_relay), "{case}");
        }
    }
}
