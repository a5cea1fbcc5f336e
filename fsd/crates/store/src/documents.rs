//! Service documents on disk: one line of JSON with a checksum, then the document's own bytes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::unless_missing;
use yarn_sysfs_client::AppId;

use crate::backlog::{Backlog, PendingWrite};
use crate::error::{StoreError, failed};
use crate::files;
use crate::written::{self, Written};

const DOCUMENTS: &str = "documents";
/// The header is padded to this length, so that a file's size tells its document's.
const HEADER_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DocumentHeader {
    pub bytes: u64,
    pub crc32: u32,
    /// In microseconds since the epoch. Format 1.0 has none, and then the file's mtime serves.
    #[serde(rename = "v", default)]
    pub version: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum StoredDocument {
    Sound(Bytes),
    Damaged,
    Missing,
}

/// Each method blocks, but for [`Documents::remove_eventually`].
pub struct Documents(pub(crate) Arc<Backlog>);

impl Documents {
    pub fn write(&self, app: &AppId, header: DocumentHeader, document: Bytes) -> Result<Written, StoreError> {
        let path = self.path(app);
        let header = serde_json::to_string(&header).map_err(|error| failed("write", &path)(error.into()))?;
        let parts = vec![format!("{header:<0$}\n", HEADER_BYTES - 1).into(), document];
        Written::new(&self.0, &path, parts)
    }

    pub fn read(&self, app: &AppId) -> Result<StoredDocument, StoreError> {
        Ok(match self.0.read(&self.path(app))? {
            Some(file) => verified(file.into()).map_or(StoredDocument::Damaged, StoredDocument::Sound),
            None => StoredDocument::Missing,
        })
    }

    /// Whether the document still waits for the disk.
    pub fn is_unsaved(&self, app: &AppId) -> bool {
        self.0.waiting_for(&self.path(app)).is_some()
    }

    pub fn remove_eventually(&self, app: &AppId) -> PendingWrite {
        self.0.add(self.path(app), None)
    }

    pub fn set_aside(&self, app: &AppId, why: &str) -> Result<(), StoreError> {
        self.0.disk.set_aside(&self.path(app), why)
    }

    /// Keeps a document whose application is gone from passing to the next owner of its name.
    pub fn clear(&self, app: &AppId) -> Result<(), StoreError> {
        let path = self.path(app);
        let sequence = self.0.next_sequence();
        let file = self.0.lock(&path)?;
        if self.is_unsaved(app) {
            self.0.disk.store(&path, &None)?;
            self.0.supersede(&file, sequence)
        } else if path.try_exists().map_err(failed("read", &path))? {
            self.set_aside(app, "its application has no record")
        } else {
            Ok(())
        }
    }

    /// The header of each document. That of a damaged one may be wrong, which [`Documents::read`] finds.
    pub fn headers(&self) -> Result<HashMap<AppId, DocumentHeader>, StoreError> {
        let mut headers = HashMap::new();
        for path in self.0.list(&self.directory())? {
            let Ok(app) = files::name(&path).parse() else {
                continue;
            };
            let header = match self.0.waiting_for(&path) {
                Some(content) => content.and_then(|parts| Some(split_header(parts.first()?)?.0)),
                None => unless_missing(read_header(&path)).map_err(failed("read", &path))?,
            };
            headers.extend(header.map(|header| (app, header)));
        }
        Ok(headers)
    }

    /// Takes up each whole draft that a crash left.
    pub(crate) fn recover(&self) -> Result<(), StoreError> {
        written::recover(&self.0, &self.directory(), |file| {
            verified(file.clone()).is_some()
        })
    }

    fn directory(&self) -> PathBuf {
        self.0.disk.root.join(DOCUMENTS)
    }

    fn path(&self, app: &AppId) -> PathBuf {
        self.directory().join(app.as_str())
    }
}

pub fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

fn read_header(path: &Path) -> io::Result<DocumentHeader> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let mut start = Vec::with_capacity(HEADER_BYTES);
    file.take(HEADER_BYTES as u64).read_to_end(&mut start)?;
    let mut header = split_header(&start).map(|(header, _)| header).unwrap_or_default();
    header.bytes = metadata.len().saturating_sub(HEADER_BYTES as u64);
    if header.version == 0 {
        header.version = metadata.mtime().max(0) as u64 * 1_000_000 + metadata.mtime_nsec() as u64 / 1000;
    }
    Ok(header)
}

/// The header, and where the document begins.
fn split_header(file: &[u8]) -> Option<(DocumentHeader, usize)> {
    let end = file.iter().position(|&byte| byte == b'\n')?;
    Some((serde_json::from_slice(&file[..end]).ok()?, end + 1))
}

fn verified(file: Bytes) -> Option<Bytes> {
    let (header, start) = split_header(&file)?;
    let document = file.slice(start..);
    (document.len() as u64 == header.bytes && checksum(&document) == header.crc32).then_some(document)
}
