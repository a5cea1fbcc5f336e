//! Keeps an exit code while the daemon is away: `run` leaves a note, and the daemon collects it.
//!
//! Any user may leave a note, so one counts only if the container's launcher owns it.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;

use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_executor::Process;

fn directory(dirs: &Dirs) -> PathBuf {
    dirs.runtime.join("exits")
}

fn path(dirs: &Dirs, process: Process) -> PathBuf {
    directory(dirs).join(format!("{}-{}", process.pid, process.started))
}

fn process_named(file_name: &OsStr) -> Option<Process> {
    let (pid, started) = file_name.to_str()?.split_once('-')?;
    Some(Process {
        pid: pid.parse().ok()?,
        started: started.parse().ok()?,
    })
}

pub(super) fn prepare(dirs: &Dirs) -> io::Result<()> {
    fs::create_dir_all(directory(dirs))?;
    fs::set_permissions(directory(dirs), Permissions::from_mode(0o1733))
}

pub fn leave(dirs: &Dirs, process: Process, exit_code: i32) -> io::Result<()> {
    let mut file = File::create_new(path(dirs, process))?;
    file.set_permissions(Permissions::from_mode(0o644))?;
    file.write_all(format!("{exit_code}\n").as_bytes())
}

/// `None` if there is no note, or none that the launcher wrote.
pub(super) fn read(dirs: &Dirs, process: Process, launcher: u32) -> io::Result<Option<i32>> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = match File::options()
        .read(true)
        .custom_flags(flags)
        .open(path(dirs, process))
    {
        Ok(file) => file,
        Err(error) if is_shortage(&error) => return Err(error),
        // Any user can put anything under that name.
        Err(_) => return Ok(None),
    };
    let status = file.metadata()?;
    if !status.is_file() || status.uid() != launcher {
        return Ok(None);
    }
    let mut note = Vec::new();
    file.take(16).read_to_end(&mut note)?;
    Ok(String::from_utf8_lossy(&note)
        .strip_suffix('\n')
        .and_then(|code| code.parse().ok()))
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EIO)
    )
}

pub(super) fn discard(dirs: &Dirs, process: Process) {
    fs::remove_file(path(dirs, process)).ok();
}

/// Clears away the notes for containers that have been forgotten.
pub(super) fn discard_unless(dirs: &Dirs, is_known: impl Fn(Process) -> bool) {
    let notes = fs::read_dir(directory(dirs)).into_iter().flatten().flatten();
    let processes = notes.filter_map(|note| process_named(&note.file_name()));
    processes
        .filter(|process| !is_known(*process))
        .for_each(|process| discard(dirs, process));
}
