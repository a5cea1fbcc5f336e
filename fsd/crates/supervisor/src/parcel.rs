//! Keeps descriptors in a message that waits on a socket, so that the socket can stand in for them.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};

const SPACE: usize = rustix::cmsg_space!(ScmRights(2));

pub fn pack(descriptors: [BorrowedFd<'_>; 2]) -> io::Result<OwnedFd> {
    // Unlike the other kinds, a datagram socket does not hang up when its peer is closed.
    let (sender, parcel) = UnixDatagram::pair()?;
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(sender, &[IoSlice::new(b"1")], &mut control, SendFlags::empty())?;
    Ok(parcel.into())
}

/// Returns copies. The message stays, in case this process dies before it has stored them again.
pub fn unpack(parcel: &OwnedFd) -> io::Result<[OwnedFd; 2]> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    recvmsg(parcel, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    // The kernel leaves out those for which this process has no room.
    descriptors
        .try_into()
        .map_err(|_| rustix::io::Errno::MFILE.into())
}
