//! Messages between the daemon's processes: JSON on a packet socket, with descriptors beside it.
//!
//! During an upgrade the two ends are different releases. So fields and messages may be added,
//! and none may change.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socketpair,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use yarn_sysfs_client::wire::ProcessInfo;

const MAX_MESSAGE_BYTES: usize = 16 << 10;
const MAX_DESCRIPTORS: usize = 32;

/// From the supervisor to a child, which answers each.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Ping {
        processes: Vec<ProcessInfo>,
    },
    /// Finish what is in progress, and exit.
    Retire,
    /// No successor will come. A child also takes the supervisor's death for this.
    Close,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Ready {
        release: String,
    },
    Alive,
    /// Not ready yet, but working on it.
    Recovering,
    Retiring,
    Failed {
        error: String,
    },
}

#[derive(Clone)]
pub struct ControlChannel(Arc<OwnedFd>);

impl From<OwnedFd> for ControlChannel {
    fn from(socket: OwnedFd) -> Self {
        Self(socket.into())
    }
}

impl AsFd for ControlChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl ControlChannel {
    /// This end, and the one to make a process's standard input.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        Ok((ours.into(), theirs))
    }

    /// Takes the channel off standard input, where the programs that this one starts would inherit it.
    pub fn from_stdin() -> io::Result<Self> {
        let socket = io::stdin().as_fd().try_clone_to_owned()?;
        nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
        Ok(socket.into())
    }

    /// Never blocks: a peer that does not read is about to be replaced.
    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_packet(&serde_json::to_vec(message)?, &[])
    }

    /// `Ok(None)` is a message from a later release. The peer's exit is an error.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        self.receive_with(RecvFlags::empty())
    }

    /// Fails with `WouldBlock` if there is no message.
    pub fn try_receive<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        self.receive_with(RecvFlags::DONTWAIT)
    }

    fn receive_with<T: DeserializeOwned>(&self, flags: RecvFlags) -> io::Result<Option<T>> {
        Ok(serde_json::from_slice(&self.receive_packet(flags)?.0).ok())
    }

    /// Sends a message of any size, and descriptors by name.
    pub fn send_with_fds(
        &self,
        message: &impl Serialize,
        descriptors: &[(&str, BorrowedFd<'_>)],
    ) -> io::Result<()> {
        let mut body = File::from(memfd_create("message", MemfdFlags::CLOEXEC)?);
        body.write_all(&serde_json::to_vec(message)?)?;
        body.rewind()?;
        let (names, mut descriptors): (Vec<&str>, Vec<BorrowedFd<'_>>) = descriptors.iter().copied().unzip();
        descriptors.push(body.as_fd());
        self.send_packet(&serde_json::to_vec(&names)?, &descriptors)
    }

    pub fn receive_with_fds<T: DeserializeOwned>(&self) -> io::Result<(T, BTreeMap<String, OwnedFd>)> {
        let (names, mut descriptors) = self.receive_packet(RecvFlags::empty())?;
        let mut body = Vec::new();
        File::from(descriptors.pop().ok_or(io::ErrorKind::InvalidData)?).read_to_end(&mut body)?;
        let names: Vec<String> = serde_json::from_slice(&names)?;
        Ok((
            serde_json::from_slice(&body)?,
            names.into_iter().zip(descriptors).collect(),
        ))
    }

    fn send_packet(&self, bytes: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        sendmsg(
            self,
            &[IoSlice::new(bytes)],
            &mut control,
            SendFlags::NOSIGNAL | SendFlags::DONTWAIT,
        )?;
        Ok(())
    }

    fn receive_packet(&self, flags: RecvFlags) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
        let mut bytes = [0; MAX_MESSAGE_BYTES];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut receive = || {
            retry_on_intr(|| {
                recvmsg(
                    self,
                    &mut [IoSliceMut::new(&mut bytes)],
                    &mut control,
                    flags | RecvFlags::CMSG_CLOEXEC,
                )
            })
        };
        // A peer that exits with messages unread causes one reset, ahead of what it sent last.
        let received = match receive() {
            Err(Errno::CONNRESET) => receive(),
            received => received,
        }?;
        let rights = control.drain().filter_map(|message| match message {
            RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
            _ => None,
        });
        let descriptors = rights.flatten().collect();
        if received.flags.contains(ReturnFlags::CTRUNC) {
            // The kernel has closed the descriptors for which this process had no room.
            return Err(Errno::MFILE.into());
        }
        if received.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok((bytes[..received.bytes].to_vec(), descriptors))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{json, to_value};

    use super::*;

    fn pair() -> (ControlChannel, ControlChannel) {
        let (ours, theirs) = ControlChannel::pair().unwrap();
        (ours, theirs.into())
    }

    #[test]
    fn messages_keep_the_form_that_the_last_release_reads() {
        let commands = [
            Command::Ping {
                processes: Vec::new(),
            },
            Command::Retire,
            Command::Close,
        ];
        assert_eq!(
            to_value(commands).unwrap(),
            json!([{"ping": {"processes": []}}, "retire", "close"])
        );
        let reports = [
            Report::Ready { release: "1".into() },
            Report::Alive,
            Report::Retiring,
            Report::Failed { error: "e".into() },
        ];
        assert_eq!(
            to_value(reports).unwrap(),
            json!([{"ready": {"release": "1"}}, "alive", "retiring", {"failed": {"error": "e"}}])
        );
    }

    #[test]
    fn an_unknown_message_is_skipped_and_the_last_one_outlives_its_sender() {
        let (supervisor, child) = pair();
        supervisor.send(&Command::Retire).unwrap();
        child.send(&"from_a_later_release").unwrap();
        child.send(&Report::Retiring).unwrap();
        drop(child);
        assert!(supervisor.receive::<Report>().unwrap().is_none());
        assert!(matches!(supervisor.receive(), Ok(Some(Report::Retiring))));
        assert_eq!(
            supervisor.receive::<Report>().unwrap_err().kind(),
            io::ErrorKind::UnexpectedEof
        );
    }

    #[test]
    fn descriptors_arrive_by_name_beside_a_large_message() {
        let (supervisor, child) = pair();
        let (reader, mut writer) = io::pipe().unwrap();
        let message = "x".repeat(10 * MAX_MESSAGE_BYTES);
        supervisor
            .send_with_fds(&message, &[("pipe", reader.as_fd())])
            .unwrap();
        let (received, mut descriptors) = child.receive_with_fds::<String>().unwrap();
        assert_eq!(received, message);
        writer.write_all(b"!").unwrap();
        let mut byte = [0];
        File::from(descriptors.remove("pipe").unwrap())
            .read_exact(&mut byte)
            .unwrap();
        assert_eq!((&byte, descriptors.len()), (b"!", 0));
    }
}
