//! The inodes and their names in the server's own memory. Replaying the journal rebuilds it.

use std::collections::{BTreeMap, BTreeSet};

use yarn_sysfs_base::time::now_ns;

use crate::inode::{Content, Ino, Inode, State};
use crate::inode_table::InodeTable;
use crate::journal::{Change, record_size};

#[derive(Default)]
pub struct Index {
    pub inodes: InodeTable,
    /// By directory. An empty directory has none.
    listings: BTreeMap<Ino, Listing>,
    /// Scope and inode of each version that has lost its name.
    pub unnamed: BTreeSet<(Ino, Ino)>,
    pub next_ino: Ino,
    /// About how many bytes a snapshot would take in the journal.
    pub snapshot_size: u64,
}

/// The holders of one directory's names, in two orders. The keys stay in the inodes.
#[derive(Default)]
struct Listing {
    by_name: Vec<Ino>,
    by_lineage: Vec<Ino>,
}

fn listed(inodes: &InodeTable, ino: Ino) -> &Inode {
    inodes
        .get(ino)
        .expect("an inode leaves its listing before it leaves the table")
}

/// How many of the `sorted` inodes satisfy `is_before`. Most changes are at the end, so that is tried first.
fn count_before(inodes: &InodeTable, sorted: &[Ino], is_before: impl Fn(&Inode) -> bool) -> usize {
    let is_before = |ino: &Ino| is_before(listed(inodes, *ino));
    match sorted {
        [.., last] if is_before(last) => sorted.len(),
        [.., previous, _] if is_before(previous) => sorted.len() - 1,
        _ => sorted.partition_point(is_before),
    }
}

impl Listing {
    /// Where `inode` is, or belongs, in each order.
    fn positions(&self, inodes: &InodeTable, inode: &Inode) -> (usize, usize) {
        let Inode {
            name, lineage, ino, ..
        } = inode;
        (
            count_before(inodes, &self.by_name, |other| {
                (&other.name, &other.ino) < (name, ino)
            }),
            count_before(inodes, &self.by_lineage, |other| {
                (&other.lineage, &other.ino) < (lineage, ino)
            }),
        )
    }
}

impl Index {
    pub fn child(&self, parent: Ino, name: &str) -> Option<&Inode> {
        let by_name = &self.listings.get(&parent)?.by_name;
        let at = count_before(&self.inodes, by_name, |other| other.name.as_str() < name);
        Some(listed(&self.inodes, *by_name.get(at)?)).filter(|inode| inode.name == name)
    }

    pub fn children(&self, parent: Ino, after: u64) -> impl DoubleEndedIterator<Item = &Inode> {
        let by_lineage = self
            .listings
            .get(&parent)
            .map_or(&[][..], |listing| &listing.by_lineage);
        let start = count_before(&self.inodes, by_lineage, |other| other.lineage <= after);
        by_lineage[start..].iter().map(|ino| listed(&self.inodes, *ino))
    }

    /// Returns the content that is no longer used.
    pub fn apply(&mut self, change: Change) -> Option<Content> {
        match change {
            Change::Put(inode) => {
                let replaced = self.remove(inode.ino);
                self.insert(inode);
                replaced.map(|inode| inode.content)
            }
            Change::Mark(ino, state) => {
                self.mark(ino, state);
                None
            }
            Change::Drop(ino) => self.remove(ino).map(|inode| inode.content),
            Change::NextIno(ino) => {
                self.next_ino = self.next_ino.max(ino);
                None
            }
        }
    }

    fn mark(&mut self, ino: Ino, state: State) {
        let Some(inode) = self.inodes.get_mut(ino) else {
            return;
        };
        let parent = inode.parent;
        if inode.state.is_named() == state.is_named() {
            inode.state = state;
        } else if let Some(inode) = self.remove(ino) {
            self.insert(Inode { state, ..inode });
        }
        if state == State::Removing {
            self.raise_mtime(parent, now_ns());
        }
    }

    fn insert(&mut self, inode: Inode) {
        if inode.state.is_named() {
            let listing = self.listings.entry(inode.parent).or_default();
            let (by_name, by_lineage) = listing.positions(&self.inodes, &inode);
            listing.by_name.insert(by_name, inode.ino);
            listing.by_lineage.insert(by_lineage, inode.ino);
            self.raise_mtime(inode.parent, inode.mtime);
        } else {
            self.unnamed.insert((inode.scope, inode.ino));
        }
        self.next_ino = self.next_ino.max(inode.ino.saturating_add(1));
        self.snapshot_size += record_size(&inode);
        self.inodes.insert(inode);
    }

    fn remove(&mut self, ino: Ino) -> Option<Inode> {
        let inode = self.inodes.get(ino)?;
        if inode.state.is_named() {
            let listing = self
                .listings
                .get_mut(&inode.parent)
                .expect("a named inode is listed");
            let (by_name, by_lineage) = listing.positions(&self.inodes, inode);
            for (sorted, at) in [
                (&mut listing.by_name, by_name),
                (&mut listing.by_lineage, by_lineage),
            ] {
                sorted.remove(at);
                if sorted.len() < sorted.capacity() / 4 {
                    sorted.shrink_to(2 * sorted.len());
                }
            }
            if listing.by_name.is_empty() {
                self.listings.remove(&inode.parent);
            }
        } else {
            self.unnamed.remove(&(inode.scope, ino));
        }
        self.snapshot_size -= record_size(inode);
        self.inodes.remove(ino)
    }

    fn raise_mtime(&mut self, dir: Ino, mtime: u64) {
        if let Some(dir) = self.inodes.get_mut(dir) {
            dir.mtime = dir.mtime.max(mtime);
        }
    }
}
