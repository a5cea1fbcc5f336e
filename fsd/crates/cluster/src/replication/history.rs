//! The last few versions of the documents that a leader has sent, and the deltas between them.
//!
//! It is only a cache. A follower whose version has left it gets the whole.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::sync::OnceCell;
use yarn_sysfs_base::lock;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::ApplicationId;

use super::delta;

const VERSIONS_PER_APPLICATION: usize = 8;
/// If a delta is larger than this, the whole document is sent instead. That is in memory already.
const MAX_DELTA_BYTES: usize = 96 << 10;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Delta {
    /// The version that it was made against. Without one, it holds the whole.
    pub base: Option<String>,
    pub zstd: Bytes,
}

/// `None` inside if it is too large to keep.
type SharedDelta = Arc<OnceCell<Option<Delta>>>;

pub(super) struct History {
    max_bytes: usize,
    /// Oldest first.
    versions: Mutex<VecDeque<Version>>,
}

struct Version {
    app: ApplicationId,
    name: String,
    bytes: Bytes,
    /// To this version, by their base. Only an application's latest version keeps them.
    deltas: BTreeMap<Option<String>, SharedDelta>,
}

impl History {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            versions: Mutex::default(),
        }
    }

    /// `name` is made from the digest of `bytes`.
    pub fn remember(&self, app: ApplicationId, name: &str, bytes: &Bytes) {
        let mut versions = lock(&self.versions);
        if versions
            .iter()
            .rfind(|version| version.app == app)
            .is_some_and(|latest| latest.name == name)
        {
            return;
        }
        versions.retain(|version| version.app != app || version.name != name);
        let mut excess = versions
            .iter()
            .filter(|it| it.app == app)
            .count()
            .saturating_sub(VERSIONS_PER_APPLICATION - 1);
        versions.retain_mut(|version| {
            if version.app != app {
                return true;
            }
            version.deltas.clear();
            let is_kept = excess == 0;
            excess = excess.saturating_sub(1);
            is_kept
        });
        versions.push_back(Version {
            app,
            name: name.into(),
            bytes: bytes.clone(),
            deltas: BTreeMap::new(),
        });
        let mut total: usize = versions.iter().map(|version| version.bytes.len()).sum();
        while total > self.max_bytes
            && let Some(oldest) = versions.pop_front()
        {
            total -= oldest.bytes.len();
        }
    }

    pub fn get(&self, app: ApplicationId, name: &str) -> Option<Bytes> {
        lock(&self.versions)
            .iter()
            .rfind(|it| it.app == app && it.name == name)
            .map(|it| it.bytes.clone())
    }

    pub fn retain(&self, is_wanted: impl Fn(ApplicationId) -> bool) {
        lock(&self.versions).retain(|version| is_wanted(version.app));
    }

    /// From `base` if that is remembered, and otherwise from nothing. It is made once, for all who ask.
    pub async fn delta(&self, app: ApplicationId, base: Option<&str>, target: &str) -> Option<Delta> {
        let (base, base_bytes) = base
            .and_then(|name| Some((name.to_owned(), self.get(app, name)?)))
            .unzip();
        let (shared, bytes) = {
            let mut versions = lock(&self.versions);
            let target = versions
                .iter_mut()
                .rfind(|it| it.app == app && it.name == target)?;
            (
                target.deltas.entry(base.clone()).or_default().clone(),
                target.bytes.clone(),
            )
        };
        let make = async || {
            let made = off_thread(move || delta::make(&base_bytes.unwrap_or_default(), &bytes)).await;
            made.ok()
                .filter(|delta| delta.len() <= MAX_DELTA_BYTES)
                .map(|delta| Delta {
                    base,
                    zstd: delta.into(),
                })
        };
        shared.get_or_init(make).await.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_forgotten_base_gives_the_whole_and_memory_stays_bounded() {
        let [a, b] = ["application_1_0001", "application_1_0002"].map(|id| id.parse().unwrap());
        let history = History::new(1000);
        for version in 0..20u8 {
            history.remember(a, &version.to_string(), &vec![version; 10].into());
        }
        assert_eq!(
            history.delta(a, Some("12"), "19").await.unwrap().base.as_deref(),
            Some("12")
        );
        assert_eq!(history.delta(a, Some("11"), "19").await.unwrap().base, None);
        assert_eq!(history.delta(b, None, "19").await, None);

        history.remember(b, "large", &vec![0; 985].into());
        assert_eq!(
            (history.get(a, "18"), history.get(a, "19").is_some()),
            (None, true)
        );
        history.retain(|app| app == a);
        assert_eq!(history.get(b, "large"), None);
    }
}
