//! A process's user and groups, as the kernel reports them.

use std::io;
use std::os::unix::net::UnixStream;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use serde::{Deserialize, Serialize};

use crate::sys;

/// The default is root's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Credentials {
    pub uid: u32,
    /// The primary group and the supplementary ones.
    pub groups: Vec<u32>,
}

impl Credentials {
    /// Those of the process that listens at the other end of `socket`.
    pub fn of_peer(socket: &UnixStream) -> io::Result<Self> {
        let peer = getsockopt(socket, PeerCredentials)?;
        let mut groups = sys::peer_groups(socket)?;
        groups.push(peer.gid());
        Ok(Self {
            uid: peer.uid(),
            groups,
        })
    }
}
