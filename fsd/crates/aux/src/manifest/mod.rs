//! What should run: read from Hadoop's JSON manifest, or from its older `yarn-site.xml` keys.
//!
//! A fault in one entry refuses that entry alone. A fault in the whole is a [`ManifestError`].

mod entry;
mod json;
mod legacy;
mod model;
mod rollout;
mod spec;
#[cfg(test)]
mod tests;

pub(crate) use json::parse;
pub(crate) use legacy::{SITE_SERVICES_KEY, from_site};
pub use model::Refusal;
pub(crate) use model::{Manifest, fingerprint};
pub(crate) use rollout::{Rollout, Target};
pub use spec::{CLASS_NAME, FileKind, HealthCheck, Liveness, ServiceFile, ServiceName, Spec};
