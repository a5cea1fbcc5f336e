//! What the announcer and the server say to each other. Both always run the same binary.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::inode::Ino;

/// The hidden directory through which the announcer reaches replaced versions, by inode number.
pub const VERSIONS_DIR: &str = ".versions";

/// Names in one directory, in the order in which they must change.
pub type Entries = Vec<(String, Patch)>;

/// What a name should hold. Only what differs from the tree is changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Patch {
    File(Bytes),
    /// A file with the content of the one listed before it, kept once in memory.
    SameAsPrevious,
    /// A file whose content is made from this recipe when somebody looks, and which raises no events.
    Sampled(Bytes),
    /// A file that keeps its inode, so that a bind of it stays current. It raises no events when it changes.
    InPlace(Bytes),
    Dir {
        /// Only this uid may enter.
        owner: Option<u32>,
        entries: Entries,
        /// Whether names that are not listed are removed.
        exact: bool,
    },
    /// Changes inside a directory that must exist.
    Within(Entries),
    Absent,
}

/// The thread that will make an announcement's system calls.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Caller {
    pub process: u32,
    pub thread: u32,
    pub cpu: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Prepares a change for one thread to make. The reply is a `Vec<Step>`.
    Stage { caller: Caller, entries: Entries },
    /// The steps are done. The reply is [`OldVersions`]. If it has no steps, the change has settled.
    OldVersions,
    /// Begins to touch the versions that were deferred. The reply is as for `OldVersions`.
    Resume {
        caller: Caller,
        files: Vec<DeferredFile>,
    },
    /// Those steps are done too. The reply is `()`.
    Settle,
    /// The reply is the names in this directory of the root.
    List(String),
}

pub type Reply<T> = Result<T, String>;

/// What is owed to the watchers of replaced versions.
#[derive(Default, Serialize, Deserialize)]
pub struct OldVersions {
    pub steps: Vec<Step>,
    pub deferred: Vec<DeferredFile>,
}

/// A new version, whose many older ones have yet to be touched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeferredFile {
    pub ino: Ino,
    pub parent: Ino,
    pub name: SmolStr,
}

/// A system call for the announcer to make, on a path from the root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// Makes a directory appear, with everything in it.
    MakeDir(String),
    /// Swaps the staged version in, and touches it.
    Write(String),
    /// The same for a file that is being read. Its reader then finds the content in the kernel's cache.
    WriteAndReadAhead(String),
    Unlink(String),
    RemoveDir(String),
    TouchVersion(Ino),
    UnlinkVersion(Ino),
}
