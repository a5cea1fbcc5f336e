//! Random changes, faults and crashes, compared with a map.

use std::collections::BTreeMap;

use proptest::prelude::*;
use yarn_sysfs_base::lock;

use super::rig::{ANNOUNCER, Fault, Files, READER, ROOMY, Rig, app, file};
use crate::filesystem::CommitError;
use crate::inode::ROOT;
use crate::protocol::{Caller, Entries, Patch, Step};

/// A file's content is its byte, repeated this often. The last size goes to the blob file.
const SIZES: [usize; 4] = [0, 3, 1000, 5000];

type Directory = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Debug)]
struct Round {
    app: String,
    /// The application's files, and its subdirectories. `None` removes it.
    wanted: Option<(Directory, BTreeMap<String, Directory>)>,
    fault: Option<Fault>,
    holds: prop::sample::Index,
}

fn round() -> impl Strategy<Value = Round> {
    let name = |names: &'static [&'static str]| prop::sample::select(names).prop_map(String::from);
    let content = || (0..2u8, prop::sample::select(&SIZES[..])).prop_map(|(byte, size)| vec![byte; size]);
    let directory = move || prop::collection::btree_map(name(&["w", "x", "y", "z"]), content(), 0..4);
    let wanted = (
        directory(),
        prop::collection::btree_map(name(&["d", "e"]), directory(), 0..2),
    );
    let fault = (0..12usize, any::<bool>()).prop_map(|(after, is_crash)| Fault { after, is_crash });
    (
        name(&["a", "b"]),
        prop::option::weighted(0.85, wanted),
        prop::option::of(fault),
        any::<prop::sample::Index>(),
    )
        .prop_map(|(app, wanted, fault, holds)| Round {
            app,
            wanted,
            fault,
            holds,
        })
}

impl Round {
    fn patch(&self) -> Entries {
        let Some((files, directories)) = &self.wanted else {
            return vec![(self.app.clone(), Patch::Absent)];
        };
        let entries = |files: &Directory| -> Entries {
            files
                .iter()
                .map(|(name, bytes)| (name.clone(), file(bytes.clone())))
                .collect()
        };
        let directories = directories.iter().map(|(name, files)| {
            (
                name.clone(),
                Patch::Dir {
                    owner: None,
                    entries: entries(files),
                    exact: true,
                },
            )
        });
        app(
            &self.app,
            0,
            entries(files).into_iter().chain(directories).collect(),
        )
    }

    fn applied_to(&self, model: &Files) -> Files {
        let mut model = model.clone();
        let prefix = format!("{}/", self.app);
        model.retain(|path, _| !path.starts_with(&prefix));
        if let Some((files, directories)) = &self.wanted {
            let inner = directories
                .iter()
                .map(|(name, files)| (format!("{prefix}{name}/"), files));
            for (prefix, files) in inner.chain([(prefix.clone(), files)]) {
                model.extend(
                    files
                        .iter()
                        .map(|(name, bytes)| (format!("{prefix}{name}"), bytes.clone())),
                );
                model.insert(prefix, Vec::new());
            }
        }
        model
    }
}

fn assert_each_file_is_old_or_new(rig: &Rig, before: &Files, after: &Files) {
    let now = rig.contents();
    for path in before.keys().chain(after.keys()).chain(now.keys()) {
        assert!(
            [before.get(path), after.get(path)].contains(&now.get(path)),
            "{path}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_change_is_whole_and_noticed_whatever_fails(rounds in prop::collection::vec(round(), 1..30)) {
        let mut rig = Rig::new(ROOMY);
        let mut before = Files::new();
        let mut open = Vec::new();
        for round in rounds {
            let (patch, after) = (round.patch(), round.applied_to(&before));
            let observe = |rig: &Rig| assert_each_file_is_old_or_new(rig, &before, &after);
            rig.done.clear();
            rig.plan(round.fault);
            let outcome = rig.announce_observed(&patch, observe);
            rig.plan(None);
            if round.fault.is_some_and(|fault| fault.is_crash) {
                rig = rig.restart();
            }
            observe(&rig);
            if outcome.is_err() {
                rig.announce_observed(&patch, observe).unwrap();
            }
            prop_assert_eq!(&rig.contents(), &after);

            for path in before.keys().filter(|path| !path.ends_with('/')) {
                let was_written = [Step::Write, Step::WriteAndReadAhead].iter().any(|step| rig.done.contains(&step(path.clone())));
                match after.get(path) {
                    Some(bytes) => prop_assert_eq!(was_written, *bytes != before[path], "{}", path),
                    None => prop_assert!(rig.done.contains(&Step::Unlink(path.clone())), "{}", path),
                }
            }
            open.retain(|(path, _, _)| after.contains_key(path));
            for (path, ino, bytes) in &open {
                prop_assert_eq!(rig.read(*ino), Some(Vec::clone(bytes)));
                prop_assert_eq!(rig.done.contains(&Step::TouchVersion(*ino)), before[path] != after[path]);
            }
            let files: Vec<_> = after.iter().filter(|(path, _)| !path.ends_with('/')).collect();
            if !files.is_empty() {
                let (path, bytes) = *round.holds.get(&files);
                open.push((path.clone(), rig.hold(path), bytes.clone()));
            }
            before = after;
        }

        lock(&rig.held.0).clear();
        let rig = rig.restart();
        rig.sweep().unwrap();
        prop_assert_eq!(&rig.contents(), &before);
        prop_assert_eq!(rig.shared.lock().tree.inode_count(), before.len() + 2);
        let blobs = before.values().filter(|bytes| bytes.len() == SIZES[3]).count();
        prop_assert_eq!(rig.blob_bytes() as usize, blobs * SIZES[3].next_multiple_of(rustix::param::page_size()));
    }
}

#[test]
fn only_the_thread_that_staged_a_change_can_commit_it_and_only_until_a_newer_agent_comes() {
    let rig = Rig::new(ROOMY);
    let filesystem = &mut *rig.shared.lock();
    filesystem
        .stage(0, ANNOUNCER, &vec![("f".into(), file(vec![1; 5000]))], || None)
        .unwrap();
    assert!(matches!(
        filesystem.commit(READER, ROOT, "f"),
        Err(CommitError::NotStaged)
    ));
    let successor = Caller {
        process: 20,
        thread: 21,
        cpu: 0,
    };
    filesystem
        .stage(1, successor, &vec![("f".into(), file("new"))], || None)
        .unwrap();
    assert!(matches!(
        filesystem.commit(ANNOUNCER.thread, ROOT, "f"),
        Err(CommitError::NotStaged)
    ));
    assert_eq!(rig.blob_bytes(), 0);
    filesystem.commit(successor.thread, ROOT, "f").unwrap();
}

#[test]
fn a_patch_with_a_bad_name_changes_nothing() {
    let mut rig = Rig::new(ROOMY);
    for name in ["", ".", "..", "a/b", "a\0", &"x".repeat(256)] {
        let patch = vec![("good".into(), file(vec![1; 5000])), (name.into(), file(""))];
        assert!(
            rig.announce(&patch)
                .unwrap_err()
                .to_string()
                .contains("cannot be the name"),
            "{name:?}"
        );
        assert_eq!((rig.contents(), rig.blob_bytes()), (Files::new(), 0));
    }
}
