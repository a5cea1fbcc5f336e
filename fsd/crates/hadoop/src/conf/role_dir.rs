//! Cloudera Manager's directories, such as `253-yarn-NODEMANAGER`. Each start of a role gets one with a higher number.

use std::path::{Path, PathBuf};

/// All processes of a cluster share one counter, so a role's next number can be far off.
const WIDEST_GAP: u64 = 100_000;
/// After a reboot, no directory is left to count on from.
const WIDEST_FIRST_GAP: u64 = 1_000_000;

pub fn is_numbered(dir: &Path) -> bool {
    split(dir).is_some()
}

/// The newest directory of the same role. Any other directory stands for itself. It blocks.
pub fn newest(dir: &Path) -> PathBuf {
    let Some((number, role)) = split(dir) else {
        return dir.into();
    };
    let numbered = |number: u64| dir.with_file_name(format!("{number}-{role}"));
    let is_filled = |number: u64| numbered(number).join("yarn-site.xml").exists();
    let highest = match dir.with_file_name(".").read_dir() {
        Ok(entries) => entries
            .filter_map(|entry| Some(split(&entry.ok()?.path())?.0))
            .filter(|number| is_filled(*number))
            .max(),
        // Only root may list them.
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => count_up(number, is_filled),
        Err(_) => None,
    };
    highest.map_or_else(|| dir.into(), numbered)
}

fn count_up(start: u64, exists: impl Fn(u64) -> bool) -> Option<u64> {
    let next = |from: u64, gap| (from..from.saturating_add(gap)).find(|number| exists(*number));
    std::iter::successors(next(start, WIDEST_FIRST_GAP), |last| next(last + 1, WIDEST_GAP)).last()
}

fn split(dir: &Path) -> Option<(u64, &str)> {
    let (number, role) = dir.file_name()?.to_str()?.split_once('-')?;
    role.ends_with("-NODEMANAGER")
        .then_some((number.parse().ok()?, role))
}
