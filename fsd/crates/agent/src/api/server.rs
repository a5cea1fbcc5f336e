//! Serves HTTP connections, drops those that stall, and hands over to a successor without losing a request.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, Request, header};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tower::ServiceExt;
use yarn_sysfs_base::quota::Shares;
use yarn_sysfs_node::{Caller, NodeError};

use super::ApiError;
use super::hangup::SharedStream;
use crate::handover::Handover;

/// For a client to send a request's head, or to take a reply.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// For a connection that was accepted just before a handover to send its request.
const FIRST_REQUEST_GRACE: Duration = Duration::from_millis(500);
const MAX_BUFFER_BYTES: usize = 128 << 10;

/// Cheap to clone.
#[derive(Clone)]
pub struct Server {
    pub router: Router,
    pub handover: Handover,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    New,
    Handling,
    Idle,
}

impl Server {
    pub fn new(router: Router, handover: Handover) -> Self {
        Self { router, handover }
    }

    pub async fn accept_local(self, listener: UnixListener, connections_per_user: usize) {
        // Whatever users do, most descriptors stay for the node's own work.
        let descriptors = getrlimit(Resource::Nofile)
            .current
            .map_or(usize::MAX, |limit| limit as usize);
        let all_users = connections_per_user.saturating_mul(4).min(descriptors / 4);
        let admitted = Shares::new(
            connections_per_user,
            connections_per_user.min(all_users / 2),
            all_users,
        );
        let refused = Shares::new(8, 8, 32);
        let refusal = Router::new().fallback(move || async move {
            let error = ApiError::from(NodeError::limit(
                "another connection",
                connections_per_user,
                "connections",
            ));
            ([(header::CONNECTION, "close")], error).into_response()
        });
        let refusing = Self {
            router: refusal,
            ..self.clone()
        };
        loop {
            let accepted = tokio::select! {
                biased;
                () = self.handover.begun() => return,
                accepted = listener.accept() => accepted,
            };
            match accepted.and_then(|(stream, _)| Ok((peer(&stream)?, stream))) {
                Ok((caller, stream)) => {
                    let permit = |shares: &Shares| shares.try_acquire(caller.party(), 1);
                    let (server, permit) = match permit(&admitted) {
                        Some(permit) => (&self, Some(permit)),
                        None => (&refusing, permit(&refused)),
                    };
                    if let Some(permit) = permit {
                        let stream = SharedStream(stream.into());
                        let connection = server.serve(stream.clone(), Some((caller, stream)));
                        tokio::spawn(async move {
                            connection.await;
                            drop(permit);
                        });
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// Serves one connection to its end. Unless it is `local`, a layer of the router must name the caller.
    pub fn serve<Io>(
        &self,
        io: Io,
        local: Option<(Caller, SharedStream)>,
    ) -> impl Future<Output = ()> + use<Io>
    where
        Io: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let (router, mut stopping) = (self.router.clone(), self.handover.subscribe());
        let (report, mut activity) = watch::channel(Activity::New);
        let service = hyper::service::service_fn(move |mut request: Request<_>| {
            if let Some((caller, stream)) = &local {
                request.extensions_mut().insert(*caller);
                request.extensions_mut().insert(stream.clone());
            }
            let (router, report) = (router.clone(), report.clone());
            async move {
                report.send_replace(Activity::Handling);
                let response = respond(router, request).await;
                report.send_replace(Activity::Idle);
                response
            }
        });
        async move {
            // Half-closing lets `nc -U` and `socat` get their reply.
            let mut builder = http1::Builder::new();
            builder
                .half_close(true)
                .max_buf_size(MAX_BUFFER_BYTES)
                .auto_date_header(false);
            let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(io), service));
            let mut first_request = activity.clone();
            let handover = async {
                stopping.wait_for(|stopping| *stopping).await.ok();
                timeout(
                    FIRST_REQUEST_GRACE,
                    first_request.wait_for(|now| *now != Activity::New),
                )
                .await
                .ok();
            };
            tokio::select! {
                _ = &mut connection => return,
                () = stalled(&mut activity) => return,
                () = handover => {}
            }
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    }
}

/// After a body that was not read, hyper may close the connection, and would not warn the client.
async fn respond(router: Router, request: Request<Incoming>) -> Result<Response, Infallible> {
    let is_read = Arc::new(AtomicBool::new(request.body().is_end_stream()));
    let reached_end = is_read.clone();
    let at_end = async move {
        reached_end.store(true, Ordering::Relaxed);
        None
    };
    let mut response = router
        .oneshot(request.map(|body| body.with_trailers(at_end)))
        .await?;
    if !is_read.load(Ordering::Relaxed) {
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response)
}

async fn stalled(activity: &mut watch::Receiver<Activity>) {
    loop {
        let is_handling = *activity.borrow_and_update() == Activity::Handling;
        match timeout(IDLE_TIMEOUT, activity.changed()).await {
            Ok(Ok(())) => {}
            Err(_) if is_handling => {}
            _ => return,
        }
    }
}

fn peer(stream: &UnixStream) -> std::io::Result<Caller> {
    let credentials = stream.peer_cred()?;
    Ok(Caller::peer(
        credentials.uid(),
        credentials.pid().filter(|pid| *pid > 0).map(|pid| pid as u32),
    ))
}
