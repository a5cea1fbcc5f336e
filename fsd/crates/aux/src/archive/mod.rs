//! Unpacks a tar, gzipped tar or zip file into a new directory, and nowhere else.
//!
//! Symbolic links may point anywhere, as a virtualenv's `bin/python` does. They are made last, in
//! directories that are real, so no entry can be written through one.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use tar::EntryType;

#[derive(Clone, Copy)]
pub(crate) struct ArchiveLimits {
    pub bytes: u64,
    pub entries: u64,
}

/// `target` must not exist, and nobody else may be able to write to its parent.
pub(crate) fn unpack(archive: impl Read + Seek, target: &Path, limits: ArchiveLimits) -> Result<()> {
    fs::create_dir(target)?;
    let mut unpacker = Unpacker {
        root: target.canonicalize()?,
        limits,
        bytes: 0,
        entries: 0,
        links: BTreeMap::new(),
    };
    unpacker.make_dirs(Path::new(""))?;
    let mut archive = BufReader::new(archive);
    let mut magic = Vec::new();
    archive.by_ref().take(4).read_to_end(&mut magic)?;
    archive.rewind()?;
    match magic[..] {
        [b'P', b'K', 3 | 5, _] => unpacker.zip(archive)?,
        [0x1f, 0x8b, ..] => unpacker.tar(MultiGzDecoder::new(archive))?,
        _ => unpacker.tar(archive)?,
    }
    ensure!(unpacker.entries > 0, "the archive is empty");
    unpacker.make_links()
}

enum Item<'a> {
    Dir,
    File {
        content: &'a mut dyn Read,
        mode: u32,
        length: u64,
        modified: Option<SystemTime>,
    },
    HardLink(PathBuf),
    Symlink(PathBuf),
}

struct Unpacker {
    root: PathBuf,
    limits: ArchiveLimits,
    bytes: u64,
    entries: u64,
    /// The symbolic links to make, each with its target.
    links: BTreeMap<PathBuf, PathBuf>,
}

impl Unpacker {
    fn tar(&mut self, reader: impl Read) -> Result<()> {
        let mut archive = tar::Archive::new(reader);
        for entry in archive.entries()? {
            // The crate's message would quote the file's bytes.
            let mut entry = entry
                .ok()
                .context("it is damaged, or not a tar, tar.gz or zip archive")?;
            let name = entry.path()?.into_owned();
            let link = entry.link_name()?.unwrap_or_default().into_owned();
            let item = match entry.header().entry_type() {
                EntryType::XGlobalHeader => continue,
                EntryType::Directory => Item::Dir,
                EntryType::Link => Item::HardLink(link),
                EntryType::Symlink => Item::Symlink(link),
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    // Python uses a compiled module only if its source still has the same time.
                    let seconds = entry.header().mtime().ok().map(Duration::from_secs);
                    let modified = seconds.and_then(|seconds| UNIX_EPOCH.checked_add(seconds));
                    Item::File {
                        mode: entry.header().mode()?,
                        length: entry.size(),
                        modified,
                        content: &mut entry,
                    }
                }
                _ => bail!("entry {name:?} is a device or a FIFO"),
            };
            self.place(&name, item)
                .with_context(|| format!("entry {name:?}"))?;
        }
        // Reading on to the end has gzip verify its checksum.
        io::copy(&mut archive.into_inner().take(1 << 20), &mut io::sink()).context("it is damaged")?;
        Ok(())
    }

    fn zip(&mut self, reader: impl Read + Seek) -> Result<()> {
        let mut archive = zip::ZipArchive::new(reader)?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            // Some Windows tools write backslashes.
            let name = entry.name()?.replace('\\', "/");
            let item = if name.ends_with('/') {
                Item::Dir
            } else if entry.is_symlink() {
                Item::Symlink(io::read_to_string(entry.by_ref().take(libc::PATH_MAX as u64))?.into())
            } else {
                let mode = entry.unix_mode().unwrap_or(0);
                Item::File {
                    mode,
                    length: entry.size(),
                    modified: None,
                    content: &mut entry,
                }
            };
            self.place(Path::new(&name), item)
                .with_context(|| format!("entry {name:?}"))?;
        }
        Ok(())
    }

    fn place(&mut self, name: &Path, item: Item<'_>) -> Result<()> {
        self.entries += 1;
        let most = self.limits.entries;
        ensure!(
            self.entries <= most,
            "there are more entries than aux_services.max_archive_entries ({most})"
        );
        let path = self.inside(name)?;
        if let Item::Dir = item {
            return self.make_dirs(name);
        }
        self.make_dirs(name.parent().unwrap_or(name))?;
        // A later entry replaces an earlier one of its name, but not that one's hard links.
        self.links.remove(&path);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            removed => removed?,
        }
        match item {
            Item::Dir => {}
            Item::HardLink(original) => {
                let original = self.inside(&original)?;
                match self.links.get(&original) {
                    Some(target) => self.links.extend([(path, target.clone())]),
                    None => fs::hard_link(original, path)?,
                }
            }
            Item::Symlink(target) => {
                self.links.insert(path, target);
            }
            Item::File {
                content,
                mode,
                length,
                modified,
            } => {
                self.bytes = self.bytes.saturating_add(length);
                let most = self.limits.bytes;
                ensure!(
                    self.bytes <= most,
                    "it unpacks to more than aux_services.max_archive_size ({most} bytes)"
                );
                let mut file = File::create_new(path)?;
                let copied = io::copy(&mut content.take(length.saturating_add(1)), &mut file)?;
                ensure!(copied == length, "it is not as long as its header says");
                // The daemon owns the files, and the service's user must be able to read them.
                file.set_permissions(Permissions::from_mode(if mode & 0o111 == 0 {
                    0o644
                } else {
                    0o755
                }))?;
                if let Some(modified) = modified {
                    file.set_modified(modified)?;
                }
            }
        }
        Ok(())
    }

    fn inside(&self, name: &Path) -> Result<PathBuf> {
        let plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        ensure!(name.components().all(plain), "{name:?} leads outside the archive");
        Ok(self.root.join(name).components().collect())
    }

    /// Modes are set outright: the daemon's umask would keep the service out.
    fn make_dirs(&self, name: &Path) -> Result<()> {
        fs::create_dir_all(self.root.join(name).components().collect::<PathBuf>())?;
        for dir in name.ancestors() {
            fs::set_permissions(self.root.join(dir), Permissions::from_mode(0o755))?;
        }
        Ok(())
    }

    fn make_links(&self) -> Result<()> {
        for (path, target) in &self.links {
            let name = path.strip_prefix(&self.root).unwrap_or(path);
            match symlink(target, path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    bail!("link {name:?} has entries beneath it, which could be written outside the archive");
                }
                made => made.with_context(|| format!("link {name:?}"))?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
