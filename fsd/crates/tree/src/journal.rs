//! The tree's inodes, as a log in shared memory that the supervisor keeps for the next server.
//!
//! A file is a header and then frames, each one whole transaction. There are two files. When the
//! log has grown too long, a snapshot is written to the other one, a part at a time. Transactions
//! go to both files meanwhile. The snapshot's header is written last, and makes it the log.

use std::fs::File;
use std::io::{self, BufReader, Read};

use serde::{Deserialize, Serialize};

use crate::inode::{Content, Ino, Inode, State};
use crate::memory::SharedMemory;

const FORMAT: u64 = 1;
const HEADER_BYTES: u64 = 16;
const LENGTH_BYTES: usize = 4;
const SMALLEST_TO_COMPACT: u64 = 64 << 10;
/// What the numbers of an inode take in a record, on a node that has run for long.
const RECORD_OVERHEAD: u64 = 36;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    Put(Inode),
    Mark(Ino, State),
    Drop(Ino),
    /// Keeps the numbers of dropped inodes from being used again.
    NextIno(Ino),
}

pub struct Journal {
    log: LogFile,
    spare: LogFile,
    generation: u64,
    /// While a snapshot is being written: the first inode that it still lacks.
    snapshot_cursor: Option<Ino>,
}

struct LogFile {
    memory: Box<dyn SharedMemory>,
    end: u64,
    /// Whether part of a frame may lie past `end`. A shorter frame would not cover it.
    is_torn: bool,
}

/// About how many bytes an inode takes in the journal.
pub fn record_size(inode: &Inode) -> u64 {
    let content = match &inode.content {
        Content::Inline(bytes) | Content::Recipe(bytes) => bytes.len(),
        _ => 8,
    };
    RECORD_OVERHEAD + (inode.name.len() + content) as u64
}

/// Fails if this release cannot read the tree that a running daemon holds.
pub fn check_format(files: &[File; 2]) -> io::Result<()> {
    files.iter().try_for_each(|file| generation(file).map(drop))
}

/// 0 for a file that holds no finished snapshot.
fn generation(memory: &dyn SharedMemory) -> io::Result<u64> {
    let mut header = [[0; 8]; 2];
    match memory.read(0, header.as_flattened_mut()) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(0),
        read => read?,
    }
    match header.map(u64::from_le_bytes) {
        [0 | FORMAT, generation] => Ok(generation),
        [other, _] => Err(io::Error::other(format!(
            "the live tree has format {other}, and this release reads {FORMAT}"
        ))),
    }
}

impl Journal {
    /// Passes every recorded change to `replay`, in order. It needs no new shared memory unless the tree is new.
    pub fn open(files: [Box<dyn SharedMemory>; 2], replay: impl FnMut(Change)) -> io::Result<Self> {
        let [first, second] = files.map(|memory| LogFile {
            memory,
            end: HEADER_BYTES,
            is_torn: true,
        });
        let generations = [generation(&*first.memory)?, generation(&*second.memory)?];
        let (log, spare) = if generations[1] > generations[0] {
            (second, first)
        } else {
            (first, second)
        };
        let generation = generations[0].max(generations[1]);
        let mut journal = Self {
            log,
            spare,
            generation,
            snapshot_cursor: None,
        };
        journal.spare.clear()?;
        if generation == 0 {
            journal.finish_snapshot()?;
        } else {
            journal.log.replay(replay)?;
        }
        Ok(journal)
    }

    pub fn append(&mut self, transaction: &[Change]) -> io::Result<()> {
        let frame = frame(transaction)?;
        self.log.append(&frame)?;
        if self.snapshot_cursor.is_some() && self.spare.append(&frame).is_err() {
            self.abandon_snapshot();
        }
        Ok(())
    }

    /// The first inode to pass to [`Journal::extend_snapshot`], if a snapshot is under way or due.
    ///
    /// One is due when the log is half as long again as the snapshot would be.
    pub fn next_in_snapshot(&self, snapshot_size: u64) -> Option<Ino> {
        let is_due = self.log.end > SMALLEST_TO_COMPACT.max(snapshot_size + snapshot_size / 2);
        self.snapshot_cursor.or(is_due.then_some(0))
    }

    /// Adds a part to the snapshot. `next` is the inode that follows it, and `None` after the last part.
    pub fn extend_snapshot(&mut self, part: &[Change], next: Option<Ino>) -> io::Result<()> {
        let mut extend = || {
            if self.snapshot_cursor.is_none() {
                self.spare.clear()?;
            }
            self.spare.append(&frame(part)?)?;
            self.snapshot_cursor = next;
            if next.is_none() {
                self.finish_snapshot()
            } else {
                Ok(())
            }
        };
        extend().inspect_err(|_| self.abandon_snapshot())
    }

    fn finish_snapshot(&mut self) -> io::Result<()> {
        let generation = self.generation.checked_add(1).ok_or(io::ErrorKind::InvalidData)?;
        // The header lies within one page, so the kernel writes all of it or none.
        self.spare
            .memory
            .write(0, [FORMAT, generation].map(u64::to_le_bytes).as_flattened())?;
        self.generation = generation;
        std::mem::swap(&mut self.log, &mut self.spare);
        self.abandon_snapshot();
        Ok(())
    }

    fn abandon_snapshot(&mut self) {
        self.snapshot_cursor = None;
        // Only memory is at stake: the next snapshot begins by clearing the file again.
        if let Err(error) = self.spare.clear() {
            tracing::warn!(%error, "cannot give back the memory of an old journal");
        }
    }
}

impl LogFile {
    fn clear(&mut self) -> io::Result<()> {
        self.memory.truncate(0)?;
        self.end = HEADER_BYTES;
        self.is_torn = false;
        Ok(())
    }

    fn append(&mut self, frame: &[u8]) -> io::Result<()> {
        if self.is_torn {
            self.memory.truncate(self.end)?;
        }
        let written = self.memory.write(self.end, frame);
        self.is_torn = written.is_err();
        written?;
        self.end += frame.len() as u64;
        Ok(())
    }

    fn replay(&mut self, mut replay: impl FnMut(Change)) -> io::Result<()> {
        let size = self.memory.size()?;
        let mut reader = BufReader::with_capacity(
            64 << 10,
            Reader {
                memory: &*self.memory,
                offset: self.end,
                size,
            },
        );
        let mut frame = Vec::new();
        // A kill can cut the last frame short. Nobody was told of its transaction.
        while let Some(left) = size.checked_sub(self.end + LENGTH_BYTES as u64) {
            let mut length = [0; LENGTH_BYTES];
            reader.read_exact(&mut length)?;
            let length = u32::from_le_bytes(length);
            if u64::from(length) > left {
                break;
            }
            frame.resize(length as usize, 0);
            reader.read_exact(&mut frame)?;
            let transaction: Vec<Change> = postcard::from_bytes(&frame).map_err(|error| {
                io::Error::other(format!("the journal is damaged at byte {}: {error}", self.end))
            })?;
            transaction.into_iter().for_each(&mut replay);
            self.end += (LENGTH_BYTES + frame.len()) as u64;
        }
        Ok(())
    }
}

struct Reader<'a> {
    memory: &'a dyn SharedMemory,
    offset: u64,
    size: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min((self.size - self.offset) as usize);
        self.memory.read(self.offset, &mut buffer[..length])?;
        self.offset += length as u64;
        Ok(length)
    }
}

fn frame(transaction: &[Change]) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(transaction, vec![0; LENGTH_BYTES]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - LENGTH_BYTES).map_err(io::Error::other)?;
    frame[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}
