//! A whole manifest, as it is applied and stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::rollout::Rollout;
use super::spec::{ServiceName, Spec};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Manifest {
    pub services: Vec<Spec>,
    pub refused: Vec<Refusal>,
    /// The unknown fields. They are ignored, as in Hadoop, but reported, since each may be a typo.
    pub ignored: Vec<String>,
    /// Kept apart from `services`, so that changing only these does not count as an edit of a service.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rollouts: BTreeMap<ServiceName, Rollout>,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// An entry that cannot run, with as much as could be read of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Refusal {
    pub name: Option<String>,
    pub version: Option<String>,
    pub class: Option<String>,
    /// Names the place and the cause.
    pub error: String,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum ManifestError {
    #[error("it is empty; to stop every service, write {{\"services\": []}}")]
    Empty,
    #[error("{0}")]
    Encoding(String),
    #[error("it is not valid JSON: {0}")]
    Syntax(String),
    #[error("it has no \"services\" list; to stop every service, write {{\"services\": []}}")]
    NoList,
    #[error("it is a NodeManager's status reply (listing {0}), not a manifest: \"services\" must be a list")]
    StatusReply(String),
    #[error("it lists {count} services, and aux_services.max_services is {limit}")]
    TooMany { count: usize, limit: usize },
}

impl Manifest {
    /// Equal for manifests that ask for the same, however they are laid out.
    pub fn id(&self) -> String {
        let refused: Vec<_> = self
            .refused
            .iter()
            .map(|refusal| (&refusal.name, &refusal.version))
            .collect();
        fingerprint(&(&self.services, &self.rollouts, refused))
    }

    /// Every entry's fault on one line, or `None` if there is none.
    pub fn faults(&self) -> Option<String> {
        let errors: Vec<_> = self
            .refused
            .iter()
            .map(|refusal| refusal.error.as_str())
            .collect();
        (!errors.is_empty()).then(|| errors.join("; "))
    }

    /// Refuses each name that two entries share, since neither can be taken for the right one.
    /// An entry comes with its place in the file.
    pub(super) fn from_entries(entries: Vec<(String, Result<Spec, Refusal>)>) -> Self {
        let names: Vec<(String, Option<String>)> = entries
            .iter()
            .map(|(place, entry)| match entry {
                Ok(spec) => (place.clone(), Some(spec.name.to_string())),
                Err(refusal) => (place.clone(), refusal.name.clone()),
            })
            .collect();
        let mut manifest = Self::default();
        for ((place, entry), (_, name)) in entries.into_iter().zip(&names) {
            let same_name = names.iter().filter(|(_, other)| name.is_some() && other == name);
            let places: Vec<&str> = same_name.map(|(place, _)| place.as_str()).collect();
            match entry {
                _ if places.len() > 1 && places[0] != place => {}
                _ if places.len() > 1 => {
                    let shown = name.as_deref().unwrap_or_default();
                    let error = format!("{} have the same name, {shown:?}", places.join(" and "));
                    manifest.refused.push(Refusal {
                        name: name.clone(),
                        error,
                        ..Refusal::default()
                    });
                }
                Ok(spec) => manifest.services.push(spec),
                Err(refusal) => {
                    manifest.refused.push(Refusal {
                        error: format!("{place}: {}", refusal.error),
                        ..refusal
                    });
                }
            }
        }
        manifest
    }
}

/// A short fingerprint of a value's JSON, fit for a file name.
pub(crate) fn fingerprint(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("it is plain data");
    let digest = ring::digest::digest(&ring::digest::SHA256, &json);
    digest.as_ref()[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
