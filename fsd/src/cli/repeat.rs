//! Repeats a POST that a crash or an upgrade cut off. The client cannot know that this is safe.

use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use yarn_sysfs_client::{Client, ClientError, Method};

const RETRY: Duration = Duration::from_millis(50);
/// How long the daemon may be away.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(15);

/// `body` is given what is left of `seconds`, so that a repeat does not put a deadline off.
pub(super) fn post<T: DeserializeOwned, B: Serialize>(
    client: &Client,
    path: &str,
    seconds: Option<u64>,
    body: impl Fn(Option<u64>) -> B,
) -> Result<T, ClientError> {
    let (began, mut cut_off) = (Instant::now(), None::<Instant>);
    loop {
        let left = seconds.map(|seconds| seconds.saturating_sub(began.elapsed().as_secs()));
        let sent = Instant::now();
        let reply = client.call(Method::Post, path, &body(left));
        match &reply {
            Err(ClientError::Io { source, .. })
                if matches!(
                    source.kind(),
                    BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof
                ) =>
            {
                // A call that was held for long had reached a daemon, so this is a new absence.
                cut_off = cut_off
                    .filter(|_| sent.elapsed() < Duration::from_secs(1))
                    .or(Some(Instant::now()));
            }
            Err(ClientError::NotRunning { .. }) => {}
            _ => return reply,
        }
        if cut_off.is_none_or(|since| since.elapsed() > DAEMON_TIMEOUT) {
            return reply;
        }
        std::thread::sleep(RETRY);
    }
}
