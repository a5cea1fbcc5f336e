//! The TCP listener. It serves the socket's API, to callers with a token.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use yarn_sysfs_client::wire::codes;
use yarn_sysfs_cluster::replication::{Cluster, protocol};
use yarn_sysfs_net::token::Scope;
use yarn_sysfs_node::Caller;

use super::{ApiError, Server};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Each follower holds one or two, and a large application has one follower on every node.
const MAX_CONNECTIONS: u64 = 16_384;
/// A list, so that a new route stays closed until somebody has thought about what it shows.
const READ_ONLY_ROUTES: [&str; 11] = [
    "/handshake",
    "/v1/openapi.json",
    "/v1/status",
    "/v1/summary",
    "/v1/checks",
    "/v1/metrics",
    "/v1/health",
    "/v1/ready",
    "/v1/drain",
    "/v1/aux-services",
    "/ws/v1/node/auxiliaryservices",
];

pub async fn accept_tcp(listener: TcpListener, cluster: Cluster, mut server: Server) {
    server.router = server
        .router
        .layer(middleware::from_fn_with_state(cluster.clone(), authenticate));
    // Whatever the network does, most descriptors stay for the node's own work.
    let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    let permits = Arc::new(Semaphore::new(
        (descriptors.unwrap_or(u64::MAX) / 4).min(MAX_CONNECTIONS) as usize,
    ));
    loop {
        let (permit, accepted) = tokio::select! {
            biased;
            () = server.handover.begun() => return,
            next = async { (permits.clone().acquire_owned().await, listener.accept().await) } => next,
        };
        let Ok((stream, _)) =
            accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept a TCP connection"))
        else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let (server, acceptor) = (server.clone(), cluster.tls_acceptor());
        tokio::spawn(async move {
            match acceptor {
                None => server.serve(stream, None).await,
                Some(acceptor) => {
                    if let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await {
                        server.serve(stream, None).await;
                    }
                }
            }
            drop(permit);
        });
    }
}

async fn authenticate(State(cluster): State<Cluster>, mut request: Request, next: Next) -> Response {
    let Err(refusal) = check(&cluster, &request) else {
        request.extensions_mut().insert(Caller::trusted());
        return next.run(request).await;
    };
    let mut response = refusal.into_response();
    response
        .headers_mut()
        .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    // A stranger must not keep a connection by asking again.
    response
        .headers_mut()
        .insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}

fn check(cluster: &Cluster, request: &Request) -> Result<(), ApiError> {
    let unauthenticated = |why: String| ApiError::new(StatusCode::UNAUTHORIZED, codes::UNAUTHENTICATED, why);
    let header = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok());
    let bearer = header
        .and_then(|value| value.split_once(' '))
        .filter(|(kind, _)| kind.eq_ignore_ascii_case("bearer"));
    let Some((_, token)) = bearer else {
        return Err(unauthenticated(
            "send `Authorization: Bearer TOKEN`, from `yarn-sysfs token print`".into(),
        ));
    };
    let claims = cluster.verify(token.trim());
    match claims.map_err(|error| unauthenticated(error.to_string()))?.scope {
        Scope::Admin => Ok(()),
        Scope::Peer if request.uri().path().starts_with(protocol::PREFIX) => Ok(()),
        Scope::Read
            if request.method() == Method::GET && READ_ONLY_ROUTES.contains(&request.uri().path()) =>
        {
            Ok(())
        }
        _ => Err(ApiError::forbidden("the token's scope does not cover this route")),
    }
}
