//! Reads `/proc/PID/mountinfo`. This is the project's only parser of that file.

use std::ffi::OsString;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{AtFlags, Mode, OFlags, Statx, StatxFlags, open, statx};
use rustix::io::Errno;

/// The table shows the type of a daemon's filesystem as `fuse.yarn-sysfs`.
pub const SUBTYPE: &str = "yarn-sysfs";

/// One line of the table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mount {
    pub id: u64,
    /// The filesystem's major and minor number.
    pub device: (u32, u32),
    /// The directory of the filesystem that this mount shows.
    pub root: PathBuf,
    pub point: PathBuf,
    /// Whether mounts made on it reach other namespaces.
    pub is_shared: bool,
    /// Whether it receives the mounts made on an original, and sends none back.
    pub is_slave: bool,
    pub is_unbindable: bool,
    pub fs_type: String,
    pub super_options: Vec<String>,
}

impl Mount {
    /// Whether it shows a yarn-sysfs daemon's filesystem, live or dead.
    pub fn is_tree(&self) -> bool {
        self.fs_type.strip_prefix("fuse.") == Some(SUBTYPE)
    }
}

/// This process's mounts.
pub fn read() -> io::Result<Vec<Mount>> {
    Ok(parse(&fs::read("/proc/self/mountinfo")?))
}

/// The mounts of process `pid`.
pub fn read_of(pid: u32) -> io::Result<Vec<Mount>> {
    Ok(parse(&fs::read(format!("/proc/{pid}/mountinfo"))?))
}

/// The mount that holds `path`. `None` if the path does not exist, or its mount is outside this process's root.
pub fn holding(path: &Path) -> io::Result<Option<Mount>> {
    find(path, read)
}

/// Whether `path` is on a daemon's filesystem, live or dead.
pub fn is_on_tree(path: &Path) -> io::Result<bool> {
    Ok(holding(path)?.is_some_and(|mount| mount.is_tree()))
}

/// Like [`holding`], for an absolute path as process `pid` sees it.
pub fn holding_for(pid: u32, path: &Path) -> io::Result<Option<Mount>> {
    let inside = Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path));
    find(&inside, || read_of(pid))
}

/// Like [`holding`], for an open file or directory.
pub fn holding_fd(file: impl AsFd) -> io::Result<Option<Mount>> {
    let id = id_of(file)?;
    Ok(read()?.into_iter().find(|mount| mount.id == id))
}

/// The id of the mount that holds an open file. `statx` tells it only since Linux 5.8.
pub fn id_of(file: impl AsFd) -> io::Result<u64> {
    let info = fs::read_to_string(format!("/proc/thread-self/fdinfo/{}", file.as_fd().as_raw_fd()))?;
    let id = info
        .lines()
        .find_map(|line| line.strip_prefix("mnt_id:")?.trim().parse().ok());
    id.ok_or_else(|| io::Error::other("fdinfo has no mnt_id"))
}

/// `statx` that sends the filesystem no request, since its server may be dead. An empty `path` means `dir`.
pub fn cached_status(dir: impl AsFd, path: &Path) -> io::Result<Statx> {
    Ok(statx(
        dir,
        path,
        AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC,
        StatxFlags::empty(),
    )?)
}

fn find(path: &Path, table: impl FnOnce() -> io::Result<Vec<Mount>>) -> io::Result<Option<Mount>> {
    let id = match open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
        Err(Errno::NOENT | Errno::NOTDIR) => return Ok(None),
        file => id_of(file?)?,
    };
    Ok(table()?.into_iter().find(|mount| mount.id == id))
}

/// Skips a line that does not have the format of proc_pid_mountinfo(5).
pub fn parse(table: &[u8]) -> Vec<Mount> {
    table
        .split(|byte| *byte == b'\n')
        .filter_map(parse_line)
        .collect()
}

fn parse_line(line: &[u8]) -> Option<Mount> {
    let fields: Vec<&[u8]> = line.split(|byte| *byte == b' ').collect();
    let [id, _parent, device, root, point, _options, rest @ ..] = &fields[..] else {
        return None;
    };
    let (tags, rest) = rest.split_at(rest.iter().position(|field| *field == b"-")?);
    let [_separator, fs_type, _source, super_options, ..] = rest else {
        return None;
    };
    let (major, minor) = str::from_utf8(device).ok()?.split_once(':')?;
    let has_tag = |name: &[u8]| tags.iter().any(|tag| tag.starts_with(name));
    let text = |field: &[u8]| unescape(field).to_string_lossy().into_owned();
    if root.is_empty() || point.is_empty() {
        return None;
    }
    Some(Mount {
        id: text(id).parse().ok()?,
        device: (major.parse().ok()?, minor.parse().ok()?),
        root: unescape(root).into(),
        point: unescape(point).into(),
        is_shared: has_tag(b"shared:"),
        is_slave: has_tag(b"master:"),
        is_unbindable: has_tag(b"unbindable"),
        fs_type: text(fs_type),
        super_options: super_options.split(|byte| *byte == b',').map(text).collect(),
    })
}

/// The kernel writes a space, tab, newline or backslash as a backslash and three octal digits.
fn unescape(mut field: &[u8]) -> OsString {
    let mut bytes = Vec::with_capacity(field.len());
    loop {
        match field {
            [
                b'\\',
                high @ b'0'..=b'3',
                middle @ b'0'..=b'7',
                low @ b'0'..=b'7',
                rest @ ..,
            ] => {
                bytes.push((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'));
                field = rest;
            }
            [byte, rest @ ..] => {
                bytes.push(*byte);
                field = rest;
            }
            [] => return OsString::from_vec(bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_line_gives_each_of_its_fields() {
        let line =
            br"36 35 0:41 /apps/a /run/a\040b\134 ro shared:2 master:1 - fuse.yarn-sysfs  rw,user_id=0";
        let expected = Mount {
            id: 36,
            device: (0, 41),
            root: "/apps/a".into(),
            point: r"/run/a b\".into(),
            is_shared: true,
            is_slave: true,
            is_unbindable: false,
            fs_type: "fuse.yarn-sysfs".into(),
            super_options: vec!["rw".into(), "user_id=0".into()],
        };
        assert!(expected.is_tree());
        assert_eq!(parse(line), [expected]);
    }

    #[test]
    fn the_table_has_the_mount_of_an_existing_path_only() {
        assert_eq!(holding("/proc/self".as_ref()).unwrap().unwrap().fs_type, "proc");
        assert_eq!(holding("/proc/no-such-name".as_ref()).unwrap(), None);
    }

    proptest! {
        #[test]
        fn no_mount_point_can_imitate_another_field(name in r"( - fuse.yarn-sysfs | shared:1|[\\ \n\t04é]){0,6}") {
            let escape = |c: char| if " \n\t\\".contains(c) { format!("\\{:03o}", c as u8) } else { c.into() };
            let line = format!("1 0 8:1 / /{} rw - ext4 - rw\n", String::from_iter(name.chars().map(escape)));
            let [mount] = &parse(line.as_bytes())[..] else { panic!("{line}") };
            prop_assert_eq!(&mount.point, &PathBuf::from(format!("/{name}")));
            prop_assert!(!mount.is_tree() && !mount.is_shared);
        }
    }
}
