//! The descriptors that must outlive every child: the lock, the mount, the tree's memory and the sockets.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::SocketType;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_tree::lease;

use crate::role::Resource;
use crate::settings::Settings;
use crate::{lock, mount, sockets};

#[derive(Default)]
pub struct PersistentFds {
    /// Names that a later release added are kept.
    pub by_name: BTreeMap<String, OwnedFd>,
}

impl PersistentFds {
    /// Locks the directory, opens its sockets and mounts the tree.
    pub fn acquire(config: &Settings) -> Result<Self> {
        let mut fds = Self::default();
        fds.put(Resource::Lock, lock::acquire(&config.dirs.runtime)?);
        end_abandoned_views(config)?;
        fds.listen_on(config.listen)?;
        for resource in [Resource::JournalA, Resource::JournalB, Resource::Blobs] {
            let memory = memfd_create(format!("yarn-sysfs-{}", resource.name()), MemfdFlags::CLOEXEC);
            fds.put(resource, memory.context("cannot make the tree's shared memory")?);
        }
        if let Err(error) = fds.listen_in(&config.dirs).and_then(|()| fds.mount(config)) {
            sockets::remove_all(&config.dirs);
            return Err(error);
        }
        Ok(fds)
    }

    /// Mounts the tree on a new connection, in place of any that is there.
    pub fn mount(&mut self, config: &Settings) -> Result<()> {
        let mount = mount::attach(config)?;
        self.put(Resource::Device, mount.device);
        self.put(Resource::WritableMount, mount.writable);
        Ok(())
    }

    /// Unmounts the tree and removes the sockets. Open files and containers' mounts fail from here on.
    pub fn release(mut self, config: &Settings) {
        // Unmounting needs descriptors, of which there may be none to spare.
        self.by_name.retain(|name, _| name == Resource::Lock.name());
        sockets::remove_all(&config.dirs);
        if let Err(error) = mount::detach(config) {
            tracing::warn!("{error:#}");
        }
    }

    /// Removes what a daemon has left behind, once nothing holds its lock.
    pub fn clear_abandoned(config: &Settings) -> Result<()> {
        let Some(_lock) = lock::acquire_existing(&config.dirs.runtime)? else {
            return Ok(());
        };
        end_abandoned_views(config)?;
        sockets::remove_all(&config.dirs);
        mount::detach(config)
    }

    pub fn get(&self, resource: Resource) -> Option<BorrowedFd<'_>> {
        self.by_name.get(resource.name()).map(AsFd::as_fd)
    }

    pub fn named(&self, resources: &[Resource]) -> Vec<(&'static str, BorrowedFd<'_>)> {
        resources
            .iter()
            .filter_map(|resource| Some((resource.name(), self.get(*resource)?)))
            .collect()
    }

    /// Keeps the TCP socket if it already has this address.
    pub fn listen_on(&mut self, address: Option<SocketAddr>) -> Result<()> {
        let current = self
            .by_name
            .remove(Resource::TcpSocket.name())
            .map(TcpListener::from);
        let Some(address) = address else { return Ok(()) };
        let kept = current.filter(|listener| listener.local_addr().is_ok_and(|bound| bound == address));
        let listener = kept.map_or_else(|| TcpListener::bind(address), Ok);
        self.put(
            Resource::TcpSocket,
            listener.with_context(|| format!("cannot listen on {address}"))?,
        );
        Ok(())
    }

    fn listen_in(&mut self, dirs: &Dirs) -> Result<()> {
        for (resource, path, kind, mode) in [
            (
                Resource::TreeSocket,
                dirs.tree_socket(),
                SocketType::STREAM,
                0o600,
            ),
            (
                Resource::ControlSocket,
                dirs.control_socket(),
                SocketType::SEQPACKET,
                0o600,
            ),
            (Resource::ApiSocket, dirs.api_socket(), SocketType::STREAM, 0o666),
        ] {
            self.put(resource, sockets::listen(&path, kind, mode)?);
        }
        Ok(())
    }

    pub fn put(&mut self, resource: Resource, descriptor: impl Into<OwnedFd>) {
        self.by_name.insert(resource.name().into(), descriptor.into());
    }
}

/// Sockets that are still here mean that the last daemon did not stop cleanly. The kernel may still serve its
/// views from the cache, and a change made now would leave those out of date.
///
/// The caller holds the lock.
fn end_abandoned_views(config: &Settings) -> Result<()> {
    let was_killed = config.dirs.tree_socket().try_exists().unwrap_or(true);
    if was_killed && !mount::detach_abandoned(config)? {
        tracing::info!("the last daemon did not close its views; waiting until they fail");
        lease::wait_for_expiry();
    }
    Ok(())
}
