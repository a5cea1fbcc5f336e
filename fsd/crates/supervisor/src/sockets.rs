//! The Unix sockets in the daemon's directory.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::unless_missing;
use yarn_sysfs_client::SOCKET_NAME;

pub fn listen(path: &Path, kind: SocketType, mode: u32) -> Result<OwnedFd> {
    let address = SocketAddrUnix::new(path)
        .ok()
        .filter(|_| path.as_os_str().len() < 108);
    let address = address.with_context(|| {
        format!(
            "{} is too long for a socket; choose a shorter --dir",
            path.display()
        )
    })?;
    let bind = || -> io::Result<OwnedFd> {
        remove(path)?;
        let socket = rustix::net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
        rustix::net::bind(&socket, &address)?;
        // Nobody can connect before `listen`, so the mode is set in time.
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        rustix::net::listen(&socket, 4096)?;
        Ok(socket)
    };
    bind().with_context(|| format!("cannot listen on {}", path.display()))
}

/// Where containers find their socket, and the supervisor's second link to it.
pub fn inside_paths(dirs: &Dirs) -> [PathBuf; 2] {
    [dirs.inside().join(SOCKET_NAME), dirs.runtime.join("in.sock")]
}

pub fn remove_all(dirs: &Dirs) {
    let inside = inside_paths(dirs);
    for socket in [dirs.api_socket(), dirs.control_socket(), dirs.tree_socket()]
        .into_iter()
        .chain(inside)
    {
        if let Err(error) = remove(&socket) {
            tracing::warn!(%error, "cannot remove {}", socket.display());
        }
    }
}

pub fn remove(path: &Path) -> io::Result<()> {
    unless_missing(fs::remove_file(path)).map(drop)
}
