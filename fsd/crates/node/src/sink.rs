//! Where the node's rendering goes: the mounted tree, or a map that needs no mount.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use yarn_sysfs_base::lock;
use yarn_sysfs_tree::{AnnounceError, Announcer, Entries, Patch};

/// Both methods block.
pub trait TreeSink: Send + Sync + 'static {
    /// Makes the root match `entries`. Two calls at once must not name the same file.
    fn apply(&self, entries: Entries) -> Result<(), AnnounceError>;

    /// The names in a directory of the root.
    fn list(&self, directory: &str) -> Result<Vec<String>, AnnounceError>;
}

impl TreeSink for Announcer {
    fn apply(&self, entries: Entries) -> Result<(), AnnounceError> {
        Announcer::apply(self, entries)
    }

    fn list(&self, directory: &str) -> Result<Vec<String>, AnnounceError> {
        Announcer::list(self, directory)
    }
}

/// A tree for the tests of this crate and of those above it. Clones share it.
#[derive(Clone, Default)]
pub struct MemorySink(Arc<Mutex<BTreeMap<String, Bytes>>>);

impl MemorySink {
    /// The file at a path such as `apps/shop/sysfs/hosts`.
    pub fn read(&self, path: &str) -> Option<Bytes> {
        lock(&self.0).get(path).cloned()
    }
}

impl TreeSink for MemorySink {
    fn apply(&self, entries: Entries) -> Result<(), AnnounceError> {
        patch(&mut lock(&self.0), "", entries);
        Ok(())
    }

    fn list(&self, directory: &str) -> Result<Vec<String>, AnnounceError> {
        let prefix = format!("{directory}/");
        let files = lock(&self.0);
        let names: BTreeSet<_> = files.keys().filter_map(|path| child_of(&prefix, path)).collect();
        Ok(names.into_iter().map(str::to_owned).collect())
    }
}

fn child_of<'a>(directory: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(directory)?.split('/').next()
}

fn patch(files: &mut BTreeMap<String, Bytes>, directory: &str, entries: Entries) {
    let mut previous = Bytes::new();
    for (name, change) in entries {
        let path = format!("{directory}{name}");
        let inside = format!("{path}/");
        match change {
            Patch::File(bytes) | Patch::InPlace(bytes) | Patch::Sampled(bytes) => {
                previous = bytes.clone();
                files.insert(path, bytes);
            }
            Patch::SameAsPrevious => {
                files.insert(path, previous.clone());
            }
            Patch::Dir {
                entries, exact: true, ..
            } => {
                let is_listed = |child: &str| entries.iter().any(|(name, _)| name == child);
                files.retain(|file, _| child_of(&inside, file).is_none_or(is_listed));
                patch(files, &inside, entries);
            }
            Patch::Dir { entries, .. } | Patch::Within(entries) => patch(files, &inside, entries),
            Patch::Absent => files.retain(|file, _| child_of(directory, file) != Some(&name)),
        }
    }
}
