//! Collects what the controllers, the manifest and the relays report, for those who show or follow it.

use std::collections::BTreeMap;

use tokio::sync::watch;
use yarn_sysfs_client::wire::aux_services::{AuxServiceStatus, AuxServicesStatus};

use crate::manifest::ServiceName;

/// The metadata, in base64, of each service that needs a relay.
pub(crate) type Relays = BTreeMap<ServiceName, String>;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Snapshot {
    pub status: AuxServicesStatus,
    pub relays: Relays,
}

impl Snapshot {
    /// Whether a relay or a service's state differs from `earlier`.
    pub fn concerns_relays(&self, earlier: &Self) -> bool {
        let states = |snapshot: &Self| -> Vec<_> {
            let services = snapshot.status.services.iter();
            services
                .map(|service| (service.name.clone(), service.state))
                .collect()
        };
        self.relays != earlier.relays || states(self) != states(earlier)
    }
}

#[derive(Default)]
pub(crate) struct StatusHub(watch::Sender<Snapshot>);

impl StatusHub {
    pub fn status(&self) -> AuxServicesStatus {
        self.0.borrow().status.clone()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.0.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Snapshot> {
        self.0.subscribe()
    }

    /// Subscribers wake only if `change` makes a difference.
    pub fn update(&self, change: impl FnOnce(&mut AuxServicesStatus)) {
        self.0.send_if_modified(|snapshot| {
            let before = snapshot.status.clone();
            change(&mut snapshot.status);
            snapshot.status != before
        });
    }

    pub fn set_service(&self, name: &ServiceName, status: AuxServiceStatus, metadata: Option<String>) {
        self.0.send_if_modified(|snapshot| {
            let services = &mut snapshot.status.services;
            let relays = &mut snapshot.relays;
            match services.binary_search_by(|service| service.name.cmp(&status.name)) {
                Ok(index) if services[index] == status && relays.get(name) == metadata.as_ref() => {
                    return false;
                }
                Ok(index) => services[index] = status,
                Err(index) => services.insert(index, status),
            }
            match metadata {
                Some(metadata) => relays.insert(name.clone(), metadata),
                None => relays.remove(name),
            };
            true
        });
    }

    pub fn remove_service(&self, name: &ServiceName) {
        self.0.send_modify(|Snapshot { status, relays }| {
            status.services.retain(|service| service.name != name.as_str());
            relays.remove(name);
        });
    }
}
