//! The socket that Docker's containers get. The supervisor holds it, so that calls wait while the agent is replaced.
//!
//! Containers mount the socket's directory, so an agent can replace the socket. One of release 0.2.0 does,
//! and so does one that is given no socket. To notice that, the supervisor keeps a second link to its own
//! socket, and compares the two.

use std::fs::{self, Permissions};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::net::SocketType;
use yarn_sysfs_base::dirs::Dirs;

use crate::persistent_fds::PersistentFds;
use crate::role::Resource::InsideSocket;
use crate::{sockets, systemd};

/// Makes the socket anew.
pub fn listen_inside(dirs: &Dirs) -> Result<OwnedFd> {
    let (dir, [path, _]) = (dirs.inside(), sockets::inside_paths(dirs));
    fs::create_dir_all(&dir)
        .and_then(|()| fs::set_permissions(&dir, Permissions::from_mode(0o755)))
        .with_context(|| format!("cannot make {}", dir.display()))?;
    // It replaces the old one in one step, so that no caller finds the name missing.
    let draft = dir.join("new.sock");
    let socket = sockets::listen(&draft, SocketType::STREAM, 0o666)?;
    fs::rename(&draft, &path).with_context(|| format!("cannot listen on {}", path.display()))?;
    Ok(socket)
}

/// Makes sure that `fds` has the socket which containers reach. The rest of the daemon works without it.
pub fn hold(fds: &mut PersistentFds, dirs: &Dirs, uses_fd_store: bool) {
    drop_if_replaced(fds, dirs, uses_fd_store);
    if fds.get(InsideSocket).is_some() {
        return;
    }
    let mut make = || -> Result<()> {
        let [path, link] = sockets::inside_paths(dirs);
        let socket = listen_inside(dirs)?;
        sockets::remove(&link)?;
        fs::hard_link(path, link)?;
        fds.put(InsideSocket, socket);
        if uses_fd_store {
            systemd::store(fds)?;
        }
        Ok(())
    };
    if let Err(error) = make() {
        tracing::warn!("cannot hold the containers' socket: {error:#}");
    }
}

pub fn drop_if_replaced(fds: &mut PersistentFds, dirs: &Dirs, uses_fd_store: bool) {
    let [path, link] = sockets::inside_paths(dirs);
    let inode = |path: &Path| fs::metadata(path).ok().map(|it| it.ino());
    if inode(&path).is_some_and(|it| Some(it) == inode(&link)) {
        return;
    }
    let Some(socket) = fds.by_name.remove(InsideSocket.name()) else {
        return;
    };
    // Nobody will answer those who wait here. Once they are cut off, they repeat their calls on the new socket.
    let listener = UnixListener::from(socket);
    if listener.set_nonblocking(true).is_ok() {
        while listener.accept().is_ok() {}
    }
    if uses_fd_store && let Err(error) = systemd::forget(InsideSocket.name()) {
        tracing::warn!("cannot update systemd's descriptor store: {error:#}");
    }
}
