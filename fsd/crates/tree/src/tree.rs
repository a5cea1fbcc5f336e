//! The inodes and their names: a plain data structure, every change to which is journalled first.

use std::collections::HashSet;
use std::io;

use yarn_sysfs_base::time::now_ns;

use crate::blobs::Blobs;
use crate::demand::Demand;
use crate::index::Index;
use crate::inode::{Content, Ino, Inode, ROOT, State, VERSIONS};
use crate::journal::{Change, Journal};
use crate::memory::SharedMemory;
use crate::protocol::VERSIONS_DIR;

/// How many inodes one step of a compaction copies. Requests wait for a step, and not for the whole.
const INODES_PER_STEP: usize = if cfg!(test) { 8 } else { 1024 };

pub struct Tree {
    index: Index,
    journal: Journal,
    pub blobs: Blobs,
    pub demand: Demand,
    /// Files that are announced, except to the watchers of their older versions. A new server announces them again.
    pub deferred: HashSet<Ino>,
}

impl Tree {
    /// Picks up what the last server left in this memory, which may be empty.
    pub fn open<M: SharedMemory + 'static>(journal: [M; 2], blobs: M) -> io::Result<Self> {
        let mut index = Index::default();
        let journal = Journal::open(journal.map(|memory| Box::new(memory) as _), |change| {
            index.apply(change);
        })?;
        if index.next_ino > Ino::MAX / 2 {
            return Err(io::Error::other(
                "the journal is damaged: it holds an impossible inode number",
            ));
        }
        let own_uid = rustix::process::geteuid().as_raw();
        for (ino, name, owner) in [(ROOT, "", None), (VERSIONS, VERSIONS_DIR, Some(own_uid))] {
            index.apply(Change::Put(Inode {
                ino,
                // No directory lists them.
                parent: 0,
                name: name.into(),
                lineage: ino,
                scope: ROOT,
                state: State::Settled,
                mtime: now_ns(),
                content: Content::Dir { owner },
            }));
        }
        let blobs = Blobs::open(
            Box::new(blobs),
            index.inodes.iter_from(0).map(|inode| &inode.content),
        )?;
        Ok(Self {
            index,
            journal,
            blobs,
            demand: Demand::default(),
            deferred: HashSet::new(),
        })
    }

    pub fn get(&self, ino: Ino) -> Option<&Inode> {
        self.index.inodes.get(ino)
    }

    /// The holder of a name, even if it is being removed.
    pub fn child(&self, parent: Ino, name: &str) -> Option<&Inode> {
        self.index.child(parent, name)
    }

    /// The holders of a directory's names, in listing order, from just past the position `after`.
    pub fn children(&self, parent: Ino, after: u64) -> impl DoubleEndedIterator<Item = &Inode> {
        self.index.children(parent, after)
    }

    /// Versions that have lost their name, oldest first.
    pub fn unnamed(&self, scope: Ino) -> impl DoubleEndedIterator<Item = &Inode> {
        self.index
            .unnamed
            .range((scope, 0)..=(scope, Ino::MAX))
            .filter_map(|(_, ino)| self.get(*ino))
    }

    pub fn all_unnamed(&self) -> Vec<Ino> {
        self.index.unnamed.iter().map(|(_, ino)| *ino).collect()
    }

    pub fn directories(&self) -> Vec<Ino> {
        self.index
            .inodes
            .iter_from(0)
            .filter(|inode| inode.is_dir())
            .map(|inode| inode.ino)
            .collect()
    }

    pub fn inode_count(&self) -> usize {
        self.index.inodes.count()
    }

    pub fn new_ino(&mut self) -> Ino {
        self.index.next_ino += 1;
        self.index.next_ino - 1
    }

    /// Makes all of the changes, or none.
    pub fn commit(&mut self, transaction: Vec<Change>) -> io::Result<()> {
        if transaction.is_empty() {
            return Ok(());
        }
        self.journal.append(&transaction)?;
        for change in transaction {
            match &change {
                Change::Put(inode) => self.blobs.retain(&inode.content),
                Change::Mark(ino, state) => {
                    self.deferred.remove(ino);
                    if *state != State::Settled {
                        self.demand.forget(*ino);
                    }
                }
                _ => {}
            }
            if let Some(replaced) = self.index.apply(change) {
                self.blobs.release(&replaced);
            }
        }
        Ok(())
    }

    /// Takes one step towards a short journal, if one is needed. Returns whether more are.
    pub fn compact_step(&mut self) -> io::Result<bool> {
        let Some(first) = self.journal.next_in_snapshot(self.index.snapshot_size) else {
            return Ok(false);
        };
        let mut inodes = self.index.inodes.iter_from(first);
        let mut part: Vec<_> = inodes
            .by_ref()
            .take(INODES_PER_STEP)
            .cloned()
            .map(Change::Put)
            .collect();
        part.push(Change::NextIno(self.index.next_ino));
        let next = inodes.next().map(|inode| inode.ino);
        self.journal.extend_snapshot(&part, next)?;
        Ok(next.is_some())
    }
}
