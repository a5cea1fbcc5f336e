//! Which files are being read, as far as the kernel's look-ups tell.
//!
//! A new version's name is left out of the kernel's cache, so that the next one can be swapped in with no
//! system call. A look-up shows that the file has a reader, and then its next versions are cached at once.

use std::collections::{HashMap, HashSet};

use crate::inode::Ino;

/// A cached name hides whether it still has a reader. So after this many versions, one is left uncached again.
const VERSIONS_PER_LOOKUP: u8 = if cfg!(test) { 2 } else { 32 };

/// A new server knows nothing, and so takes every name for cached. That is the safe side.
#[derive(Default)]
pub struct Demand {
    uncached: HashSet<Ino>,
    /// How many more versions of each file are cached at once.
    cached_successors: HashMap<Ino, u8>,
}

impl Demand {
    pub fn is_uncached(&self, file: Ino) -> bool {
        self.uncached.contains(&file)
    }

    /// 0 if the next version is not to be cached.
    pub fn cached_successors(&self, file: Ino) -> u8 {
        self.cached_successors.get(&file).copied().unwrap_or(0)
    }

    pub fn note_lookup(&mut self, file: Ino) {
        if self.uncached.remove(&file) {
            self.cached_successors.insert(file, VERSIONS_PER_LOOKUP);
        }
    }

    /// `cached_versions` counts this one, and is what the version before it had left.
    pub fn note_version(&mut self, file: Ino, cached_versions: u8) {
        match cached_versions.checked_sub(1) {
            Some(left) => drop(self.cached_successors.insert(file, left)),
            None => drop(self.uncached.insert(file)),
        }
    }

    pub fn forget(&mut self, file: Ino) {
        self.uncached.remove(&file);
        self.cached_successors.remove(&file);
    }
}
