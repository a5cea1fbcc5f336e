//! File contents, in shared memory that the supervisor keeps for the next server.
//!
//! Offsets only grow. A blob's pages are given back when its last user releases it.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use crate::inode::{Content, Extent};
use crate::memory::SharedMemory;

/// Smaller contents stay in their inode, where they do not take a whole page.
const INLINE_BYTES: usize = 1024;

pub struct Blobs {
    memory: Box<dyn SharedMemory>,
    end: u64,
    /// By offset: the size, and how many inodes use it.
    users: BTreeMap<u64, (u64, u32)>,
}

fn page_aligned(offset: u64) -> u64 {
    offset.next_multiple_of(rustix::param::page_size() as u64)
}

impl Blobs {
    /// Keeps the contents `in_use`, and gives back what a server that crashed had staged or not yet freed.
    pub fn open<'a>(
        memory: Box<dyn SharedMemory>,
        in_use: impl Iterator<Item = &'a Content>,
    ) -> io::Result<Self> {
        let mut blobs = Self {
            end: page_aligned(memory.size()?),
            memory,
            users: BTreeMap::new(),
        };
        in_use.for_each(|content| blobs.retain(content));
        let extents = blobs.users.iter().map(|(offset, (size, _))| (*offset, *size));
        let mut gap_start = 0;
        for (offset, size) in extents.chain([(blobs.end, 0)]) {
            if gap_start < offset && blobs.memory.has_data(gap_start..offset)? {
                blobs.free(gap_start..offset);
            }
            gap_start = page_aligned(offset + size);
        }
        Ok(blobs)
    }

    /// The caller holds one use of the result.
    pub fn store(&mut self, bytes: &[u8]) -> io::Result<Content> {
        if bytes.len() <= INLINE_BYTES {
            return Ok(Content::Inline(bytes.into()));
        }
        let extent = Extent {
            offset: self.end,
            size: bytes.len() as u64,
        };
        self.end = page_aligned(extent.offset + extent.size);
        self.memory
            .write(extent.offset, bytes)
            .inspect_err(|_| self.free(extent.offset..self.end))?;
        let content = Content::Blob(extent);
        self.retain(&content);
        Ok(content)
    }

    pub fn retain(&mut self, content: &Content) {
        if let Content::Blob(Extent { offset, size }) = content {
            self.users.entry(*offset).or_insert((*size, 0)).1 += 1;
        }
    }

    pub fn release(&mut self, content: &Content) {
        let Content::Blob(Extent { offset, size }) = *content else {
            return;
        };
        let Some((_, users)) = self.users.get_mut(&offset) else {
            return;
        };
        *users -= 1;
        if *users == 0 {
            self.users.remove(&offset);
            self.free(offset..page_aligned(offset + size));
        }
    }

    /// Up to `size` bytes from `offset`, or `None` for a content that has no bytes.
    pub fn read(&self, content: &Content, offset: u64, size: u64) -> io::Result<Option<Vec<u8>>> {
        let range =
            |length: u64| offset.min(length) as usize..offset.saturating_add(size).min(length) as usize;
        Ok(match content {
            Content::Inline(bytes) => Some(bytes[range(bytes.len() as u64)].to_vec()),
            Content::Blob(extent) => {
                let range = range(extent.size);
                let mut bytes = vec![0; range.len()];
                self.memory.read(extent.offset + range.start as u64, &mut bytes)?;
                Some(bytes)
            }
            _ => None,
        })
    }

    pub fn is_equal(&self, content: &Content, bytes: &[u8]) -> io::Result<bool> {
        const CHUNK: usize = 32 << 10;
        match content {
            Content::Inline(inline) => Ok(**inline == *bytes),
            Content::Blob(extent) if extent.size == bytes.len() as u64 => {
                let mut buffer = [0; CHUNK];
                for (index, chunk) in bytes.chunks(CHUNK).enumerate() {
                    let stored = &mut buffer[..chunk.len()];
                    self.memory.read(extent.offset + (index * CHUNK) as u64, stored)?;
                    if stored != chunk {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    fn free(&self, range: Range<u64>) {
        if let Err(error) = self.memory.free(range) {
            tracing::warn!(%error, "cannot give back the memory of an old version");
        }
    }
}
