//! Versions that have no name: replaced ones that a reader still uses, and samples.
//!
//! The kernel's lookup counts die with a server, so none are kept. Instead the kernel is asked
//! whether it still holds an inode.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use yarn_sysfs_base::time::now_ns;

use crate::inode::{Content, Ino, Inode, State};
use crate::journal::Change;
use crate::protocol::{DeferredFile, Step};
use crate::tree::Tree;

/// Leaves time for the read within the promised second.
const SAMPLE_LIFE: Duration = Duration::from_millis(900);
/// A sample may be in a reply that the kernel has not yet taken in.
const SAMPLE_GRACE: Duration = Duration::from_secs(3);
/// How many unlinked versions one application's readers may keep without their content, to hear of updates.
const MAX_EVICTED_VERSIONS: usize = if cfg!(test) { 8 } else { 16_384 };
/// All the applications of one ordinary user may keep this many times the bytes that one may.
const APPLICATIONS_PER_USER: u64 = 4;

/// Each costs four round trips. A publisher does not wait for more.
const MAX_TOUCHED_AT_ONCE: usize = if cfg!(test) { 40 } else { 64 };

/// How much of replaced versions one application's readers may keep alive, by holding them open or watching them.
#[derive(Clone, Copy, Debug)]
pub struct PinLimits {
    pub versions: usize,
    pub bytes: u64,
}

fn age(inode: &Inode) -> Duration {
    // If the clock was set back, the age is unknown and counts as great.
    now_ns()
        .checked_sub(inode.mtime)
        .map_or(Duration::MAX, Duration::from_nanos)
}

/// The latest reading of a sampled file if it is still fresh, and how long it stays so.
pub fn fresh_sample(tree: &Tree, file: &Inode) -> Option<(Ino, Duration)> {
    let is_its_sample = |inode: &&Inode| inode.state == State::Sample && inode.lineage == file.lineage;
    let latest = tree.unnamed(file.scope).rev().find(is_its_sample)?;
    Some((latest.ino, SAMPLE_LIFE.checked_sub(age(latest))?))
}

/// Adds a reading of a sampled file, and returns it with how long it stays fresh.
pub fn add_sample(
    tree: &mut Tree,
    file: &Inode,
    bytes: &[u8],
    limits: &PinLimits,
) -> io::Result<(Ino, Duration)> {
    let content = Content::Inline(bytes.into());
    let ino = tree.new_ino();
    tree.commit(vec![Change::Put(Inode {
        ino,
        state: State::Sample,
        mtime: now_ns(),
        content,
        ..file.clone()
    })])?;
    trim(tree, file.scope, limits).map(|()| (ino, SAMPLE_LIFE))
}

/// Whether an inode may be dropped as soon as the kernel no longer holds it.
pub fn is_collectable(inode: &Inode) -> bool {
    !inode.state.is_named() && (inode.state != State::Sample || age(inode) > SAMPLE_GRACE)
}

/// The replaced versions of what was just `changed`, in the order of the changes.
pub fn predecessors(tree: &Tree, changed: &[Ino]) -> Vec<Ino> {
    let changed: Vec<&Inode> = changed.iter().filter_map(|ino| tree.get(*ino)).collect();
    let order: HashMap<Ino, usize> = changed
        .iter()
        .enumerate()
        .map(|(order, inode)| (inode.lineage, order))
        .collect();
    let mut scopes: Vec<Ino> = changed.iter().map(|inode| inode.scope).collect();
    scopes.sort_unstable();
    scopes.dedup();
    let replaced = scopes
        .into_iter()
        .flat_map(|scope| tree.unnamed(scope))
        .filter(|old| old.state != State::Sample && !old.is_dir());
    let mut ordered: Vec<_> = replaced
        .filter_map(|old| Some((*order.get(&old.lineage)?, old.ino)))
        .collect();
    ordered.sort_unstable();
    ordered.into_iter().map(|(_, ino)| ino).collect()
}

/// Takes [`predecessors`]. Of a file that has too many, it keeps only the newest, and defers the rest.
pub fn split_backlog(tree: &Tree, predecessors: Vec<Ino>) -> (Vec<Ino>, Vec<DeferredFile>) {
    let predecessors: Vec<&Inode> = predecessors.into_iter().filter_map(|ino| tree.get(ino)).collect();
    let (mut now, mut deferred) = (Vec::new(), Vec::new());
    for versions in predecessors.chunk_by(|a, b| a.lineage == b.lineage) {
        let newest = versions[versions.len() - 1];
        let holder = tree
            .child(newest.parent, &newest.name)
            .filter(|holder| holder.state == State::Announcing);
        match holder.filter(|_| versions.len() > MAX_TOUCHED_AT_ONCE) {
            Some(holder) => {
                now.push(newest.ino);
                deferred.push(DeferredFile {
                    ino: holder.ino,
                    parent: holder.parent,
                    name: holder.name.clone(),
                });
            }
            None => now.extend(versions.iter().map(|version| version.ino)),
        }
    }
    (now, deferred)
}

/// What to do to each predecessor that is still in use.
///
/// One that is past the limit is unlinked, which ends its watches with `IN_DELETE_SELF`. The kernel
/// may put that event off for as long as the version is open, so an unlinked version is touched too.
pub fn steps_for(tree: &Tree, predecessors: &[Ino], limits: &PinLimits) -> Vec<Step> {
    let mut newest_excess = HashMap::new();
    let mut steps = Vec::new();
    for old in predecessors.iter().filter_map(|ino| tree.get(*ino)) {
        let newest_excess = *newest_excess.entry(old.scope).or_insert_with(|| {
            let mut retired = tree
                .unnamed(old.scope)
                .filter(|other| other.state == State::Retired);
            retired.nth_back(limits.versions).map(|excess| excess.ino)
        });
        let is_linked = old.state == State::Retired;
        let has_successor = has_successor(tree, old);
        if has_successor || !is_linked {
            steps.push(Step::TouchVersion(old.ino));
        }
        if is_linked && (!has_successor || Some(old.ino) <= newest_excess) {
            steps.push(Step::UnlinkVersion(old.ino));
        }
    }
    steps
}

fn has_successor(tree: &Tree, old: &Inode) -> bool {
    let holder = tree.child(old.parent, &old.name);
    holder.is_some_and(|now| now.lineage == old.lineage && now.state != State::Removing)
}

/// Keeps what one application's readers hold within the limits. Reading what is lost gives `ESTALE`.
pub fn trim(tree: &mut Tree, scope: Ino, limits: &PinLimits) -> io::Result<()> {
    let is_removed = |scope| tree.get(scope).is_none_or(|dir| !dir.state.is_named());
    let transaction = if is_removed(scope) {
        // Removed applications share one allowance, or adding a name again would give a new one.
        let mut held: Vec<_> = tree
            .all_unnamed()
            .into_iter()
            .filter_map(|ino| tree.get(ino))
            .collect();
        held.retain(|old| is_removed(old.scope));
        held.sort_unstable_by_key(|old| old.ino);
        excess(tree, held.into_iter().rev(), limits)
    } else {
        excess(tree, tree.unnamed(scope).rev(), limits)
    };
    tree.commit(transaction)
}

/// Keeps the content that each ordinary user's readers hold within the limit. Watches go on.
pub fn trim_users(tree: &mut Tree, limits: &PinLimits) -> io::Result<()> {
    let own_uid = rustix::process::geteuid().as_raw();
    let mut held = tree.all_unnamed();
    held.sort_unstable();
    let mut bytes_by_user = HashMap::<u32, u64>::new();
    let mut transaction = Vec::new();
    for old in held.into_iter().rev().filter_map(|ino| tree.get(ino)) {
        let Some(&Content::Dir { owner: Some(uid) }) = tree.get(old.scope).map(|dir| &dir.content) else {
            continue;
        };
        if uid == 0 || uid == own_uid || !matches!(old.content, Content::Inline(_) | Content::Blob(_)) {
            continue;
        }
        let bytes = bytes_by_user.entry(uid).or_default();
        *bytes += old.size();
        if *bytes > limits.bytes.saturating_mul(APPLICATIONS_PER_USER) {
            transaction.extend(evict(old));
        }
    }
    tree.commit(transaction)
}

fn excess<'a>(tree: &Tree, newest_first: impl Iterator<Item = &'a Inode>, limits: &PinLimits) -> Vec<Change> {
    let mut transaction = Vec::new();
    let mut bytes = 0;
    let mut unlinked = 0;
    for old in newest_first.filter(|old| !old.is_dir()) {
        let is_linked = old.state == State::Retired;
        unlinked += usize::from(!is_linked);
        if !is_linked && unlinked > limits.versions {
            let may_be_watched = old.state == State::Deleted && has_successor(tree, old);
            if may_be_watched && unlinked - limits.versions <= MAX_EVICTED_VERSIONS {
                transaction.extend(evict(old));
            } else {
                transaction.push(Change::Drop(old.ino));
            }
        } else if let Content::Blob(extent) = old.content {
            bytes += extent.size;
            if bytes > limits.bytes {
                transaction.extend(evict(old));
            }
        }
    }
    transaction
}

fn evict(old: &Inode) -> Option<Change> {
    let content = Content::Evicted { size: old.size() };
    (old.content != content).then(|| {
        Change::Put(Inode {
            content,
            ..old.clone()
        })
    })
}
