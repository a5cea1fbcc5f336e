//! The version of the stored state, which is apart from the release's.
//!
//! A minor version only adds fields and kinds of record, so every release of one major version
//! opens every minor. A major version needs a migration.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::disk::Disk;
use crate::files::{self, Content};

pub const FORMAT: Format = Format { major: 1, minor: 2 };
const MARKER: &str = "format.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Format {
    major: u32,
    minor: u32,
}

/// Rewrites older state into the format `to`. A crash runs it again, so it must be repeatable.
struct Migration {
    to: Format,
    run: fn(&Path) -> Result<()>,
}

/// Oldest first.
const MIGRATIONS: &[Migration] = &[];

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// The format of the state in `root`, if there is any and this release can open it. Writes nothing.
pub fn check_format(root: &Path) -> Result<Option<Format>> {
    let marker = root.join(MARKER);
    let Some(bytes) = files::read_if_present(&marker)? else {
        return Ok(None);
    };
    let found: Format = serde_json::from_slice(&bytes).with_context(|| {
        format!(
            "{} is damaged; if this release wrote the state, delete that one file",
            marker.display()
        )
    })?;
    if found.major > FORMAT.major {
        bail!(
            "the state in {} has format {found}, and this release reads format {}: run the newer release that wrote it",
            root.display(),
            FORMAT.major
        );
    }
    Ok(Some(found))
}

/// Returns the marker of a new minor format, if one is due. That can wait for the disk.
pub(crate) fn bring_up_to_date(disk: &Disk, found: Option<Format>) -> Result<Option<(PathBuf, Content)>> {
    let reached = migrate(disk, found, FORMAT, MIGRATIONS)?;
    Ok((reached < FORMAT).then(|| (disk.root.join(MARKER), marker_content(FORMAT))))
}

/// Returns the format that the marker then names, whose major version is that of `current`.
fn migrate(disk: &Disk, found: Option<Format>, current: Format, migrations: &[Migration]) -> Result<Format> {
    let root = &disk.root;
    let mark = |format: Format| {
        disk.store(&root.join(MARKER), &marker_content(format))
            .map(|()| format)
    };
    let Some(found) = found else {
        return Ok(mark(current)?);
    };
    let mut reached = found;
    for Migration { to, run } in migrations.iter().filter(|migration| migration.to > found) {
        run(root)
            .with_context(|| format!("cannot migrate {} from format {reached} to {to}", root.display()))?;
        reached = mark(*to)?;
    }
    ensure!(
        reached.major == current.major,
        "the state in {} has the unknown format {found}",
        root.display()
    );
    Ok(reached)
}

fn marker_content(format: Format) -> Content {
    Some(vec![
        serde_json::to_vec(&format).expect("it is two numbers").into(),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn format(major: u32, minor: u32) -> Format {
        Format { major, minor }
    }

    fn append(root: &Path, step: &str) -> Result<()> {
        let trail = std::fs::read_to_string(root.join("trail")).unwrap_or_default();
        Ok(std::fs::write(root.join("trail"), trail + step)?)
    }

    fn marker(root: &Path) -> Format {
        serde_json::from_slice(&std::fs::read(root.join(MARKER)).unwrap()).unwrap()
    }

    #[test]
    fn older_state_passes_through_each_later_migration_in_order() {
        let root = tempfile::tempdir().unwrap();
        let steps = [
            Migration {
                to: format(2, 0),
                run: |root| append(root, "a"),
            },
            Migration {
                to: format(3, 0),
                run: |root| append(root, "b"),
            },
            Migration {
                to: format(4, 0),
                run: |root| append(root, "c"),
            },
        ];
        migrate(&Disk::new(root.path()), Some(format(2, 1)), format(4, 2), &steps).unwrap();
        assert_eq!(std::fs::read_to_string(root.path().join("trail")).unwrap(), "bc");
        assert_eq!(marker(root.path()), format(4, 0));
    }

    #[test]
    fn only_an_older_minor_format_gets_a_new_marker() {
        let root = tempfile::tempdir().unwrap();
        for minor in 0..=FORMAT.minor + 1 {
            let marker =
                bring_up_to_date(&Disk::new(root.path()), Some(format(FORMAT.major, minor))).unwrap();
            assert_eq!(marker.is_some(), format(FORMAT.major, minor) < FORMAT, "{minor}");
        }
    }

    #[test]
    fn a_failed_migration_leaves_the_last_format_that_was_reached() {
        let root = tempfile::tempdir().unwrap();
        let steps = [
            Migration {
                to: format(2, 0),
                run: |_| Ok(()),
            },
            Migration {
                to: format(3, 0),
                run: |_| bail!("no space"),
            },
        ];
        let error = migrate(&Disk::new(root.path()), Some(format(1, 0)), format(3, 0), &steps).unwrap_err();
        assert!(error.to_string().contains("from format 2.0 to 3.0"), "{error}");
        assert_eq!(marker(root.path()), format(2, 0));
    }
}
