//! Names a process in a way that a reused pid cannot imitate.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde::{Deserialize, Serialize};

/// A pid, and when that process started in clock ticks since boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub started: u64,
}

impl Process {
    /// The process that has `pid` now.
    pub fn find(pid: u32) -> io::Result<Self> {
        Ok(Self {
            pid,
            started: stat_field(pid, 22)?,
        })
    }

    /// Like [`Process::find`], but tells "there is none" from "could not find out".
    pub fn look_up(pid: u32) -> io::Result<Option<Self>> {
        match Self::find(pid) {
            Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::SRCH)) => {
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    /// A pidfd, or `None` if the process has gone. Any other failure, such as a lack of descriptors, is an error.
    pub fn open(&self) -> io::Result<Option<OwnedFd>> {
        let Some(pid) = i32::try_from(self.pid).ok().and_then(Pid::from_raw) else {
            return Ok(None);
        };
        let pidfd = match pidfd_open(pid, PidfdFlags::empty()) {
            Err(Errno::SRCH | Errno::NOENT) => return Ok(None),
            // Older kernels say this of a pid that a thread has taken over.
            Err(Errno::INVAL) if Self::look_up(self.pid)? != Some(*self) => return Ok(None),
            other => other?,
        };
        // Checked after opening: if the time matches now, the descriptor is of the same process.
        match Self::look_up(self.pid)? {
            Some(now) => Ok((now == *self).then_some(pidfd)),
            None if has_exited(&pidfd)? => Ok(None),
            None => Err(io::Error::other(format!(
                "/proc hides process {pid}; is it mounted with hidepid?"
            ))),
        }
    }

    /// True also for one that its parent has not yet reaped.
    pub fn has_ended(&self) -> io::Result<bool> {
        self.open()?.as_ref().map_or(Ok(true), has_exited)
    }

    /// False only for one that is known to have ended. [`Process::has_ended`] reports a failure to find out.
    pub fn is_running(&self) -> bool {
        !self.has_ended().unwrap_or(false)
    }

    /// Whether it runs the program that is, or was until it was replaced, at `path`.
    pub(crate) fn runs(&self, path: &Path) -> io::Result<bool> {
        let program = fs::read_link(format!("/proc/{}/exe", self.pid))?;
        let program = program.as_os_str().as_bytes();
        Ok(program.strip_suffix(b" (deleted)").unwrap_or(program) == path.as_os_str().as_bytes())
    }

    /// The parent's pid.
    pub fn parent(&self) -> io::Result<u32> {
        u32::try_from(stat_field(self.pid, 4)?).map_err(io::Error::other)
    }

    /// Whether it is process 1 of a pid namespace below ours, as a container's first process is.
    pub(crate) fn leads_a_pid_namespace(&self) -> io::Result<bool> {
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

    /// A figure that grows for as long as the process computes, reads or pages in, and stands still while it waits.
    #[doc(hidden)]
    pub fn activity(&self) -> io::Result<u64> {
        let [major_faults, user_ticks, system_ticks] =
            [12, 14, 15].map(|number| stat_field(self.pid, number));
        // Not every kernel counts reads, and CPU time is enough unless the disk is very slow.
        let counters = fs::read_to_string(format!("/proc/{}/io", self.pid)).unwrap_or_default();
        let bytes_read = counters
            .lines()
            .find_map(|line| line.strip_prefix("rchar: ")?.parse::<u64>().ok());
        Ok(major_faults? + user_ticks? + system_ticks? + bytes_read.unwrap_or(0))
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

/// Whether process `pid` has the scheduling policy FIFO or round-robin.
#[doc(hidden)]
pub fn is_real_time(pid: u32) -> io::Result<bool> {
    Ok(matches!(
        i32::try_from(stat_field(pid, 41)?),
        Ok(libc::SCHED_FIFO | libc::SCHED_RR)
    ))
}

fn has_exited(pidfd: &OwnedFd) -> io::Result<bool> {
    let ready = retry_on_intr(|| {
        poll(
            &mut [PollFd::new(pidfd, PollFlags::IN)],
            Some(&Timespec::default()),
        )
    })?;
    Ok(ready > 0)
}

/// Field `number` of `/proc/PID/stat`, counted as in proc(5).
fn stat_field(pid: u32, number: usize) -> io::Result<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat"))?;
    // The second field is a name that the process chooses, and may hold spaces and brackets.
    let after_name = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
    let field = String::from_utf8_lossy(after_name)
        .split_whitespace()
        .nth(number - 3)
        .map(str::parse);
    field
        .and_then(Result::ok)
        .ok_or_else(|| io::Error::other(format!("/proc/{pid}/stat is cut short")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_has_ended_before_and_after_it_is_reaped() {
        let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let process = Process::find(child.id()).unwrap();
        let pidfd = process.open().unwrap().unwrap();
        assert!(!process.has_ended().unwrap());
        child.kill().unwrap();
        poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], None).unwrap();
        assert!(process.has_ended().unwrap());
        child.wait().unwrap();
        assert!(process.has_ended().unwrap());
    }

    #[test]
    fn the_same_pid_with_another_start_time_is_another_process() {
        let me = Process::find(std::process::id()).unwrap();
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
