//! One HTTP/1.1 exchange on a Unix socket: all that the daemon's API needs, without a runtime.

use std::io::{self, ErrorKind, IoSlice, Read};
use std::os::unix::net::UnixStream;

use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg};

const MAX_HEAD_BYTES: usize = 64 * 1024;

pub(crate) struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
    /// Whether the connection can carry another request.
    pub reusable: bool,
}

pub(crate) fn exchange(stream: &mut UnixStream, method: &str, path: &str, body: &[u8]) -> io::Result<Reply> {
    let length = body.len();
    let head = format!(
        "{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
    );
    match send(stream, &mut [IoSlice::new(head.as_bytes()), IoSlice::new(body)]) {
        Ok(()) => receive(stream),
        // A server that refuses an oversized body answers and closes without reading it.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => receive(stream)
            .map(|reply| Reply {
                reusable: false,
                ..reply
            })
            .map_err(|_| error),
        Err(error) => Err(error),
    }
}

fn send(stream: &UnixStream, mut parts: &mut [IoSlice<'_>]) -> io::Result<()> {
    while !parts.is_empty() {
        match sendmsg(
            stream,
            parts,
            &mut SendAncillaryBuffer::default(),
            SendFlags::NOSIGNAL,
        ) {
            Ok(sent) => IoSlice::advance_slices(&mut parts, sent),
            Err(rustix::io::Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}

fn receive(stream: &mut UnixStream) -> io::Result<Reply> {
    let invalid = |why: &str| io::Error::new(ErrorKind::InvalidData, format!("bad HTTP reply: {why}"));
    let mut received = Vec::new();
    while received.len() < MAX_HEAD_BYTES {
        let mut chunk = [0; 4096];
        match stream.read(&mut chunk) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => received.extend_from_slice(&chunk[..count]),
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut head = httparse::Response::new(&mut headers);
        let parsed = head
            .parse(&received)
            .map_err(|error| invalid(&error.to_string()))?;
        let httparse::Status::Complete(head_length) = parsed else {
            continue;
        };

        let header = |name: &str| {
            let found = head
                .headers
                .iter()
                .find(|header| header.name.eq_ignore_ascii_case(name))?;
            str::from_utf8(found.value).ok()
        };
        let status = head.code.unwrap_or_default();
        let length: usize = match header("content-length") {
            None if status == 204 => 0,
            length => length
                .and_then(|text| text.parse().ok())
                .ok_or_else(|| invalid("no Content-Length"))?,
        };
        let reusable = header("connection") != Some("close");
        let mut body = received[head_length..].to_vec();
        stream
            .take(length.saturating_sub(body.len()) as u64)
            .read_to_end(&mut body)?;
        if body.len() < length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        return Ok(Reply {
            status,
            body,
            reusable,
        });
    }
    Err(invalid("the headers are too long"))
}
