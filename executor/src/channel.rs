//! Carries one batch to the process that runs it, and the outcome back, over a Unix socket.
//!
//! The caller sends a JSON array and shuts its side. The answer is `{"Ok":null}`, with any descriptors
//! attached, or `{"Err":...}`. A launch that works sends nothing: `exec` closes the socket.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};

use crate::authority::Authority;
use crate::error::Error;
use crate::op::Op;
use crate::{batch, sys};

/// Room for the largest command line and environment, written as JSON numbers.
const MAX_BATCH: u64 = 32 << 20;
const ANCILLARY_SPACE: usize = rustix::cmsg_space!(ScmRights(2));

/// Runs the batch that arrives on `socket`, and answers. Returns whether it worked.
pub fn serve(socket: &UnixStream, authority: Result<Authority, Error>) -> bool {
    let mut text = Vec::new();
    let received = socket.take(MAX_BATCH).read_to_end(&mut text);
    let outcome = authority.and_then(|authority| {
        let ops = received
            .map_err(Error::malformed)
            .and_then(|_| batch::parse(&text))
            .inspect_err(|_| {
                // Without the reason, which can quote the batch and so its secrets.
                let _ = authority.log(["refused a malformed batch".into()]);
            })?;
        batch::execute(&ops, &authority)
    });
    answer(socket, &outcome).is_ok() && outcome.is_ok()
}

fn answer(mut socket: &UnixStream, outcome: &Result<Vec<OwnedFd>, Error>) -> io::Result<()> {
    let text = serde_json::to_vec(&outcome.as_ref().map(drop))?;
    let descriptors: Vec<_> = outcome.iter().flatten().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); ANCILLARY_SPACE];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
    }
    let sent = sendmsg(
        socket,
        &[IoSlice::new(&text)],
        &mut ancillary,
        SendFlags::NOSIGNAL,
    )?;
    socket.write_all(&text[sent..])
}

/// Sends `ops` to the process that serves the other end of `socket`, and waits for the outcome.
pub fn request(socket: &UnixStream, ops: &[Op]) -> Result<Vec<OwnedFd>, Error> {
    let broken = |cause: io::Error| Error::failed("talk to the executor", cause);
    let (text, descriptors) = exchange(socket, ops).map_err(broken)?;
    if text.is_empty() && ops.last().is_some_and(Op::is_launch) {
        return Ok(descriptors);
    }
    let outcome: Result<(), Error> = serde_json::from_slice(&text).map_err(|error| broken(error.into()))?;
    outcome.map(|()| descriptors)
}

fn exchange(mut socket: &UnixStream, ops: &[Op]) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
    socket.write_all(&serde_json::to_vec(ops)?)?;
    socket.shutdown(Shutdown::Write)?;
    let mut space = [MaybeUninit::uninit(); ANCILLARY_SPACE];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let mut text = vec![0];
    let first = rustix::io::retry_on_intr(|| {
        recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut text)],
            &mut ancillary,
            RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    text.truncate(first.bytes);
    socket.read_to_end(&mut text)?;
    let mut descriptors = Vec::new();
    for message in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    Ok((text, descriptors))
}

/// The command that makes the setuid binary at `program` serve `socket`.
pub fn command(program: &Path, socket: UnixStream) -> Command {
    let mut command = Command::new(program);
    command.arg("batch").env_clear();
    sys::pass_channel(&mut command, socket.into());
    command
}

/// Runs `ops` in one invocation of the setuid binary at `program`.
pub fn invoke(program: &Path, ops: &[Op]) -> Result<Vec<OwnedFd>, Error> {
    let unusable = |cause: io::Error| Error::failed(format_args!("run {}", program.display()), cause);
    let (ours, theirs) = UnixStream::pair().map_err(unusable)?;
    let mut child = command(program, theirs)
        .stdin(Stdio::null())
        .spawn()
        .map_err(unusable)?;
    let outcome = request(&ours, ops);
    drop(ours);
    child.wait().map_err(unusable)?;
    outcome
}
