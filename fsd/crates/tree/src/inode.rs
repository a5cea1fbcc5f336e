//! One version of one file, or one directory.
//!
//! These types are written to the journal, which the next release's server reads after an
//! upgrade. Changing them means raising `journal::FORMAT` and still reading the old one.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// Never reused while the mount lasts.
pub type Ino = u64;

pub const ROOT: Ino = 1;
pub const VERSIONS: Ino = 2;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inode {
    pub ino: Ino,
    pub parent: Ino,
    pub name: SmolStr,
    /// The first inode that had this name. All versions share it, so it is also the name's
    /// position in a listing, which a swap must not move.
    pub lineage: Ino,
    /// The application's directory, or the root. A replaced version counts against this directory's limits.
    pub scope: Ino,
    pub state: State,
    /// Nanoseconds since the epoch.
    pub mtime: u64,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// Visible, but watchers may not have been told.
    Announcing,
    Settled,
    /// Hidden, but watchers may not have been told.
    Removing,
    /// Replaced. It is kept for whoever holds it open, and touched for whoever watches it.
    Retired,
    /// Unlinked, and kept for whoever holds it open. It is still touched while its name has a newer version.
    Deleted,
    /// One reading of a sampled file.
    Sample,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    Dir {
        owner: Option<u32>,
    },
    Inline(#[serde(with = "as_bytes")] Box<[u8]>),
    Blob(Extent),
    Recipe(#[serde(with = "as_bytes")] Box<[u8]>),
    /// Dropped, because its readers held too much.
    Evicted {
        size: u64,
    },
}

/// A place in the blob file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub offset: u64,
    pub size: u64,
}

/// Copies a byte string whole. By default, serde takes it a byte at a time.
mod as_bytes {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytes)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<[u8]>, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Box::from)
    }
}

impl State {
    /// Whether the inode holds its name in its directory.
    pub fn is_named(self) -> bool {
        matches!(self, Self::Announcing | Self::Settled | Self::Removing)
    }
}

impl Inode {
    pub fn is_dir(&self) -> bool {
        matches!(self.content, Content::Dir { .. })
    }

    pub fn size(&self) -> u64 {
        match &self.content {
            Content::Dir { .. } | Content::Recipe(_) => 0,
            Content::Inline(bytes) => bytes.len() as u64,
            Content::Blob(Extent { size, .. }) | Content::Evicted { size } => *size,
        }
    }
}
