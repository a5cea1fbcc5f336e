//! Finds the processes that must get TERM for a container's program to get it.
//!
//! A program stops its own workers, so they get none from here. A shell passes nothing on.

use std::io;
use std::path::PathBuf;

use yarn_sysfs_executor::Process;

use crate::resources::files;

const SHELLS: [&str; 8] = ["sh", "ash", "bash", "dash", "ksh", "mksh", "zsh", "busybox"];

/// Parents come before their children.
#[derive(Default)]
pub(crate) struct Targets {
    pub now: Vec<Process>,
    /// Foreground jobs of shells that have a trap. Most end by themselves in a moment, and let the trap run.
    pub if_they_stay: Vec<Process>,
}

/// `first`, and what it runs if it is a shell, and so on down.
pub(crate) fn through_shells(first: Process) -> io::Result<Targets> {
    let mut targets = Targets {
        now: vec![first],
        ..Targets::default()
    };
    let mut next = 0;
    while let Some(&process) = targets.now.get(next) {
        next += 1;
        if !is_shell(process.pid)? {
            continue;
        }
        let has_trap = has_signal(process.pid, "SigCgt:", libc::SIGTERM)?;
        for child in children(process.pid)? {
            // A trap sees to the script's background jobs, which are those that ignore QUIT.
            if !has_trap {
                targets.now.extend(Process::look_up(child)?);
            } else if !has_signal(child, "SigIgn:", libc::SIGQUIT)? {
                targets.if_they_stay.extend(Process::look_up(child)?);
            }
        }
    }
    Ok(targets)
}

/// What [`through_shells`] gives for each of `processes` that still runs, with no wait for any trap.
pub(crate) fn through_all_shells(mut processes: Vec<Process>) -> io::Result<Vec<Process>> {
    let mut all = Vec::new();
    while let Some(process) = processes.pop() {
        if !process.has_ended()? {
            let targets = through_shells(process)?;
            all.extend(targets.now);
            processes.extend(targets.if_they_stay);
        }
    }
    Ok(all)
}

/// Those of `members` whose parent is not one of them.
pub(crate) fn orphans(members: &[u32]) -> io::Result<Vec<Process>> {
    let mut orphans = Vec::new();
    for &pid in members {
        let parent = status_field(pid, "PPid:")?.and_then(|parent| parent.parse().ok());
        if parent.is_some_and(|parent| !members.contains(&parent)) {
            orphans.extend(Process::look_up(pid)?);
        }
    }
    Ok(orphans)
}

/// A script has its own name as `comm`, but its interpreter's as the first word of its command line.
fn is_shell(pid: u32) -> io::Result<bool> {
    let command_line = files::read(&in_proc(pid, "cmdline"))?.unwrap_or_default();
    let program = command_line
        .split('\0')
        .next()
        .and_then(|path| path.rsplit('/').next());
    Ok(program.is_some_and(|name| SHELLS.contains(&name.trim_start_matches('-'))))
}

/// A shell has one thread, so that thread's children are all of them.
fn children(pid: u32) -> io::Result<Vec<u32>> {
    let listed = files::words(&in_proc(pid, &format!("task/{pid}/children")))?;
    listed
        .iter()
        .map(|child| child.parse().map_err(io::Error::other))
        .collect()
}

fn has_signal(pid: u32, mask: &str, signal: i32) -> io::Result<bool> {
    let Some(mask) = status_field(pid, mask)? else {
        return Ok(false);
    };
    Ok(u128::from_str_radix(&mask, 16).map_err(io::Error::other)? >> (signal - 1) & 1 == 1)
}

/// `None` if the process has gone.
fn status_field(pid: u32, name: &str) -> io::Result<Option<String>> {
    let status = files::read(&in_proc(pid, "status"))?.unwrap_or_default();
    Ok(status
        .lines()
        .find_map(|line| line.strip_prefix(name))
        .map(|value| value.trim().into()))
}

fn in_proc(pid: u32, file: &str) -> PathBuf {
    format!("/proc/{pid}/{file}").into()
}
