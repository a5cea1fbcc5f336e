//! Opens a local file, checking each directory and link on the way to it.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use yarn_sysfs_base::accounts;

use super::trust::{Stat, Trust};

const MAX_LINKS: usize = 40;

pub(super) fn open(path: &Path, trust: &Trust) -> Result<File> {
    let real = resolve(path, trust)?;
    // Without O_NONBLOCK, a FIFO in the file's place would hang the open.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags).open(&real);
    let file = file.with_context(|| format!("cannot open {}", real.display()))?;
    let metadata = file.metadata()?;
    ensure!(metadata.is_file(), "{} is not a regular file", real.display());
    trust.check(&real.to_string_lossy(), &stat_of(&metadata))?;
    Ok(file)
}

/// The path without links, if all of it is trusted.
pub(super) fn resolve(path: &Path, trust: &Trust) -> Result<PathBuf> {
    // A user namespace shows the host's root as the overflow uid, and so does its `/`.
    let mut trust = trust.clone();
    trust.0.insert(user_name(fs::metadata("/")?.uid()));
    walk(path, |step, metadata| {
        let subject = if step == path {
            "it".into()
        } else {
            step.display().to_string()
        };
        let metadata = metadata.as_ref().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => anyhow!("{subject} is missing"),
            _ => anyhow!("{subject} is out of reach: {error}"),
        })?;
        let (step, stat) = (step.to_string_lossy(), stat_of(metadata));
        if metadata.is_symlink() {
            trust.check_owner(&step, &stat.owner)
        } else {
            trust.check(&step, &stat)
        }
    })
}

/// The names whose replacement would change what `path` leads to: each link on the way, and the
/// file itself or else the first step that is missing.
pub(crate) fn symlink_hops(path: &Path) -> Vec<PathBuf> {
    let mut points = Vec::new();
    let end = walk(path, |step, metadata| {
        if metadata.as_ref().map_or(true, Metadata::is_symlink) {
            points.push(step.to_owned());
        }
        Ok(())
    });
    points.extend(end);
    points
}

/// Visits each step from `/`, following links as the kernel would.
fn walk(path: &Path, mut visit: impl FnMut(&Path, &io::Result<Metadata>) -> Result<()>) -> Result<PathBuf> {
    let mut here = PathBuf::new();
    let mut ahead = std::path::absolute(path)?;
    let mut links = 0;
    loop {
        let mut components = ahead.components();
        let Some(component) = components.next() else {
            return Ok(here);
        };
        let mut rest = components.as_path().to_owned();
        match component {
            Component::ParentDir => drop(here.pop()),
            Component::CurDir | Component::Prefix(_) => {}
            Component::RootDir | Component::Normal(_) => {
                here.push(component);
                let metadata = fs::symlink_metadata(&here);
                visit(&here, &metadata)?;
                if metadata?.is_symlink() {
                    links += 1;
                    ensure!(
                        links <= MAX_LINKS,
                        "{} is a loop of symbolic links",
                        here.display()
                    );
                    rest = fs::read_link(&here)?.join(rest);
                    here.pop();
                }
            }
        }
        ahead = rest;
    }
}

fn stat_of(metadata: &Metadata) -> Stat {
    Stat {
        owner: user_name(metadata.uid()),
        mode: metadata.mode() & 0o7777,
        is_dir: metadata.is_dir(),
        length: metadata.len(),
        modified: metadata.mtime().unsigned_abs(),
    }
}

/// The number stands in for a uid that has no name.
pub(crate) fn user_name(uid: u32) -> String {
    accounts::label_blocking(uid)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn chmod(path: &Path, mode: u32) {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }

    #[test]
    fn every_step_behind_a_link_is_checked() {
        let root = tempfile::tempdir().unwrap();
        let (dir, link) = (root.path().join("real"), root.path().join("link"));
        let file = dir.join("m.json");
        fs::create_dir(&dir).unwrap();
        fs::write(&file, "").unwrap();
        symlink("real/../real/m.json", &link).unwrap();
        chmod(root.path(), 0o700);
        let trust = Trust([user_name(nix::unistd::geteuid().as_raw())].into());
        let rows = [
            (0o755, 0o644, None),
            (0o1777, 0o644, None),
            (0o775, 0o644, Some(&dir)),
            (0o755, 0o1646, Some(&file)),
        ];
        for (dir_mode, file_mode, culprit) in rows {
            chmod(&dir, dir_mode);
            chmod(&file, file_mode);
            match (open(&link, &trust), culprit) {
                (Ok(_), None) => {}
                (Err(error), Some(path)) => {
                    assert!(
                        error.to_string().contains(&format!("write {} (", path.display())),
                        "{error}"
                    );
                }
                (outcome, _) => panic!("{dir_mode:o} {file_mode:o}: {outcome:?}"),
            }
        }
        assert_eq!(symlink_hops(&link), [link.clone(), file.clone()]);
        fs::remove_dir_all(&dir).unwrap();
        assert_eq!(symlink_hops(&link), [link.clone(), dir.clone()]);
        symlink("link", &dir).unwrap();
        assert!(open(&link, &trust).unwrap_err().to_string().contains("loop"));
    }
}
