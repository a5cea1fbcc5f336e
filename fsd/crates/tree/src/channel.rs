//! The connection between an announcer and the server.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::protocol::{Entries, Patch, Request};

/// From this size on, a copy costs more than a system call.
const ATTACHED_BYTES: usize = 32 << 10;

/// A request, less the large files in it. Those follow its bytes, so that neither side has to copy them.
#[derive(Serialize, Deserialize)]
pub struct Packed {
    request: Request,
    /// Of each of [`Request::files`]. A small one has stayed in its place, and has 0.
    sizes: Vec<usize>,
    #[serde(skip)]
    attached: Vec<Bytes>,
}

impl Request {
    pub fn pack(mut self) -> Packed {
        let take_large = |file: &mut Bytes| {
            if file.len() < ATTACHED_BYTES {
                Bytes::new()
            } else {
                std::mem::take(file)
            }
        };
        let mut attached: Vec<_> = self.files().into_iter().map(take_large).collect();
        let sizes = attached.iter().map(Bytes::len).collect();
        attached.retain(|file| !file.is_empty());
        Packed {
            request: self,
            sizes,
            attached,
        }
    }

    fn files(&mut self) -> Vec<&mut Bytes> {
        fn collect<'a>(entries: &'a mut Entries, files: &mut Vec<&'a mut Bytes>) {
            for (_, patch) in entries {
                match patch {
                    Patch::File(bytes) | Patch::InPlace(bytes) => files.push(bytes),
                    Patch::Dir { entries, .. } | Patch::Within(entries) => collect(entries, files),
                    Patch::SameAsPrevious | Patch::Sampled(_) | Patch::Absent => {}
                }
            }
        }
        let mut files = Vec::new();
        if let Self::Stage { entries, .. } = self {
            collect(entries, &mut files);
        }
        files
    }
}

/// Messages on a stream, each behind its length.
pub struct Channel(BufReader<UnixStream>);

impl Channel {
    pub fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream))
    }

    pub fn send_request(&mut self, packed: &Packed) -> io::Result<()> {
        self.send(packed)?;
        packed
            .attached
            .iter()
            .try_for_each(|file| self.0.get_mut().write_all(file))
    }

    pub fn receive_request(&mut self) -> io::Result<Request> {
        let Packed {
            mut request, sizes, ..
        } = self.receive()?;
        for (file, size) in request
            .files()
            .into_iter()
            .zip(sizes)
            .filter(|(_, size)| *size > 0)
        {
            *file = self.read(size as u64)?.into();
        }
        Ok(request)
    }

    pub fn send<T: Serialize>(&mut self, message: &T) -> io::Result<()> {
        let length = postcard::experimental::serialized_size(message).map_err(io::Error::other)?;
        let mut frame = Vec::new();
        frame.try_reserve_exact(8 + length)?;
        frame.extend((length as u64).to_le_bytes());
        self.0
            .get_mut()
            .write_all(&postcard::to_extend(message, frame).map_err(io::Error::other)?)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut length = [0; 8];
        self.0.read_exact(&mut length)?;
        postcard::from_bytes(&self.read(u64::from_le_bytes(length))?).map_err(io::Error::other)
    }

    fn read(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length as usize)?;
        (&mut self.0).take(length).read_to_end(&mut bytes)?;
        // An agent that was killed may have sent only a part.
        if bytes.len() as u64 == length {
            Ok(bytes)
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }
}
