//! Changes cgroups. Each directory is checked to be on a cgroup filesystem before it is touched.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, fchmod, fstatfs, mkdirat, unlinkat};
use rustix::io::Errno;
use rustix::mount::MountFlags;
use rustix::process::Signal;

use crate::error::StepError;
use crate::op::Op;
use crate::{paths, sys};
use yarn_sysfs_process::{Process, is_real_time};

/// How long killed processes may take to go. One that is in a disk wait can take longer.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
const LOST_REAL_TIME: &str = "yarn-sysfs: warning: this kernel gives a container's cgroup no real-time share, \
    so the command runs with the normal scheduling policy";

struct Cgroup {
    dir: OwnedFd,
    v2: bool,
}

impl Cgroup {
    fn open(path: &Path) -> io::Result<Self> {
        let dir = paths::open_dir(path)?;
        match fstatfs(&dir)?.f_type {
            libc::CGROUP_SUPER_MAGIC => Ok(Self { dir, v2: false }),
            libc::CGROUP2_SUPER_MAGIC => Ok(Self { dir, v2: true }),
            _ => Err(io::Error::other(format!(
                "{path:?} is not on a cgroup filesystem"
            ))),
        }
    }

    fn read(&self, file: &str) -> io::Result<String> {
        io::read_to_string(File::from(paths::open_at(&self.dir, file, OFlags::RDONLY)?))
    }

    fn write(&self, file: &str, value: &str) -> io::Result<()> {
        File::from(paths::open_at(&self.dir, file, OFlags::WRONLY)?)
            .write_all(format!("{value}\n").as_bytes())
    }

    fn children(&self) -> io::Result<Vec<PathBuf>> {
        let mut names = Vec::new();
        for entry in Dir::new(paths::open_at(&self.dir, ".", OFlags::DIRECTORY)?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if entry.file_type() == FileType::Directory && name != "." && name != ".." {
                names.push(name.into());
            }
        }
        Ok(names)
    }

    fn pids(&self) -> io::Result<Vec<u32>> {
        Ok(self
            .read("cgroup.procs")?
            .lines()
            .filter_map(|line| line.parse().ok())
            .collect())
    }
}

pub fn mount(controller: &str, target: &Path) -> io::Result<()> {
    if Cgroup::open(target).is_ok() {
        return Ok(());
    }
    let above = paths::open_dir(target.parent().ok_or(ErrorKind::InvalidInput)?)?;
    match mkdirat(&above, controller, Mode::from_raw_mode(0o755)) {
        Ok(()) | Err(Errno::EXIST) => {}
        Err(errno) => return Err(errno.into()),
    }
    let target = paths::open_at(&above, controller, OFlags::PATH | OFlags::DIRECTORY)?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    let options = CString::new(controller)?;
    Ok(rustix::mount::mount(
        "cgroup",
        paths::of_descriptor(&target),
        "cgroup",
        flags,
        &*options,
    )?)
}

/// Returns the operation that undoes this, if it made anything.
pub fn create(parent: &Path, name: &str) -> io::Result<Option<Op>> {
    let above = Cgroup::open(parent)?.dir;
    let mode = Mode::from_raw_mode(0o755);
    match mkdirat(&above, name, mode) {
        Ok(()) => {
            // Whatever the caller's umask: the daemon and the container's own runtime read these files.
            fchmod(paths::open_at(&above, name, OFlags::DIRECTORY)?, mode)?;
            Ok(Some(Op::PruneCgroup {
                cgroup: parent.join(name),
            }))
        }
        Err(Errno::EXIST) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}

/// Writes and reads back. It adds to `undo` as soon as the kernel has taken the value.
pub fn write(
    path: &Path,
    file: &str,
    value: &str,
    expect: Option<&str>,
    undo: &mut Vec<Op>,
) -> Result<(), StepError> {
    let cgroup = Cgroup::open(path)?;
    let before = cgroup.read(file).map_err(StepError::ReadControlFile)?;
    cgroup.write(file, value)?;
    if let Some(value) = earlier_value(file, value, &before) {
        undo.push(Op::WriteCgroup {
            cgroup: path.into(),
            file: file.into(),
            value,
            expect: None,
        });
    }
    let Some(expect) = expect else { return Ok(()) };
    let now = cgroup.read(file)?;
    let holds = |line: &str| {
        expect
            .split_whitespace()
            .all(|word| line.split_whitespace().any(|has| has == word))
    };
    if now.lines().any(holds) {
        return Ok(());
    }
    Err(StepError::ReadBack(now.trim().into()))
}

/// What to write to bring back `before`, the file's content before `value` was written.
fn earlier_value(file: &str, value: &str, before: &str) -> Option<String> {
    if file == "cgroup.subtree_control" {
        // Another container may have come to rely on the controller.
        return None;
    }
    let Some((device, _)) = value.split_once(' ').filter(|(first, _)| first.contains(':')) else {
        return Some(before.lines().next().unwrap_or_default().into());
    };
    let line = before.lines().find(|line| line.split(' ').next() == Some(device));
    let unlimited = if file == "io.max" {
        "rbps=max wbps=max riops=max wiops=max"
    } else {
        "0"
    };
    Some(line.map_or_else(|| format!("{device} {unlimited}"), String::from))
}

pub fn join(path: &Path, process: Option<&Process>) -> Result<(), StepError> {
    let cgroup = Cgroup::open(path)?;
    let enter = || match process {
        // A thread that moves itself on v1 skips a system-wide lock, which costs milliseconds.
        // The process that runs a launch has this one thread.
        None => cgroup.write(if cgroup.v2 { "cgroup.procs" } else { "tasks" }, "0"),
        Some(process) if !process.has_ended()? => cgroup.write("cgroup.procs", &process.pid.to_string()),
        Some(_) => Err(Errno::SRCH.into()),
    };
    let pid = process.map_or(std::process::id(), |process| process.pid);
    match enter() {
        // With real-time group scheduling, a new cpu cgroup has no real-time share and takes no such process.
        Err(error) if error.kind() == ErrorKind::InvalidInput && is_real_time(pid)? => {
            sys::use_normal_scheduling(pid)
                .and_then(|()| enter())
                .map_err(StepError::LeaveRealTime)?;
            if process.is_none() {
                let _ = writeln!(io::stderr(), "{LOST_REAL_TIME}");
            }
            Ok(())
        }
        entered => Ok(entered?),
    }
}

/// `path` and the cgroups beneath it, parents first. Empty if `path` does not exist.
fn subtree(path: &Path) -> io::Result<Vec<PathBuf>> {
    let children = match Cgroup::open(path).and_then(|cgroup| cgroup.children()) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        other => other?,
    };
    let mut all = vec![path.to_owned()];
    for name in children {
        all.extend(subtree(&path.join(name))?);
    }
    Ok(all)
}

pub fn kill(path: &Path) -> Result<(), StepError> {
    let kill_all = || {
        subtree(path)?
            .iter()
            .try_fold(true, |empty, member| Ok(kill_members(member)? && empty))
    };
    poll_until(|| match kill_all() {
        // Another batch has just removed one of them.
        Err(error) if is_removed(&error) => Ok(false),
        other => other,
    })
}

fn is_removed(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(libc::ENODEV)
}

/// Returns whether the cgroup was empty.
fn kill_members(path: &Path) -> io::Result<bool> {
    let cgroup = Cgroup::open(path)?;
    let pids = cgroup.pids()?;
    if pids.is_empty() || cgroup.write("cgroup.kill", "1").is_ok() {
        return Ok(pids.is_empty());
    }
    // Stop new forks, so that the loop can finish. This works only with the pids controller.
    let _ = cgroup.write("pids.max", "0");
    let found: Vec<_> = pids
        .into_iter()
        .map(Process::look_up)
        .collect::<io::Result<_>>()?;
    // A pid may have changed hands since it was listed, so list them again.
    let still = cgroup.pids()?;
    for process in found
        .iter()
        .flatten()
        .filter(|process| still.contains(&process.pid))
    {
        process.signal(Signal::KILL)?;
    }
    Ok(false)
}

pub fn terminate(path: &Path, process: &Process) -> Result<(), StepError> {
    for member in subtree(path)? {
        if Cgroup::open(&member)?.pids()?.contains(&process.pid) {
            return Ok(process.signal(Signal::TERM)?);
        }
    }
    if process.has_ended()? {
        Ok(())
    } else {
        Err(StepError::NotInCgroup)
    }
}

pub fn remove(path: &Path) -> Result<(), StepError> {
    // A process stays charged for a moment after it has left the list.
    subtree(path)?
        .iter()
        .rev()
        .try_for_each(|member| poll_until(|| prune(member)))
}

/// Returns whether the cgroup is gone.
pub fn prune(path: &Path) -> io::Result<bool> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Ok(false);
    };
    match Cgroup::open(parent).and_then(|parent| Ok(unlinkat(parent.dir, name, AtFlags::REMOVEDIR)?)) {
        Err(error) if error.kind() == ErrorKind::ResourceBusy => Ok(false),
        Err(error) if !is_removed(&error) => Err(error),
        _ => Ok(true),
    }
}

/// The kernel has no event for this on cgroup v1, so it asks again, less often as time passes.
fn poll_until(mut done: impl FnMut() -> io::Result<bool>) -> Result<(), StepError> {
    let start = Instant::now();
    while !done()? {
        if start.elapsed() > EXIT_TIMEOUT {
            return Err(StepError::EmptyCgroup);
        }
        std::thread::sleep(Duration::from_millis(1) + start.elapsed() / 4);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::earlier_value;

    #[test]
    fn a_write_is_undone_with_the_line_that_it_replaced() {
        for (file, value, before, undo) in [
            ("cpu.max", "1 2", "max 100000\n", Some("max 100000")),
            (
                "blkio.throttle.read_bps_device",
                "8:1 5",
                "8:16 9\n8:1 7\n",
                Some("8:1 7"),
            ),
            (
                "blkio.throttle.read_bps_device",
                "8:1 5",
                "8:16 9\n",
                Some("8:1 0"),
            ),
            (
                "io.max",
                "8:1 rbps=5",
                "",
                Some("8:1 rbps=max wbps=max riops=max wiops=max"),
            ),
            ("cgroup.subtree_control", "+cpu", "", None),
        ] {
            assert_eq!(earlier_value(file, value, before).as_deref(), undo);
        }
    }
}
