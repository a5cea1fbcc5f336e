//! One message on a connection: two lengths, JSON, and the bytes of a document if it has one.
//!
//! Unknown fields are ignored, so neighbouring releases can mix.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::ApplicationId;

use crate::replica::{Answer, Message, Position};

/// Several times a table at its default limits.
const MAX_ENVELOPE_BYTES: u32 = 256 << 20;
/// JSON that is longer is made and read beside the runtime's thread.
const SMALL_BYTES: usize = 64 << 10;
/// A peer that takes nothing for this long is given up, so that it holds no memory here.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope {
    pub app: ApplicationId,
    /// It is written apart from the rest.
    #[serde(skip_serializing)]
    pub message: Message,
    /// From a node that may be sent the document.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holds: Option<Holding>,
    /// Describes the frame's body, if that is the application's document.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub document: Option<DocumentHead>,
    /// From a leader: whether the master is running on its node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_hosted: bool,
    /// From a leader: whether nothing has been published.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_document: bool,
    /// Whether the sender's NodeManager says that it does not have the application, as after a restart
    /// without recovery.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_left: bool,
}

/// The digests of a node's documents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    /// The one that it need not be sent.
    pub known: Option<String>,
    /// The one that it can apply a delta to.
    pub base: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DocumentHead {
    pub digest: String,
    /// Whether the body is a zstd frame, and not the document itself.
    pub is_delta: bool,
    /// The digest of the frame's prefix, if it has one.
    pub base: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub envelope: Envelope,
    /// `None` if it was past this node's limit, and was skipped.
    pub body: Option<Bytes>,
    message_json: Arc<OnceCell<Bytes>>,
}

/// The leader's messages of one turn. Each is encoded once, however many followers get it.
#[derive(Default)]
pub struct Broadcasts(BTreeMap<Option<Position>, Arc<OnceCell<Bytes>>>);

impl Broadcasts {
    pub fn share(&mut self, mut frame: Frame) -> Frame {
        let start = match frame.envelope.message {
            Message::Changes { after, .. } => Some(after),
            Message::Snapshot(_) => None,
            _ => return frame,
        };
        frame.message_json = self.0.entry(start).or_default().clone();
        frame
    }
}

impl Frame {
    pub fn new(app: ApplicationId, message: Message) -> Self {
        let envelope = Envelope {
            app,
            message,
            holds: None,
            document: None,
            is_hosted: false,
            lacks_document: false,
            has_left: false,
        };
        Self {
            envelope,
            body: Some(Bytes::new()),
            message_json: Arc::default(),
        }
    }

    pub(super) async fn write(self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let Self {
            envelope,
            body,
            message_json,
        } = self;
        let is_large = matches!(
            envelope.message,
            Message::Snapshot(_)
                | Message::Promise {
                    answer: Answer { copy: Some(_), .. },
                    ..
                }
        );
        let rest = serde_json::to_vec(&envelope)?;
        let encode = move || serde_json::to_vec(&envelope.message).map(Bytes::from);
        let message = message_json.get_or_try_init(async || {
            if is_large {
                off_thread(encode).await
            } else {
                encode()
            }
        });
        let json: [&[u8]; 4] = [b"{\"message\":", message.await?, b",", &rest[1..]];
        write_parts(to, &json, &body.unwrap_or_default()).await
    }

    /// The inner error is for a frame that this node cannot use. The next one can still be read.
    pub(super) async fn read(
        from: &mut (impl AsyncRead + Unpin),
        max_body_bytes: u64,
    ) -> io::Result<Result<Self, String>> {
        let (json, body) = read_parts(from, MAX_ENVELOPE_BYTES, max_body_bytes).await?;
        let is_large = json.len() > SMALL_BYTES;
        let parse = move || parse_envelope(&json);
        let envelope = if is_large {
            off_thread(parse).await
        } else {
            parse()
        };
        Ok(envelope.map(|envelope| Self {
            envelope,
            body,
            message_json: Arc::default(),
        }))
    }
}

fn parse_envelope(json: &[u8]) -> Result<Envelope, String> {
    let envelope: Envelope = parse(json)?;
    envelope.message.check(&envelope.app.into())?;
    Ok(envelope)
}

/// The error quotes nothing.
pub(super) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    serde_json::from_slice(json).map_err(|error| format!("it is unreadable at byte {}", error.column()))
}

pub(super) async fn write_parts(
    to: &mut (impl AsyncWrite + Unpin),
    json: &[&[u8]],
    body: &[u8],
) -> io::Result<()> {
    let length = |bytes: usize| {
        u32::try_from(bytes)
            .map(u32::to_be_bytes)
            .map_err(io::Error::other)
    };
    let lengths = [
        length(json.iter().map(|part| part.len()).sum())?,
        length(body.len())?,
    ]
    .concat();
    // A small frame goes in one packet.
    let mut to = BufWriter::new(to);
    let parts = [&*lengths].into_iter().chain(json.iter().copied()).chain([body]);
    let chunks: Vec<_> = parts.flat_map(|part| part.chunks(SMALL_BYTES)).collect();
    for chunk in chunks {
        timeout(WRITE_TIMEOUT, to.write_all(chunk)).await??;
    }
    timeout(WRITE_TIMEOUT, to.flush()).await?
}

pub(super) async fn read_parts(
    from: &mut (impl AsyncRead + Unpin),
    max_json_bytes: u32,
    max_body_bytes: u64,
) -> io::Result<(Vec<u8>, Option<Bytes>)> {
    let (json_bytes, body_bytes) = (from.read_u32().await?, u64::from(from.read_u32().await?));
    if json_bytes > max_json_bytes {
        return Err(io::Error::other(format!(
            "it sent a message of {json_bytes} bytes"
        )));
    }
    let mut json = vec![0; json_bytes as usize];
    from.read_exact(&mut json).await?;
    if body_bytes > max_body_bytes {
        tokio::io::copy(&mut from.take(body_bytes), &mut tokio::io::sink()).await?;
        return Ok((json, None));
    }
    let mut body = vec![0; body_bytes as usize];
    from.read_exact(&mut body).await?;
    Ok((json, Some(body.into())))
}

/// For the fuzzer: reads an envelope, and gives its message to a replica in each role.
pub fn fuzz_frame(json: &[u8]) {
    if let Ok(envelope) = parse_envelope(json) {
        crate::replica::exercise(&envelope.app.into(), &envelope.message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SNAPSHOT: &str = include_str!("../../../../../tests/fuzz/inputs/peer/snapshot");

    #[test]
    fn nothing_that_could_forge_a_line_or_a_file_is_accepted() {
        assert!(parse_envelope(SNAPSHOT.as_bytes()).is_ok());
        for (sound, forged) in [
            (r#""hostname":"web-0""#, r#""hostname":"web-0\nweb 1""#),
            (r#""component":"web""#, r#""component":"../web""#),
            (r#""instance":"web-0""#, r#""instance":"web-1""#),
            (r#""state":"READY""#, r#""state":"READY now""#),
            (r#""ip":"192.0.2.1""#, r#""ip":"192.0.2.1 bank""#),
            (r#""http":80"#, r#""http":0"#),
            (r#""key":"k""#, r#""key":"k","container":"a/b""#),
        ] {
            let refused = parse_envelope(SNAPSHOT.replace(sound, forged).as_bytes());
            assert!(refused.is_err(), "{forged}");
        }
    }

    #[tokio::test]
    async fn a_frame_that_is_refused_or_too_large_does_not_spoil_the_next() {
        let mut stream = Vec::new();
        for (json, body) in [("{", "a"), (SNAPSHOT, "too large"), (SNAPSHOT, "b")] {
            write_parts(&mut stream, &[json.as_bytes()], body.as_bytes())
                .await
                .unwrap();
        }
        let mut stream = stream.as_slice();
        assert!(Frame::read(&mut stream, 4).await.unwrap().is_err());
        for body in [None, Some("b".into())] {
            assert_eq!(Frame::read(&mut stream, 4).await.unwrap().unwrap().body, body);
        }
    }
}
