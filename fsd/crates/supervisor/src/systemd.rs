//! Readiness, the watchdog and the descriptor store. Outside systemd each call does nothing.
//!
//! systemd polls what it stores, and before 246 that cannot be switched off. It would refuse the mount, which
//! cannot be polled, and every FUSE request would wake it. So the mount and its device are stored in a [`parcel`].

use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

use anyhow::{Context, Result};
use rustix::io::{FdFlags, fcntl_setfd};
use sd_notify::NotifyState;

use crate::parcel;
use crate::persistent_fds::PersistentFds;
use crate::role::Resource;

pub const PARCEL: &str = "mount-parcel";
const PACKED: [Resource; 2] = [Resource::Device, Resource::WritableMount];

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
    if let Some(parcel) = fds.by_name.remove(PARCEL) {
        let unpacked = parcel::unpack(&parcel).context("cannot take the mount from systemd's store")?;
        // An earlier release stores them bare, and leaves the parcel as it was. So bare ones are newer.
        for (resource, descriptor) in PACKED.into_iter().zip(unpacked) {
            fds.by_name.entry(resource.name().into()).or_insert(descriptor);
        }
    }
    Ok(fds)
}

/// Returns whether there is a systemd to keep them.
pub fn store(fds: &PersistentFds) -> Result<bool> {
    let [Some(device), Some(mount)] = PACKED.map(|resource| fds.get(resource)) else {
        anyhow::bail!("there is no mount to store");
    };
    let packed = PACKED.map(Resource::name);
    let parcel = parcel::pack([device, mount])?;
    forget(PARCEL)?;
    store_one(PARCEL, parcel.as_fd())?;
    packed.into_iter().try_for_each(forget)?;
    for (name, descriptor) in &fds.by_name {
        if !packed.contains(&name.as_str()) {
            store_one(name, descriptor.as_fd())?;
        }
    }
    Ok(std::env::var_os("NOTIFY_SOCKET").is_some())
}

fn store_one(name: &str, descriptor: BorrowedFd<'_>) -> Result<()> {
    let states = [NotifyState::FdStore, NotifyState::FdName(name)];
    Ok(sd_notify::notify_with_fds(&states, &[descriptor])?)
}

pub fn forget_mount() -> Result<()> {
    forget(PARCEL)
}

pub fn forget(name: &str) -> Result<()> {
    Ok(sd_notify::notify(&[
        NotifyState::FdStoreRemove,
        NotifyState::FdName(name),
    ])?)
}

/// Empties the store of these descriptors.
pub fn forget_all(fds: &PersistentFds) -> Result<()> {
    forget_mount()?;
    fds.by_name.keys().try_for_each(|name| forget(name))
}
