//! Compares a patch with the tree, and holds the difference until the announcer's system calls commit it.

use std::collections::{HashMap, HashSet};
use std::io;

use yarn_sysfs_base::time::now_ns;

use crate::inode::{Content, Ino, Inode, ROOT, State};
use crate::journal::Change;
use crate::protocol::{Entries, Patch, Step};
use crate::schedule::{Name, Schedule};
use crate::tree::Tree;

/// Java and others read an mtime in milliseconds.
const MTIME_STEP_NS: u64 = 1_000_000;

/// One announcement in progress. It is not journalled: after a crash the announcer starts again.
#[derive(Default)]
pub struct Staging {
    pending: HashMap<Name, Pending>,
    schedule: Schedule,
    /// What has been committed, in order.
    pub changed: Vec<Ino>,
    /// Those of them whose older versions are touched later. They stay unsettled until then.
    pub deferred: HashSet<Ino>,
    /// It only touches old versions. A removal that has begun since then is another announcement's to finish.
    pub is_resumed: bool,
    /// The files that keep their inode. The kernel must drop its copies, even if a crash came before it could.
    pub rewritten: Vec<Ino>,
    /// Holds a use of each new blob, until [`Staging::discard`].
    stored: Vec<Content>,
}

pub enum Pending {
    /// The new holder of the name, and then everything below it.
    Create(Vec<Inode>),
    /// It is visible, and its events are still to come.
    Announce(Ino),
    Remove,
}

/// A directory that is being compared.
#[derive(Clone, Copy)]
struct Place<'a> {
    dir: Ino,
    scope: Ino,
    /// Empty for the root, and otherwise ends in a slash.
    path: &'a str,
}

impl Staging {
    pub fn stage(&mut self, tree: &mut Tree, entries: &Entries) -> io::Result<Vec<Step>> {
        self.compare(
            tree,
            Place {
                dir: ROOT,
                scope: ROOT,
                path: "",
            },
            entries,
        )?;
        Ok(self.schedule.finish())
    }

    pub fn pending(&self, parent: Ino, name: &str) -> Option<&Pending> {
        self.pending.get(&(parent, name.into()))
    }

    /// Whether a version is about to be replaced with no system call.
    pub fn is_outgoing(&self, ino: Ino) -> bool {
        self.schedule.outgoing.contains(&ino)
    }

    /// Commits what is staged for a name, and returns the inode that it concerns.
    pub fn commit(&mut self, tree: &mut Tree, parent: Ino, name: &str) -> io::Result<Option<Ino>> {
        let name = (parent, name.into());
        let (mut transaction, mut swapped) = (Vec::new(), Vec::new());
        for earlier in self.schedule.take_earlier(&name) {
            if let Some(ino) = self.swap(tree, &earlier, &mut transaction) {
                self.pending.insert(earlier, Pending::Announce(ino));
                swapped.push(ino);
            }
        }
        let (ino, cached_versions) = match self.pending.get(&name) {
            Some(&Pending::Announce(ino)) => (self.pending.remove(&name).and(Some(ino)), 0),
            _ => {
                let holder = tree.child(name.0, &name.1);
                let cached_versions = holder.map_or(0, |old| tree.demand.cached_successors(old.ino));
                let ino = self.swap(tree, &name, &mut transaction);
                swapped.extend(ino);
                (ino, cached_versions)
            }
        };
        tree.commit(transaction)?;
        self.changed.extend(swapped);
        if let Some(new_file) =
            ino.filter(|ino| tree.get(*ino).is_some_and(|it| it.state == State::Announcing))
        {
            tree.demand.note_version(new_file, cached_versions);
        }
        Ok(ino)
    }

    /// Adds what is staged for a name to `transaction`.
    fn swap(&mut self, tree: &Tree, name: &Name, transaction: &mut Vec<Change>) -> Option<Ino> {
        match (self.pending.remove(name)?, tree.child(name.0, &name.1)) {
            (Pending::Create(inodes), holder) => {
                match holder {
                    Some(old) if old.is_dir() => delete_all(tree, old, transaction),
                    Some(old) => transaction.push(Change::Mark(old.ino, State::Retired)),
                    None => {}
                }
                let ino = inodes[0].ino;
                transaction.extend(inodes.into_iter().map(Change::Put));
                Some(ino)
            }
            (Pending::Remove, Some(old)) => {
                transaction.push(Change::Mark(old.ino, State::Removing));
                Some(old.ino)
            }
            (Pending::Remove | Pending::Announce(_), _) => None,
        }
    }

    /// Records that watchers have been told, and returns the inodes that have lost their names.
    pub fn settle(&self, tree: &mut Tree) -> io::Result<Vec<Ino>> {
        let mut transaction = Vec::new();
        for inode in self.changed.iter().filter_map(|ino| tree.get(*ino)) {
            match inode.state {
                State::Announcing if self.deferred.contains(&inode.ino) => {}
                State::Announcing => transaction.push(Change::Mark(inode.ino, State::Settled)),
                State::Removing if !self.is_resumed => delete_all(tree, inode, &mut transaction),
                _ => {}
            }
        }
        let deleted = |change: &Change| {
            if let Change::Mark(ino, State::Deleted) = change {
                Some(*ino)
            } else {
                None
            }
        };
        let deleted = transaction.iter().filter_map(deleted).collect();
        tree.commit(transaction)?;
        tree.deferred.extend(&self.deferred);
        Ok(deleted)
    }

    pub fn discard(self, tree: &mut Tree) {
        self.stored.iter().for_each(|content| tree.blobs.release(content));
    }

    fn compare(&mut self, tree: &mut Tree, at: Place<'_>, entries: &Entries) -> io::Result<()> {
        let mut previous = None;
        for (name, patch) in entries {
            let path = format!("{}{name}", at.path);
            let holder = tree.child(at.dir, name).cloned();
            let visible = holder.as_ref().filter(|holder| holder.state != State::Removing);
            let settled = visible.filter(|it| it.state == State::Settled || tree.deferred.contains(&it.ino));
            match (patch, visible) {
                (Patch::Absent, _) => holder.iter().for_each(|holder| self.remove(tree, holder, &path)),
                (Patch::Dir { entries, .. } | Patch::Within(entries), Some(dir)) if dir.is_dir() => {
                    let inside = Place {
                        dir: dir.ino,
                        scope: dir.scope,
                        path: &format!("{path}/"),
                    };
                    self.compare(tree, inside, entries)?;
                    if matches!(patch, Patch::Dir { exact: true, .. }) {
                        self.remove_unlisted(tree, inside, entries);
                    }
                }
                (Patch::Within(_), _) => return Err(io::Error::other(format!("{path} does not exist"))),
                (Patch::Sampled(recipe), Some(file)) => {
                    let content = Content::Recipe(recipe[..].into());
                    if file.content != content {
                        tree.commit(vec![Change::Put(Inode {
                            content,
                            ..file.clone()
                        })])?;
                    }
                }
                (Patch::InPlace(bytes), Some(file)) if settled.is_some() && !file.is_dir() => {
                    if !tree.blobs.is_equal(&file.content, bytes)? {
                        let (content, mtime) =
                            (self.store(tree, bytes)?, now_ns().max(file.mtime + MTIME_STEP_NS));
                        tree.commit(vec![Change::Put(Inode {
                            content,
                            mtime,
                            ..file.clone()
                        })])?;
                    }
                    self.rewritten.push(file.ino);
                }
                _ => {
                    if let Some(file) = settled
                        && is_unchanged(tree, file, patch, previous.as_ref())?
                    {
                        previous = Some(file.content.clone());
                        continue;
                    }
                    let mut inodes = Vec::with_capacity(1);
                    self.build(tree, at, name, patch, &mut previous, &mut inodes)?;
                    let Some(new) = inodes.first_mut() else { continue };
                    if let Some(old) = &holder {
                        new.lineage = old.lineage;
                        new.mtime = new.mtime.max(old.mtime + MTIME_STEP_NS);
                    }
                    let name = (at.dir, new.name.clone());
                    match holder {
                        _ if new.is_dir() => self.schedule.push(name.clone(), Step::MakeDir(path)),
                        Some(old) if tree.demand.is_uncached(old.ino) => {
                            self.schedule
                                .push_uncached(name.clone(), Step::Write(path), old.ino);
                        }
                        Some(old) if tree.demand.cached_successors(old.ino) > 0 => {
                            self.schedule.push(name.clone(), Step::WriteAndReadAhead(path));
                        }
                        _ => self.schedule.push(name.clone(), Step::Write(path)),
                    }
                    if !new.is_dir() {
                        new.state = State::Announcing;
                    }
                    self.pending.insert(name, Pending::Create(inodes));
                }
            }
        }
        Ok(())
    }

    /// Makes the inodes for a name that is new. Nobody can be watching inside a new directory, so it appears whole.
    fn build(
        &mut self,
        tree: &mut Tree,
        at: Place<'_>,
        name: &str,
        patch: &Patch,
        previous: &mut Option<Content>,
        inodes: &mut Vec<Inode>,
    ) -> io::Result<()> {
        if name.len() > 255 || matches!(name, "" | "." | "..") || name.contains(['/', '\0']) {
            return Err(io::Error::other(format!("{name:?} cannot be the name of a file")));
        }
        let content = match (patch, previous.take()) {
            (Patch::File(bytes) | Patch::InPlace(bytes), _) => self.store(tree, bytes)?,
            (Patch::SameAsPrevious, Some(content)) => content,
            (Patch::Sampled(recipe), _) => Content::Recipe(recipe[..].into()),
            (Patch::Dir { owner, .. }, _) => Content::Dir { owner: *owner },
            (Patch::Absent, _) => return Ok(()),
            _ => {
                return Err(io::Error::other(format!(
                    "{name:?} refers to something that does not exist"
                )));
            }
        };
        let ino = tree.new_ino();
        let scope = if matches!(content, Content::Dir { owner: Some(_) }) {
            ino
        } else {
            at.scope
        };
        *previous = Some(content.clone()).filter(|_| matches!(patch, Patch::File(_)));
        inodes.push(Inode {
            ino,
            parent: at.dir,
            name: name.into(),
            lineage: ino,
            scope,
            state: State::Settled,
            mtime: now_ns(),
            content,
        });
        if let Patch::Dir { entries, .. } = patch {
            let mut previous = None;
            for (name, patch) in entries {
                self.build(
                    tree,
                    Place {
                        dir: ino,
                        scope,
                        ..at
                    },
                    name,
                    patch,
                    &mut previous,
                    inodes,
                )?;
            }
        }
        Ok(())
    }

    fn store(&mut self, tree: &mut Tree, bytes: &[u8]) -> io::Result<Content> {
        let content = tree.blobs.store(bytes)?;
        if let Content::Blob(_) = content {
            self.stored.push(content.clone());
        }
        Ok(content)
    }

    fn remove_unlisted(&mut self, tree: &Tree, at: Place<'_>, listed: &Entries) {
        let listed: HashSet<&str> = listed.iter().map(|(name, _)| name.as_str()).collect();
        // Newest first, so that `node.json`, whose removal tells a reader that the view is gone, goes late.
        for child in tree
            .children(at.dir, 0)
            .rev()
            .filter(|child| !listed.contains(&*child.name))
        {
            self.remove(tree, child, &format!("{}{}", at.path, child.name));
        }
    }

    fn remove(&mut self, tree: &Tree, inode: &Inode, path: &str) {
        let step = match inode.content {
            // It goes with its directory.
            Content::Recipe(_) => return,
            Content::Dir { .. } => {
                let inside = Place {
                    dir: inode.ino,
                    scope: inode.scope,
                    path: &format!("{path}/"),
                };
                self.remove_unlisted(tree, inside, &Vec::new());
                Step::RemoveDir(path.to_owned())
            }
            _ => Step::Unlink(path.to_owned()),
        };
        let name = (inode.parent, inode.name.clone());
        self.schedule.push(name.clone(), step);
        self.pending.insert(name, Pending::Remove);
    }
}

fn is_unchanged(tree: &Tree, file: &Inode, patch: &Patch, previous: Option<&Content>) -> io::Result<bool> {
    match patch {
        Patch::File(bytes) => tree.blobs.is_equal(&file.content, bytes),
        Patch::SameAsPrevious => Ok(previous == Some(&file.content)),
        _ => Ok(false),
    }
}

fn delete_all(tree: &Tree, inode: &Inode, transaction: &mut Vec<Change>) {
    tree.children(inode.ino, 0)
        .rev()
        .for_each(|child| delete_all(tree, child, transaction));
    transaction.push(Change::Mark(inode.ino, State::Deleted));
}
