//! Gives each user a share of what every route uses: the runtime's thread, and the buffers of requests and replies.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use tokio::time::{sleep, timeout};
use yarn_sysfs_base::lock;
use yarn_sysfs_base::quota::{Party, PerUser, Share, Shares};

use super::caller::Identified;
use super::error::ApiError;

/// A request or a reply up to this size is covered by the limit on connections.
const SMALL_BODY: u64 = 128 << 10;
const UPLOAD_QUEUE_TIMEOUT: Duration = Duration::from_secs(10);
/// What one user's unread replies may hold.
const REPLY_BYTES: usize = 32 << 20;
/// A user's requests take up to one part in this many of the runtime's thread.
pub const THREAD_PARTS: u32 = 4;
/// A user who has been quiet may run this far ahead of their share.
const BURST: Duration = Duration::from_millis(20);

pub struct Fairness {
    large_uploads: Shares,
    reply_bytes: Shares,
    /// Each user's requests start one at a time.
    start_queues: PerUser,
    /// When each user will be back within their share of the thread.
    paid_until: Mutex<HashMap<u32, Instant>>,
}

impl Default for Fairness {
    fn default() -> Self {
        Self {
            large_uploads: Shares::new(2, 2, 4),
            reply_bytes: Shares::new(0, REPLY_BYTES, 4 * REPLY_BYTES),
            start_queues: PerUser::new(1),
            paid_until: Mutex::default(),
        }
    }
}

pub async fn share_out(
    State(fairness): State<Arc<Fairness>>,
    Identified(caller): Identified,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let _upload = fairness
        .admit_upload(caller.party(), request.body().size_hint().upper())
        .await?;
    let Party::User(uid) = caller.party() else {
        return Ok(next.run(request).await);
    };
    // Only a reply that changed nothing can be withheld.
    let is_repeatable = request.method() == Method::GET;
    let response = fairness.paced(uid, next.run(request)).await;
    if is_repeatable {
        fairness.hold_reply(caller.party(), response).await
    } else {
        Ok(response)
    }
}

impl Fairness {
    async fn admit_upload(&self, party: Party, size: Option<u64>) -> Result<Option<Share>, ApiError> {
        if size.is_some_and(|size| size <= SMALL_BODY) {
            return Ok(None);
        }
        let share = timeout(UPLOAD_QUEUE_TIMEOUT, self.large_uploads.acquire(party)).await;
        share
            .map(Some)
            .map_err(|_| ApiError::unavailable("other large uploads have not finished; try again"))
    }

    /// Starts `work` once the user is within their share, and charges them the time that it takes on this thread.
    async fn paced<T>(&self, uid: u32, work: impl Future<Output = T>) -> T {
        let place = self.start_queues.acquire(uid).await;
        let paid_until = lock(&self.paid_until).get(&uid).copied();
        match paid_until.and_then(|until| until.checked_duration_since(Instant::now() + BURST)) {
            Some(debt) => sleep(debt).await,
            // Other callers' requests get in between this user's.
            None => tokio::task::yield_now().await,
        }
        drop(place);
        let mut work = pin!(work);
        std::future::poll_fn(|context| {
            let began = Instant::now();
            let progress = work.as_mut().poll(context);
            let cost = began.elapsed() * THREAD_PARTS;
            let mut users = lock(&self.paid_until);
            users.retain(|_, until| *until > began);
            *users.entry(uid).or_insert(began) += cost;
            progress
        })
        .await
    }

    /// Counts a large reply against its user until they have read it.
    async fn hold_reply(&self, party: Party, response: Response) -> Result<Response, ApiError> {
        let Some(size) = response
            .body()
            .size_hint()
            .exact()
            .filter(|size| *size > SMALL_BODY)
        else {
            return Ok(response);
        };
        let share = self
            .reply_bytes
            .try_acquire(party, size.min(REPLY_BYTES as u64) as u32);
        let share =
            share.ok_or_else(|| ApiError::unavailable("too many large replies are unread; try again"))?;
        let (head, body) = response.into_parts();
        let bytes = axum::body::to_bytes(body, usize::MAX)
            .await
            .map_err(anyhow::Error::new)?;
        Ok(Response::from_parts(
            head,
            Body::from(Bytes::from_owner(HeldReply { bytes, _share: share })),
        ))
    }
}

struct HeldReply {
    bytes: Bytes,
    _share: Share,
}

impl AsRef<[u8]> for HeldReply {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
