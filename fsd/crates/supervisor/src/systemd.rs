//! Readiness, the watchdog and the descriptor store. Outside systemd each call does nothing.

use std::os::fd::{AsFd, FromRawFd, OwnedFd};

use anyhow::Result;
use rustix::io::{FdFlags, fcntl_setfd};
use sd_notify::NotifyState;

use crate::persistent_fds::PersistentFds;

/// Meant for the supervisor alone.
pub const VARIABLES: [&str; 6] = [
    "NOTIFY_SOCKET",
    "WATCHDOG_USEC",
    "WATCHDOG_PID",
    "LISTEN_FDS",
    "LISTEN_PID",
    "LISTEN_FDNAMES",
];

pub fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

/// What the unit's last process stored. Call it once, before opening anything.
#[allow(unsafe_code)]
pub fn stored() -> Result<PersistentFds> {
    let mut fds = PersistentFds::default();
    for (descriptor, name) in sd_notify::listen_fds_with_names()? {
        // SAFETY: systemd passed this descriptor to this process, and nothing else here owns it.
        let descriptor = unsafe { OwnedFd::from_raw_fd(descriptor) };
        fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
        fds.by_name.insert(name, descriptor);
    }
    Ok(fds)
}

/// Returns whether there is a systemd to keep them.
pub fn store(fds: &PersistentFds) -> Result<bool> {
    for (name, descriptor) in &fds.by_name {
        // A mount's descriptor cannot be polled.
        let states = [
            NotifyState::FdStore,
            NotifyState::FdName(name),
            NotifyState::Custom("FDPOLL=0"),
        ];
        sd_notify::notify_with_fds(&states, &[descriptor.as_fd()])?;
    }
    Ok(std::env::var_os("NOTIFY_SOCKET").is_some())
}

pub fn forget(name: &str) -> Result<()> {
    Ok(sd_notify::notify(&[
        NotifyState::FdStoreRemove,
        NotifyState::FdName(name),
    ])?)
}

/// Empties the store of these descriptors.
pub fn forget_all(fds: &PersistentFds) -> Result<()> {
    fds.by_name.keys().try_for_each(|name| forget(name))
}
