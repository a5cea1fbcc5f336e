//! What each request of the kernel or an announcer does to the tree. It makes no system call on the mount.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use yarn_sysfs_base::tuning::Pinned;

use crate::inode::{Content, Ino, Inode, ROOT, State, VERSIONS};
use crate::journal::Change;
use crate::protocol::{Caller, DeferredFile, Entries, Step, VERSIONS_DIR};
use crate::staging::{Pending, Staging};
use crate::tree::Tree;
use crate::versions;

pub const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Numbers an announcer's connection.
pub type SessionId = u64;

pub struct Filesystem {
    pub tree: Tree,
    /// Files that have changed in place, and that the kernel may still have cached.
    pub rewritten: Vec<Ino>,
    /// By the id of the announcer's thread. No other thread can change anything.
    announcements: HashMap<u32, Announcement>,
    /// The process that announced last.
    agent: u32,
}

struct Announcement {
    staging: Staging,
    session: SessionId,
    /// Keeps the FUSE thread on the announcer's CPU.
    pinned: Option<Pinned>,
}

pub enum Lookup {
    /// The kernel may use the name for `ttl` without asking again.
    Found {
        ino: Ino,
        ttl: Duration,
    },
    /// A sampled file that has no fresh sample.
    NeedsSample(Inode),
    Missing,
}

#[derive(Debug, thiserror::Error)]
pub enum CommitError {
    #[error("the caller has staged no change to that name")]
    NotStaged,
    #[error("there is no such version")]
    NoSuchVersion,
    #[error(transparent)]
    Journal(#[from] io::Error),
}

impl Filesystem {
    pub fn new(tree: Tree) -> Self {
        Self {
            tree,
            rewritten: Vec::new(),
            announcements: HashMap::new(),
            agent: 0,
        }
    }

    pub fn is_announcer(&self, thread: u32) -> bool {
        self.announcements.contains_key(&thread)
    }

    pub fn lookup(&mut self, thread: u32, parent: Ino, name: &str) -> Lookup {
        match self.find(thread, parent, name) {
            Lookup::Found { ino, .. }
                if self.announcements.values().any(|it| it.staging.is_outgoing(ino)) =>
            {
                Lookup::Found {
                    ino,
                    ttl: Duration::ZERO,
                }
            }
            found @ Lookup::Found { ino, .. } => {
                self.tree.demand.note_lookup(ino);
                found
            }
            other => other,
        }
    }

    /// How long the kernel may use the name that an announcer has just made.
    pub fn name_ttl(&self, made: Ino) -> Duration {
        if self.tree.demand.is_uncached(made) {
            Duration::ZERO
        } else {
            FOREVER
        }
    }

    fn find(&self, thread: u32, parent: Ino, name: &str) -> Lookup {
        let announcement = self.announcements.get(&thread);
        let pending = announcement.and_then(|announcement| announcement.staging.pending(parent, name));
        let found = |ino, ttl| Lookup::Found { ino, ttl };
        match (self.tree.child(parent, name), pending) {
            // The kernel holds the directory's lock from this answer until the announcer's `mknod`.
            (_, Some(Pending::Create(_) | Pending::Announce(_))) => Lookup::Missing,
            (Some(inode), Some(Pending::Remove)) if inode.state == State::Removing => {
                found(inode.ino, Duration::ZERO)
            }
            (Some(inode), _) if inode.state == State::Removing => Lookup::Missing,
            (
                Some(
                    file @ Inode {
                        content: Content::Recipe(_),
                        ..
                    },
                ),
                _,
            ) => self.lookup_sample(file),
            (Some(inode), _) => found(inode.ino, FOREVER),
            (None, _) if announcement.is_none() => Lookup::Missing,
            (None, _) if parent == ROOT && name == VERSIONS_DIR => found(VERSIONS, FOREVER),
            (None, _) if parent == VERSIONS => self
                .version(name)
                .map_or(Lookup::Missing, |old| found(old.ino, Duration::ZERO)),
            (None, _) => Lookup::Missing,
        }
    }

    pub fn lookup_sample(&self, file: &Inode) -> Lookup {
        match versions::fresh_sample(&self.tree, file) {
            Some((ino, ttl)) => Lookup::Found { ino, ttl },
            None => Lookup::NeedsSample(file.clone()),
        }
    }

    /// Commits what the announcer's `thread` has staged for a name, and returns the inode that it concerns.
    pub fn commit(&mut self, thread: u32, parent: Ino, name: &str) -> Result<Ino, CommitError> {
        let announcement = self
            .announcements
            .get_mut(&thread)
            .ok_or(CommitError::NotStaged)?;
        if parent != VERSIONS {
            return announcement
                .staging
                .commit(&mut self.tree, parent, name)?
                .ok_or(CommitError::NotStaged);
        }
        let retired = self.version(name).filter(|old| old.state == State::Retired);
        let ino = retired.ok_or(CommitError::NoSuchVersion)?.ino;
        self.tree.commit(vec![Change::Mark(ino, State::Deleted)])?;
        Ok(ino)
    }

    /// Begins an announcement, unless there is nothing to change. `pin` is called if it is the only one.
    pub fn stage(
        &mut self,
        session: SessionId,
        caller: Caller,
        entries: &Entries,
        pin: impl FnOnce() -> Option<Pinned>,
    ) -> io::Result<Vec<Step>> {
        self.admit(caller);
        let mut staging = Staging::default();
        let steps = staging.stage(&mut self.tree, entries);
        self.rewritten.append(&mut staging.rewritten);
        match &steps {
            Ok(steps) if !steps.is_empty() => {
                let pinned = if self.announcements.is_empty() {
                    pin()
                } else {
                    None
                };
                let announcement = Announcement {
                    staging,
                    session,
                    pinned,
                };
                self.announcements.insert(caller.thread, announcement);
            }
            _ => staging.discard(&mut self.tree),
        }
        steps
    }

    /// Begins an announcement that only touches old versions, and returns those.
    pub fn resume(&mut self, session: SessionId, caller: Caller, files: &[DeferredFile]) -> Vec<Ino> {
        self.admit(caller);
        let mut staging = Staging::default();
        staging.changed = files.iter().map(|file| file.ino).collect();
        staging.is_resumed = true;
        self.announcements.insert(
            caller.thread,
            Announcement {
                staging,
                session,
                pinned: None,
            },
        );
        // In a burst, the versions that were deferred have gone by now.
        let holders = files
            .iter()
            .filter_map(|file| self.tree.child(file.parent, &file.name));
        versions::predecessors(&self.tree, &Vec::from_iter(holders.map(|holder| holder.ino)))
    }

    /// A killed agent's thread can still be in a system call, which must not land after this caller's change.
    fn admit(&mut self, caller: Caller) {
        let is_new_agent = std::mem::replace(&mut self.agent, caller.process) != caller.process;
        if is_new_agent {
            self.tree.deferred.clear();
        }
        self.abandon(|thread, _| is_new_agent || thread == caller.thread);
    }

    /// The earlier versions to touch now, of the files that the announcement has changed, and the files to defer.
    pub fn predecessors(&mut self, thread: u32) -> io::Result<(Vec<Ino>, Vec<DeferredFile>)> {
        let staging = &mut self.announcements.get_mut(&thread).ok_or_else(abandoned)?.staging;
        let (now, deferred) =
            versions::split_backlog(&self.tree, versions::predecessors(&self.tree, &staging.changed));
        staging.deferred = deferred.iter().map(|file| file.ino).collect();
        Ok((now, deferred))
    }

    /// Ends an announcement. Returns its scope, and the inodes that have lost their names.
    pub fn settle(&mut self, thread: u32) -> io::Result<(Ino, Vec<Ino>)> {
        let staging = self.announcements.remove(&thread).ok_or_else(abandoned)?.staging;
        let first = staging.changed.first().and_then(|ino| self.tree.get(*ino));
        let scope = first.map_or(ROOT, |inode| inode.scope);
        let deleted = staging.settle(&mut self.tree);
        staging.discard(&mut self.tree);
        Ok((scope, deleted?))
    }

    pub fn end_session(&mut self, session: SessionId) {
        self.abandon(|_, announcement| announcement.session == session);
    }

    pub fn unpin_fuse_thread(&mut self) {
        self.announcements
            .values_mut()
            .for_each(|announcement| announcement.pinned = None);
    }

    /// The names in a directory of the root, with those whose removal is unfinished.
    pub fn list(&self, directory: &str) -> Vec<String> {
        let Some(directory) = self.tree.child(ROOT, directory) else {
            return Vec::new();
        };
        self.tree
            .children(directory.ino, 0)
            .map(|child| child.name.to_string())
            .collect()
    }

    fn version(&self, name: &str) -> Option<&Inode> {
        self.tree.get(name.parse().ok()?)
    }

    fn abandon(&mut self, is_over: impl Fn(u32, &Announcement) -> bool) {
        let ended = self
            .announcements
            .extract_if(|thread, announcement| is_over(*thread, announcement));
        ended.for_each(|(_, announcement)| announcement.staging.discard(&mut self.tree));
    }
}

fn abandoned() -> io::Error {
    io::Error::other("a newer agent has taken over")
}
