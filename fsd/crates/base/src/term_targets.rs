//! Finds the processes that must get TERM for a program to get it.
//!
//! A program stops its own workers, so they get none from here. A shell passes nothing on. To stop a program:
//!
//! 1. Send TERM to [`Targets::now`] of [`through_shells`].
//! 2. If it still runs after [`trap_delay`], send TERM to [`through_all_shells`] of [`Targets::if_they_stay`].
//! 3. At the end of the grace period, kill what is left.

use std::io;
use std::time::Duration;

pub use yarn_sysfs_process::{Process, unless_gone};

const SHELLS: [&str; 8] = ["sh", "ash", "bash", "dash", "ksh", "mksh", "zsh", "busybox"];

/// Parents come before their children.
#[derive(Default)]
pub struct Targets {
    pub now: Vec<Process>,
    /// Foreground jobs of shells that have a trap. Most end by themselves in a moment, and let the trap run.
    pub if_they_stay: Vec<Process>,
}

/// How long a foreground job may delay its shell's trap. After that, the job gets TERM too.
pub fn trap_delay(grace: Duration) -> Duration {
    Duration::from_secs(2).min(grace / 4)
}

/// `first`, and what it runs if it is a shell, and so on down.
pub fn through_shells(first: Process) -> io::Result<Targets> {
    let mut targets = Targets {
        now: vec![first],
        ..Targets::default()
    };
    let mut next = 0;
    while let Some(&process) = targets.now.get(next) {
        next += 1;
        unless_gone(add_jobs(process, &mut targets))?;
    }
    Ok(targets)
}

fn add_jobs(process: Process, targets: &mut Targets) -> io::Result<()> {
    if !is_shell(process)? {
        return Ok(());
    }
    let has_trap = process.catches(libc::SIGTERM)?;
    // A shell has one thread, so that thread's children are all of them.
    for child in process.children()? {
        // A shell with a trap stops its own background jobs. Those ignore QUIT, which is how we tell them apart.
        if !has_trap {
            targets.now.push(child);
        } else if unless_gone(child.ignores(libc::SIGQUIT))? == Some(false) {
            targets.if_they_stay.push(child);
        }
    }
    Ok(())
}

/// What [`through_shells`] gives for each of `processes` that still runs, with no wait for any trap.
pub fn through_all_shells(mut processes: Vec<Process>) -> io::Result<Vec<Process>> {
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
pub fn orphans(members: &[u32]) -> io::Result<Vec<Process>> {
    let mut orphans = Vec::new();
    for &pid in members {
        if let Some(process) = Process::look_up(pid)?
            && let Some(parent) = unless_gone(process.parent())?
            && !members.contains(&parent)
        {
            orphans.push(process);
        }
    }
    Ok(orphans)
}

/// A script has its own name as `comm`, but its interpreter's as the first word of its command line.
pub fn is_shell(process: Process) -> io::Result<bool> {
    let program = process.program()?;
    let name = program.file_name().and_then(|name| name.to_str());
    Ok(name.is_some_and(|name| SHELLS.contains(&name.trim_start_matches('-'))))
}
