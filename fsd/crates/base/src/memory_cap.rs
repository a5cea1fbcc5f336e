//! The memory limit that cgroups put on this process, such as systemd's `MemoryMax`.

use std::io::{self, ErrorKind};
use std::path::Path;

/// The lowest limit of this process's cgroup and those above it. It blocks.
pub fn read() -> io::Result<Option<u64>> {
    lowest(
        &std::fs::read_to_string("/proc/self/cgroup")?,
        Path::new("/sys/fs/cgroup"),
    )
}

fn lowest(memberships: &str, mounts: &Path) -> io::Result<Option<u64>> {
    let mut limits = Vec::new();
    for line in memberships.lines() {
        let (top, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (mounts.to_owned(), "memory.max", group),
            [_, "memory", group] => (mounts.join("memory"), "memory.limit_in_bytes", group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            match std::fs::read_to_string(top.join(group).join(file)) {
                // "max" is no number, and no limit.
                Ok(limit) => limits.extend(limit.trim().parse::<u64>()),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(limits.into_iter().min())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_on_the_way_up_counts() {
        let mounts = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("a/b/memory.max", "max\n"),
            ("a/memory.max", "500\n"),
            ("memory/c/memory.limit_in_bytes", "70\n"),
        ] {
            let path = mounts.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, limit).unwrap();
        }
        assert_eq!(lowest("0::/a/b\n", mounts.path()).unwrap(), Some(500));
        assert_eq!(
            lowest("4:memory:/c\n3:cpu:/a\n0::/\n", mounts.path()).unwrap(),
            Some(70)
        );
        assert_eq!(lowest("0::/other\n", mounts.path()).unwrap(), None);
    }
}
