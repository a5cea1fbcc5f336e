//! The user that programs and Java services run as, and the files that pass between it and the daemon.
//!
//! Under a daemon that is not root, this is the daemon's own user, so nothing here keeps a service
//! from the daemon's state or its API.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::Uid;
use yarn_sysfs_base::accounts;
use yarn_sysfs_base::atomic_file::Draft;

/// Methods that take a path block.
#[derive(Clone, Debug)]
pub(crate) struct ServiceUser {
    pub name: String,
    pub uid: u32,
    /// The group to give files to. `None` when the user is the daemon's own.
    pub other_gid: Option<u32>,
}

impl ServiceUser {
    pub async fn find(configured: Option<&str>) -> Result<Self> {
        let own = Uid::effective();
        let look_up = |name| accounts::by_name(name, own.as_raw());
        let user = match configured {
            Some(name) => look_up(name)
                .await?
                .with_context(|| format!("aux_services.user: there is no user {name:?}"))?,
            None if own.is_root() => match look_up("yarn").await? {
                Some(yarn) => yarn,
                None => look_up("nobody")
                    .await?
                    .context("set aux_services.user to a user other than root")?,
            },
            None => {
                let uid = own.as_raw();
                return Ok(Self {
                    name: accounts::label(uid).await,
                    uid,
                    other_gid: None,
                });
            }
        };
        ensure!(
            !user.uid.is_root(),
            "aux_services.user: services may not run as root"
        );
        ensure!(
            own.is_root() || user.uid == own,
            "aux_services.user: a daemon that is not root runs services only as its own user"
        );
        let other_gid = (user.uid != own).then_some(user.gid.as_raw());
        Ok(Self {
            name: user.name,
            uid: user.uid.as_raw(),
            other_gid,
        })
    }

    pub fn give(&self, file: &File) -> io::Result<()> {
        self.other_gid
            .map_or(Ok(()), |gid| fchown(file, Some(self.uid), Some(gid)))
    }

    /// Replaces `path` with a file that only this user can read, and returns it open at its end.
    pub fn write_private(&self, path: &Path, bytes: &[u8]) -> io::Result<File> {
        let mut draft = Draft::create(path, 0o600)?;
        self.give(draft.file())?;
        draft.file().write_all(bytes)?;
        // After a power cut the service starts again, and the file is written again.
        draft.commit_unsynced()
    }

    /// Reads a small file that the service made. A missing one reads as empty.
    pub fn read_report(&self, path: &Path, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let opened = open_untrusted(path).with_context(|| format!("cannot read {}", path.display()))?;
        if let Some(file) = opened {
            let metadata = file.metadata()?;
            if !metadata.is_file() || metadata.uid() != self.uid || metadata.len() > limit {
                bail!(
                    "{} must be a file of {}'s own, of at most {limit} bytes",
                    path.display(),
                    self.name
                );
            }
            file.take(limit).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// The directory whose mode seems to keep this user from `path`.
    pub fn closed_ancestor<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let gid = self.other_gid?;
        let is_closed = |dir: Metadata| {
            let search_bit = if dir.gid() == gid { 0o010 } else { 0o001 };
            dir.is_dir() && dir.uid() != self.uid && dir.mode() & search_bit == 0
        };
        path.ancestors().find(|dir| dir.metadata().is_ok_and(is_closed))
    }
}

/// Follows no link, and waits for no FIFO. `None` if there is no such file.
pub(crate) fn open_untrusted(path: &Path) -> io::Result<Option<File>> {
    match File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}
