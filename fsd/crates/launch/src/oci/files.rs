//! Rewrites files that belong to the engine.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use anyhow::{Context, Result};
use yarn_sysfs_base::atomic_file::Draft;
use yarn_sysfs_base::dirs::absolute;

/// All or nothing. The owner, the mode and a link to the file stay. A new file gets `new_mode`.
pub(super) fn replace_file(path: &Path, new_mode: u32, content: &[u8]) -> Result<()> {
    let replace = || -> io::Result<()> {
        let mut draft = match path.canonicalize() {
            Ok(target) => {
                let old = target.metadata()?;
                let mut draft = Draft::create(&target, old.mode() & 0o7777)?;
                fchown(draft.file(), Some(old.uid()), Some(old.gid()))?;
                draft
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let target = absolute(path);
                fs::create_dir_all(target.parent().ok_or(ErrorKind::IsADirectory)?)?;
                Draft::create(&target, new_mode)?
            }
            Err(error) => return Err(error),
        };
        draft.file().write_all(content)?;
        draft.commit().map(drop)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
