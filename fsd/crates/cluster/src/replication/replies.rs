//! Bounds the memory of replies that followers have not read yet.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// Shorter than a follower's own timeout, so that it hears the cause.
pub(super) const QUEUE_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) struct ReplyBudget {
    size: u32,
    free: Arc<Semaphore>,
}

/// Bytes that count against a budget until the last connection has sent them.
pub(super) struct Reply {
    bytes: Bytes,
    _room: OwnedSemaphorePermit,
}

struct SharedReply(Arc<Reply>);

impl AsRef<[u8]> for SharedReply {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

impl Reply {
    pub fn new(bytes: Bytes, room: OwnedSemaphorePermit) -> Arc<Self> {
        Arc::new(Self { bytes, _room: room })
    }

    pub fn into_body(self: Arc<Self>) -> Bytes {
        Bytes::from_owner(SharedReply(self))
    }
}

impl ReplyBudget {
    pub fn new(bytes: u64) -> Self {
        let size = bytes.try_into().unwrap_or(u32::MAX);
        Self {
            size,
            free: Arc::new(Semaphore::new(size as usize)),
        }
    }

    /// Call it before the reply is made. `None` if there was no room in time.
    pub async fn reserve(&self, bytes: u64) -> Option<OwnedSemaphorePermit> {
        let bytes = bytes.min(self.size.into()) as u32;
        let room = timeout(QUEUE_TIMEOUT, self.free.clone().acquire_many_owned(bytes))
            .await
            .ok()?;
        Some(room.expect("nobody closes it"))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_reply_counts_once_and_until_its_last_reader_is_done() {
        let budget = ReplyBudget::new(10);
        let reply = Reply::new("12345678".into(), budget.reserve(8).await.unwrap());
        let mut bodies = vec![reply.clone().into_body(), reply.into_body()];
        assert!(budget.reserve(2).await.is_some());
        while let Some(body) = bodies.pop() {
            assert!(budget.reserve(3).now_or_never().is_none());
            assert_eq!(body, "12345678");
        }
        assert!(
            budget.reserve(99).await.is_some(),
            "one reply may take all the room"
        );
    }
}
