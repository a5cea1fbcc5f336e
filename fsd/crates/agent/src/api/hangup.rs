//! Lets a route stop waiting when its caller has gone. A caller that has only finished sending has not.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::UnixStream;
use tokio::time::sleep;

use super::ApiError;

/// A caller may send a change and leave without the reply. So the work gets this long before it is cancelled.
const GRACE: Duration = Duration::from_secs(1);
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// A connection that a route can look at while the server reads and writes it.
#[derive(Clone)]
pub struct SharedStream(pub Arc<UnixStream>);

/// `None` on TCP, where a caller that has gone looks the same as one that has only finished sending.
pub struct Hangup(Option<SharedStream>);

impl Hangup {
    /// Drops `work` if the caller goes. Otherwise a change that waits for another node could take effect much later.
    pub async fn cancels<T, E: Into<ApiError>>(
        self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, ApiError> {
        tokio::select! {
            biased;
            done = work => done.map_err(Into::into),
            () = self.comes() => Err(ApiError::unavailable("the caller has left")),
        }
    }

    async fn comes(self) {
        let Some(SharedStream(stream)) = self.0 else {
            return std::future::pending().await;
        };
        sleep(GRACE).await;
        while stream
            .ready(Interest::WRITABLE)
            .await
            .is_ok_and(|ready| !ready.is_write_closed())
        {
            sleep(CHECK_INTERVAL).await;
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Hangup {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Ok(Self(parts.extensions.get().cloned()))
    }
}

impl AsyncRead for SharedStream {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.0.poll_read_ready(context))?;
            match self.0.try_read_buf(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read.map(drop)),
            }
        }
    }
}

impl AsyncWrite for SharedStream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.0.poll_write_ready(context))?;
            match self.0.try_write_vectored(parts) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => return Poll::Ready(written),
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(rustix::net::shutdown(&*self.0, rustix::net::Shutdown::Write)?))
    }
}
