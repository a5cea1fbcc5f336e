//! Names a process in a way that a reused pid cannot imitate, and reads what `/proc` says of it.
//!
//! The setuid executor links this crate, so it stays small.

mod pidfd;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub use pidfd::ProcessHandle;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, pidfd_send_signal, test_kill_process};
use serde::{Deserialize, Serialize};

/// A pid, and when that process started in clock ticks since boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub started: u64,
}

impl Process {
    /// The process that has `pid` now, if there is one. A failure to find out is an error.
    pub fn look_up(pid: u32) -> io::Result<Option<Self>> {
        let started = unless_gone(stat_field(pid, 22))?;
        Ok(started.map(|started| Self { pid, started }))
    }

    /// True also for one that its parent has not yet reaped.
    pub fn has_ended(&self) -> io::Result<bool> {
        let stat = unless_gone(Stat::of(self.pid))?;
        match stat {
            // The first thread is a zombie too while the others go on.
            Some(stat) if stat.number(22)? == self.started => {
                Ok(matches!(stat.text(3)?, "Z" | "X") && stat.number(20)? <= 1)
            }
            _ => Ok(!self.is_there()?),
        }
    }

    /// Whether the pid is still this process's, running or not.
    fn is_there(&self) -> io::Result<bool> {
        let Some(pid) = self.raw_pid() else {
            return Ok(false);
        };
        if let Some(now) = Self::look_up(self.pid)? {
            return Ok(now == *self);
        }
        // `/proc` hides only processes that this one may not signal.
        match test_kill_process(pid) {
            Err(Errno::PERM) => match Self::look_up(self.pid)? {
                Some(now) => Ok(now == *self),
                None if test_kill_process(pid) == Err(Errno::SRCH) => Ok(false),
                None => Err(io::Error::other(format!(
                    "/proc hides process {pid}; is it mounted with hidepid?"
                ))),
            },
            _ => Ok(false),
        }
    }

    fn raw_pid(&self) -> Option<Pid> {
        i32::try_from(self.pid).ok().and_then(Pid::from_raw)
    }

    /// Whether it runs the program that is, or was until it was replaced, at `path`.
    pub fn runs(&self, path: &Path) -> io::Result<bool> {
        let program = fs::read_link(format!("/proc/{}/exe", self.pid))?;
        let program = program.as_os_str().as_bytes();
        Ok(program.strip_suffix(b" (deleted)").unwrap_or(program) == path.as_os_str().as_bytes())
    }

    /// The parent's pid.
    pub fn parent(&self) -> io::Result<u32> {
        u32::try_from(stat_field(self.pid, 4)?).map_err(io::Error::other)
    }

    /// Whether it is process 1 of a pid namespace below ours, as a container's first process is.
    pub fn leads_a_pid_namespace(&self) -> io::Result<bool> {
        Ok(self.status_field("NSpid:")?.split_whitespace().skip(1).last() == Some("1"))
    }

    /// The real uid.
    pub fn uid(&self) -> io::Result<u32> {
        let ids = self.status_field("Uid:")?;
        ids.split_whitespace()
            .next()
            .unwrap_or_default()
            .parse()
            .map_err(io::Error::other)
    }

    /// The first word of its command line.
    pub fn program(&self) -> io::Result<PathBuf> {
        let line = fs::read(format!("/proc/{}/cmdline", self.pid))?;
        let first = line.split(|byte| *byte == 0).next().unwrap_or_default();
        Ok(OsStr::from_bytes(first).into())
    }

    /// The children of its first thread.
    pub fn children(&self) -> io::Result<Vec<Self>> {
        let listed = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid))?;
        let mut children = Vec::new();
        for pid in listed.split_whitespace() {
            children.extend(Self::look_up(pid.parse().map_err(io::Error::other)?)?);
        }
        Ok(children)
    }

    /// Whether it has a handler for `signal`.
    pub fn catches(&self, signal: i32) -> io::Result<bool> {
        self.mask_has("SigCgt:", signal)
    }

    pub fn ignores(&self, signal: i32) -> io::Result<bool> {
        self.mask_has("SigIgn:", signal)
    }

    pub fn blocks(&self, signal: i32) -> io::Result<bool> {
        self.mask_has("SigBlk:", signal)
    }

    fn mask_has(&self, mask: &str, signal: i32) -> io::Result<bool> {
        let mask = u128::from_str_radix(self.status_field(mask)?.trim(), 16).map_err(io::Error::other)?;
        Ok(mask & (1 << (signal - 1)) != 0)
    }

    /// Sends `signal` with this process's own rights. A process that has gone is no error.
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        // This directory serves as a pidfd for signals, on kernels that have no other.
        let dir = unless_gone(fs::File::open(format!("/proc/{}", self.pid)))?;
        if let (true, Some(dir)) = (self.is_there()?, dir) {
            unless_gone(pidfd_send_signal(dir, signal).map_err(io::Error::from))?;
        }
        Ok(())
    }

    fn status_field(&self, name: &str) -> io::Result<String> {
        let status = fs::read(format!("/proc/{}/status", self.pid))?;
        let status = String::from_utf8_lossy(&status);
        let value = status.lines().find_map(|line| line.strip_prefix(name));
        value
            .map(String::from)
            .ok_or_else(|| io::Error::other(format!("/proc/{}/status has no {name}", self.pid)))
    }
}

/// Turns the error of reading about a process that has gone into `None`.
pub fn unless_gone<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read {
        Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::SRCH)) => Ok(None),
        read => read.map(Some),
    }
}

/// Whether process `pid` has the scheduling policy FIFO or round-robin.
pub fn is_real_time(pid: u32) -> io::Result<bool> {
    Ok(matches!(
        i32::try_from(stat_field(pid, 41)?),
        Ok(libc::SCHED_FIFO | libc::SCHED_RR)
    ))
}

fn stat_field(pid: u32, number: usize) -> io::Result<u64> {
    Stat::of(pid)?.number(number)
}

/// `/proc/PID/stat` from its third field on. Fields are counted as in proc(5).
struct Stat(String);

impl Stat {
    fn of(pid: u32) -> io::Result<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat"))?;
        // The second field is a name that the process chooses, and may hold spaces and brackets.
        let after_name = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
        Ok(Self(String::from_utf8_lossy(after_name).into_owned()))
    }

    fn text(&self, field: usize) -> io::Result<&str> {
        let text = self.0.split_whitespace().nth(field - 3);
        text.ok_or_else(|| io::Error::other("a process's stat file is cut short"))
    }

    fn number(&self, field: usize) -> io::Result<u64> {
        self.text(field)?.parse().map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_process_has_ended_before_and_after_it_is_reaped() {
        let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let process = Process::look_up(child.id()).unwrap().unwrap();
        let handle = process.handle().unwrap().unwrap();
        assert!(!process.has_ended().unwrap());
        child.kill().unwrap();
        assert!(handle.ends_within(Duration::from_secs(60)).unwrap());
        assert!(process.has_ended().unwrap());
        child.wait().unwrap();
        assert!(process.has_ended().unwrap());
    }

    #[test]
    fn the_same_pid_with_another_start_time_is_another_process() {
        let me = Process::look_up(std::process::id()).unwrap().unwrap();
        assert!(me.open().unwrap().is_some());
        assert!(
            Process {
                started: me.started + 1,
                ..me
            }
            .open()
            .unwrap()
            .is_none()
        );
    }
}
