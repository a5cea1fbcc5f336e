//! All of the executor's `unsafe` code: the system calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, io};

/// Where the setuid binary finds its socket. The three before it belong to the launched command.
const CHANNEL: RawFd = 3;

fn check(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

pub(crate) fn pass_channel(command: &mut Command, socket: OwnedFd) {
    // SAFETY: the closure calls only dup2 and fcntl, which are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            check(libc::dup2(socket.as_raw_fd(), CHANNEL))?;
            check(libc::fcntl(CHANNEL, libc::F_SETFD, 0))
        });
    }
}

/// The supplementary groups of the process at the other end of `socket`.
pub(crate) fn peer_groups(socket: &UnixStream) -> io::Result<Vec<u32>> {
    const NGROUPS_MAX: usize = 65536;
    let mut groups = vec![0_u32; NGROUPS_MAX];
    let mut bytes = size_of_val(&groups[..]) as libc::socklen_t;
    // SAFETY: `groups` has room for `bytes` bytes, and both outlive the call.
    check(unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERGROUPS,
            groups.as_mut_ptr().cast(),
            &raw mut bytes,
        )
    })?;
    Ok(groups[..bytes as usize / size_of::<u32>()].to_vec())
}

/// Gives process `pid` the policy `SCHED_OTHER`.
pub(crate) fn use_normal_scheduling(pid: u32) -> io::Result<()> {
    // The kernel's `sched_param` is this one number.
    let priority: libc::c_int = 0;
    // SAFETY: `priority` outlives the call, which only reads it.
    check(unsafe {
        libc::syscall(
            libc::SYS_sched_setscheduler,
            pid,
            libc::SCHED_OTHER,
            &raw const priority,
        )
    })
}

/// Clears the environment, keeps all but the standard descriptors from the programs that this process executes,
/// and returns the channel if one was inherited.
///
/// Call it first in `main`. It fails, and changes nothing, once a second thread exists.
pub fn shed_inheritance() -> io::Result<Option<UnixStream>> {
    if fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other(
            "another thread is running, and may be reading the environment",
        ));
    }
    // SAFETY: this is the only thread, so nothing reads the environment meanwhile.
    check(unsafe { libc::clearenv() })?;

    // SAFETY: `fcntl` takes no pointer here, and fails on a descriptor that is not open.
    let is_inherited = unsafe { libc::fcntl(CHANNEL, libc::F_GETFD) } == 0;
    // Nothing is closed, since other code in this process may own a descriptor.
    for entry in fs::read_dir("/proc/self/fd")? {
        let name = entry?.file_name();
        let number: RawFd = name.to_string_lossy().parse().map_err(io::Error::other)?;
        if number >= CHANNEL {
            // SAFETY: the call takes no pointer, and only sets a flag.
            check(unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) })?;
        }
    }
    if !is_inherited {
        return Ok(None);
    }
    // SAFETY: it is open, and no other thread exists that could close it during this borrow.
    let channel = unsafe { BorrowedFd::borrow_raw(CHANNEL) };
    Ok(Some(channel.try_clone_to_owned()?.into()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn with_a_second_thread_nothing_is_shed() {
        let (_running, until_dropped) = std::sync::mpsc::channel::<()>();
        std::thread::spawn(move || until_dropped.recv());
        let before = std::env::vars_os().count();
        assert!(super::shed_inheritance().is_err());
        assert_eq!(std::env::vars_os().count(), before);
    }
}
