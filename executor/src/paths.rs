//! Opens and compares paths without following links.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use crate::error::Untrusted;

/// Opens `path` from `dir`. A symbolic link anywhere in it is an error. A new file is private.
pub fn open_at(dir: impl AsFd, path: impl AsRef<Path>, flags: OFlags) -> io::Result<OwnedFd> {
    let mode = if flags.contains(OFlags::CREATE) {
        Mode::RUSR | Mode::WUSR
    } else {
        Mode::empty()
    };
    openat2(
        dir,
        path.as_ref(),
        flags | OFlags::CLOEXEC,
        mode,
        ResolveFlags::NO_SYMLINKS,
    )
    .map_err(|errno| match errno {
        Errno::LOOP => io::Error::other("the path holds a symbolic link"),
        other => other.into(),
    })
}

/// A handle that names a directory. Getting it asks nothing of the directory's own filesystem.
pub fn open_dir(path: &Path) -> io::Result<OwnedFd> {
    open_at(CWD, path, OFlags::PATH | OFlags::DIRECTORY)
}

/// Names the open file itself, for the few calls that take no descriptor.
pub fn of_descriptor(file: impl AsFd) -> PathBuf {
    format!("/proc/thread-self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// Which symbolic links [`resolve`] follows.
#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    Any,
    /// Only those in a directory that nobody but root can change.
    OnlyRoots,
}

/// The absolute `path` with its links replaced by their targets.
pub fn resolve(path: &Path, links: Links) -> io::Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let first_link = path.ancestors().filter(|prefix| prefix.is_symlink()).last();
        let Some((link, dir)) = first_link.and_then(|link| Some((link, link.parent()?))) else {
            return Ok(path);
        };
        if links == Links::OnlyRoots && check_roots_own(dir).is_err() {
            return Err(io::Error::other(format!(
                "{link:?} is a symbolic link that users other than root can change; replace it with a directory or a bind mount"
            )));
        }
        let rest = path.strip_prefix(link).map_err(io::Error::other)?;
        path = dir.join(fs::read_link(link)?).iter().chain(rest).collect();
    }
    Err(Errno::LOOP.into())
}

/// Checks that only root can change `path` and the directories above it, and that none is a link.
pub fn check_roots_own(path: &Path) -> Result<fs::Metadata, Untrusted> {
    // From `/` downwards: once a directory is known to be root's alone, nobody can swap its entries.
    if let Some(parent) = path.parent() {
        check_roots_own(parent)?;
    }
    let unreadable = |error| Untrusted::Unreadable(path.into(), error);
    let file = fs::File::from(open_at(CWD, path, OFlags::PATH).map_err(unreadable)?);
    let status = file.metadata().map_err(unreadable)?;
    if status.uid() != 0 {
        return Err(Untrusted::Owner(path.into()));
    }
    if status.mode() & 0o022 != 0 {
        return Err(Untrusted::Mode(path.into()));
    }
    Ok(status)
}

/// Whether `path` is absolute and never steps upwards.
pub fn is_plain(path: &Path) -> bool {
    path.is_absolute() && path.components().all(|part| part != Component::ParentDir)
}

/// Whether the plain `path` is `root` or lies beneath it. A `*` in `root` stands for any one name.
pub fn is_beneath(path: &Path, root: &Path) -> bool {
    let mut parts = path.components();
    root.components().all(|wanted| {
        parts
            .next()
            .is_some_and(|part| part == wanted || wanted.as_os_str() == "*")
    })
}

/// Whether `name` is one harmless word: a safe file name, and a safe argument to `tc` and `nft`.
pub fn is_word(name: &str) -> bool {
    name.len() <= 200
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn roots_match_whole_names() {
        for (path, root, beneath) in [
            ("/a/b", "/a/b", true),
            ("/a/b/c", "/a/b", true),
            ("/a/bc", "/a/b", false),
            ("/a", "/a/b", false),
            ("/a/cpu,cpuacct/b/c", "/a/*/b", true),
            ("/a/x/y/b", "/a/*/b", false),
        ] {
            assert_eq!(
                is_beneath(path.as_ref(), root.as_ref()),
                beneath,
                "{path} in {root}"
            );
        }
    }

    proptest! {
        #[test]
        fn a_word_adds_exactly_one_name_to_a_path(name in "[a./ \n-]{0,4}") {
            let path = Path::new("/root").join(&name);
            prop_assert!(!is_word(&name) || (is_plain(&path) && path.parent() == Some("/root".as_ref())));
        }
    }
}
