//! The TCP listener. Over TLS it serves other daemons, and the socket's API to callers with a token.
//!
//! Plain HTTP is only for monitoring, with a read-only token.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_client::wire::codes;
use yarn_sysfs_cluster::{Network, Tables};
use yarn_sysfs_net::tls::PEER_PROTOCOL;
use yarn_sysfs_net::token::{self, Scope};
use yarn_sysfs_node::Caller;

use super::{ApiError, Server};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;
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

#[derive(Clone)]
struct Guard {
    network: Network,
    is_encrypted: bool,
}

/// What one connection can turn out to be.
struct Services {
    network: Network,
    tables: Tables,
    encrypted: Server,
    plain: Server,
}

pub async fn accept_tcp(listener: TcpListener, network: Network, tables: Tables, server: Server) {
    let guarded = |is_encrypted| {
        let guard = middleware::from_fn_with_state(
            Guard {
                network: network.clone(),
                is_encrypted,
            },
            authenticate,
        );
        Server {
            router: server.router.clone().layer(guard),
            ..server.clone()
        }
    };
    let services = Arc::new(Services {
        encrypted: guarded(true),
        plain: guarded(false),
        network,
        tables,
    });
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
        let services = services.clone();
        tokio::spawn(async move {
            services.serve(stream).await;
            drop(permit);
        });
    }
}

impl Services {
    async fn serve(&self, stream: TcpStream) {
        let mut first = [0];
        if !matches!(
            timeout(HANDSHAKE_TIMEOUT, stream.peek(&mut first)).await,
            Ok(Ok(1))
        ) {
            return;
        }
        // A site that has its own certificates wants nothing in the clear.
        if first != [TLS_HANDSHAKE] && !self.network.tls.is_of_site() {
            return self.plain.serve(stream, None).await;
        }
        let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, self.network.tls.accept(stream)).await else {
            return;
        };
        match stream.get_ref().1.alpn_protocol() {
            Some(PEER_PROTOCOL) => self.tables.accept_peer(stream).await,
            _ => self.encrypted.serve(stream, None).await,
        }
    }
}

async fn authenticate(State(guard): State<Guard>, mut request: Request, next: Next) -> Response {
    let Err(refusal) = check(&guard, &request) else {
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

fn check(guard: &Guard, request: &Request) -> Result<(), ApiError> {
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
    let claims = token::verify(&guard.network.keyring.keys(), token.trim(), now_ms());
    match claims.map_err(|error| unauthenticated(error.to_string()))?.scope {
        Scope::Admin if guard.is_encrypted => Ok(()),
        Scope::Admin => Err(ApiError::forbidden(
            "a full token must not cross the network in the clear: use https, with the authority that \
             `yarn-sysfs token ca` prints, or a token made with --read-only",
        )),
        Scope::Unknown => Err(ApiError::forbidden(format!(
            "the token is from another release, and this daemon runs {}; upgrade the older one",
            crate::release()
        ))),
        Scope::Read
            if request.method() == Method::GET && READ_ONLY_ROUTES.contains(&request.uri().path()) =>
        {
            Ok(())
        }
        _ => Err(ApiError::forbidden("the token's scope does not cover this route")),
    }
}
