//! Orders the system calls of an announcement.
//!
//! Files become visible in the patch's order. A file whose name the kernel has not cached can be swapped with
//! no system call. It is swapped along with the next file that needs one, and its events come after all the
//! others.

use std::collections::{HashMap, HashSet};

use smol_str::SmolStr;

use crate::inode::Ino;
use crate::protocol::Step;

/// A directory, and a name in it.
pub type Name = (Ino, SmolStr);

#[derive(Default)]
pub struct Schedule {
    steps: Vec<Step>,
    late_steps: Vec<Step>,
    /// Uncached files, until the next step takes them along.
    waiting: Vec<(Name, Step)>,
    swapped_with: HashMap<Name, Vec<Name>>,
    /// The versions that uncached files replace. Their names must stay uncached.
    pub outgoing: HashSet<Ino>,
}

impl Schedule {
    pub fn push(&mut self, name: Name, step: Step) {
        if !self.waiting.is_empty() {
            let (names, steps): (Vec<_>, Vec<_>) = self.waiting.drain(..).unzip();
            self.swapped_with.insert(name, names);
            self.late_steps.extend(steps);
        }
        self.steps.push(step);
    }

    pub fn push_uncached(&mut self, name: Name, step: Step, replaced: Ino) {
        self.waiting.push((name, step));
        self.outgoing.insert(replaced);
    }

    pub fn finish(&mut self) -> Vec<Step> {
        if let Some((name, step)) = self.waiting.pop() {
            self.push(name, step);
        }
        self.steps.drain(..).chain(self.late_steps.drain(..)).collect()
    }

    /// The names to swap just before this one.
    pub fn take_earlier(&mut self, name: &Name) -> Vec<Name> {
        self.swapped_with.remove(name).unwrap_or_default()
    }
}
