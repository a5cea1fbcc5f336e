//! What the server's threads share, and the work that releases the lock to ask the kernel.

use std::io;
use std::sync::{Mutex, MutexGuard, OnceLock, mpsc};

use rustix::process::Pid;

use crate::connection::KernelCache;
use crate::filesystem::{Filesystem, SessionId};
use crate::inode::Ino;
use crate::journal::Change;
use crate::protocol::{Caller, DeferredFile, OldVersions, Step};
use crate::tree::Tree;
use crate::versions::{self, PinLimits};

pub struct Shared {
    /// The server's one lock. Nothing under it waits for a disk, a cgroup or another process.
    filesystem: Mutex<Filesystem>,
    pub kernel: Box<dyn KernelCache>,
    pub limits: PinLimits,
    chores: mpsc::Sender<Chore>,
    /// The thread that answers the kernel, once it has.
    pub fuse_thread: OnceLock<Pid>,
}

/// Work for the sweeper.
pub enum Chore {
    /// Drop this inode if it has no name and the kernel no longer holds it.
    Collect(Ino),
    /// Compact the journal if it is due, and keep each user within their limit.
    Tidy,
}

impl Shared {
    pub fn new(tree: Tree, kernel: Box<dyn KernelCache>, limits: PinLimits) -> (Self, mpsc::Receiver<Chore>) {
        let (chores, receiver) = mpsc::channel();
        let unnamed = tree.all_unnamed();
        let filesystem = Mutex::new(Filesystem::new(tree));
        let shared = Self {
            filesystem,
            kernel,
            limits,
            chores,
            fuse_thread: OnceLock::new(),
        };
        // The last server may have been told that these were forgotten.
        unnamed
            .into_iter()
            .for_each(|ino| shared.schedule(Chore::Collect(ino)));
        (shared, receiver)
    }

    pub fn lock(&self) -> MutexGuard<'_, Filesystem> {
        // A panic may have left the tree half changed. The journal is whole, and a successor reads it.
        self.filesystem.lock().unwrap_or_else(|_| std::process::exit(1))
    }

    pub fn schedule(&self, chore: Chore) {
        // The process ends with the sweeper, so this fails only on the way out.
        self.chores.send(chore).ok();
    }

    /// The steps that notify the watchers of replaced versions. If there are none, this settles the announcement.
    pub fn old_versions(&self, thread: u32) -> io::Result<OldVersions> {
        let (predecessors, deferred) = self.lock().predecessors(thread)?;
        Ok(OldVersions {
            steps: self.steps_or_settle(thread, predecessors)?,
            deferred,
        })
    }

    /// The same, for the versions that were deferred.
    pub fn resume(
        &self,
        session: SessionId,
        caller: Caller,
        files: &[DeferredFile],
    ) -> io::Result<OldVersions> {
        let predecessors = self.lock().resume(session, caller, files);
        Ok(OldVersions {
            steps: self.steps_or_settle(caller.thread, predecessors)?,
            deferred: Vec::new(),
        })
    }

    fn steps_or_settle(&self, thread: u32, predecessors: Vec<Ino>) -> io::Result<Vec<Step>> {
        let held = self.drop_unused(predecessors)?;
        let steps = versions::steps_for(&self.lock().tree, &held, &self.limits);
        if steps.is_empty() {
            self.settle(thread)?;
        }
        Ok(steps)
    }

    pub fn settle(&self, thread: u32) -> io::Result<()> {
        let (scope, deleted) = self.lock().settle(thread)?;
        // The change is made, whatever becomes of the clean-up.
        if let Err(error) = self.clean_up(scope, deleted.clone()) {
            tracing::warn!(%error, "cannot drop old versions");
            deleted
                .into_iter()
                .for_each(|ino| self.schedule(Chore::Collect(ino)));
        }
        Ok(())
    }

    /// Drops those of the nameless inodes that the kernel no longer holds, and returns the others.
    pub fn drop_unused(&self, unnamed: Vec<Ino>) -> io::Result<Vec<Ino>> {
        let (held, unused): (Vec<_>, Vec<_>) = unnamed.into_iter().partition(|ino| self.kernel.holds(*ino));
        self.lock()
            .tree
            .commit(unused.into_iter().map(Change::Drop).collect())?;
        Ok(held)
    }

    fn clean_up(&self, scope: Ino, deleted: Vec<Ino>) -> io::Result<()> {
        self.drop_unused(deleted)?;
        let tree = &mut self.lock().tree;
        versions::trim(tree, scope, &self.limits)?;
        if tree.compact_step()? || tree.unnamed(scope).next().is_some() {
            self.schedule(Chore::Tidy);
        }
        Ok(())
    }
}
