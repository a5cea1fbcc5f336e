//! The `unsafe` calls of `run`.
#![allow(unsafe_code)]

use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::{ForkResult, Pid};

/// Returns the child's pid in the parent, and `None` in the child.
pub fn fork() -> nix::Result<Option<Pid>> {
    // SAFETY: every fork comes before `run` starts a thread, so no held lock is inherited.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(Some(child)),
        ForkResult::Child => Ok(None),
    }
}

/// A caller that ignores SIGCHLD passes that on, and the kernel then throws exit statuses away.
pub fn keep_exit_statuses() -> nix::Result<()> {
    // SAFETY: this installs no handler.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }.map(drop)
}

/// Sends any signal, the real-time ones included, which nix has no names for.
pub fn kill(pid: Pid, signal: i32) -> nix::Result<()> {
    // SAFETY: the call takes no pointers.
    nix::Error::result(unsafe { libc::kill(pid.as_raw(), signal) }).map(drop)
}
