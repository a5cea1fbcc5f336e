//! Finds the mounted cgroup hierarchies, and a process's place in each.

use std::path::{Path, PathBuf};
use std::{fs, io};

use yarn_sysfs_executor::mount_table::{self, Mount};

use super::files;
use super::group::Cgroup;

/// Where one process is in one hierarchy.
#[derive(Debug, PartialEq)]
pub(super) struct Place {
    /// The v1 controllers of the hierarchy. Empty on v2.
    pub controllers: Vec<String>,
    pub mount: PathBuf,
    pub cgroup: PathBuf,
}

impl Place {
    pub fn is_v2(&self) -> bool {
        self.controllers.is_empty()
    }

    /// Describes a cgroup that somebody else made in this hierarchy.
    pub fn cgroup_at(&self, dir: PathBuf) -> io::Result<Cgroup> {
        let controllers = if self.is_v2() {
            files::words(&dir.join("cgroup.controllers"))?
        } else {
            self.controllers
                .iter()
                .map(|name| name.replace("blkio", "io"))
                .collect()
        };
        Ok(Cgroup {
            dir,
            mount: self.mount.clone(),
            v2: self.is_v2(),
            controllers,
        })
    }
}

pub(super) fn places(pid: u32) -> io::Result<Vec<Place>> {
    let memberships = fs::read(format!("/proc/{pid}/cgroup"))?;
    Ok(locate(
        &String::from_utf8_lossy(&memberships),
        &mount_table::read()?,
    ))
}

/// Matches the lines of `/proc/PID/cgroup` with mounts. Controllers that share a hierarchy share a line.
fn locate(memberships: &str, mounts: &[Mount]) -> Vec<Place> {
    let place = |line: &str| {
        let (names, path) = line.split_once(':')?.1.split_once(':')?;
        let controllers: Vec<_> = names
            .split(',')
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect();
        let serves = |mount: &&Mount| match controllers.first() {
            Some(controller) => mount.fs_type == "cgroup" && mount.super_options.contains(controller),
            None => mount.fs_type == "cgroup2",
        };
        let (mount, inside) = mounts
            .iter()
            .filter(serves)
            .find_map(|mount| Some((&mount.point, Path::new(path).strip_prefix(&mount.root).ok()?)))?;
        Some(Place {
            mount: mount.clone(),
            cgroup: mount.iter().chain(inside).collect(),
            controllers,
        })
    };
    memberships.lines().filter_map(place).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_mount_of_a_subtree_shortens_the_path() {
        let mounts = mount_table::parse(b"30 24 0:26 /docker/a /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
        assert_eq!(
            locate("0::/docker/a/b:c\n", &mounts)[0].cgroup,
            Path::new("/sys/fs/cgroup/b:c")
        );
        assert_eq!(locate("0::/elsewhere\n3:cpu:/\n", &mounts), []);
    }

    #[test]
    fn a_line_with_no_root_is_no_mount() {
        assert_eq!(
            locate(
                "0::/\n",
                &mount_table::parse(b"30 24 0:26  /a rw - cgroup2 cgroup2 rw\n")
            ),
            []
        );
    }

    proptest! {
        #[test]
        fn a_place_is_always_inside_its_mount(lines in "[0a:/,\n]{0,24}", table in "(1 0 0:1 /[a/]{0,4} /[a/]{0,4} rw - cgroup2 x rw\n){0,3}") {
            for place in locate(&lines, &mount_table::parse(table.as_bytes())) {
                prop_assert!(place.cgroup.starts_with(&place.mount));
            }
        }
    }
}
