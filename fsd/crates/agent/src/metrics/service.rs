//! The built-in service: the daemon's metrics, health and readiness, over HTTP.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use yarn_sysfs_aux::{Audience, AuxService, ServiceClasses, ServiceContext, async_trait};
use yarn_sysfs_base::lock;

const CLASS: &str = "prometheus";
const DEFAULT_ADDRESS: &str = "127.0.0.1:9464";
/// Anybody may connect, so what they can hold is bounded.
const MAX_CONNECTIONS: usize = 32;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

/// Adds the service, unless an embedding program has taken its class name.
/// Put the routes into what this returns, before any service starts.
pub fn register(classes: &mut ServiceClasses) -> Arc<OnceLock<Router>> {
    let routes = Arc::new(OnceLock::<Router>::new());
    if !classes.contains(CLASS) {
        let routes = routes.clone();
        classes.register(CLASS, move |context| {
            Prometheus::new(
                context,
                routes.get().context("the daemon is still starting")?.clone(),
            )
        });
    }
    routes
}

struct Prometheus {
    address: SocketAddr,
    router: Router,
    server: Mutex<Option<JoinHandle<()>>>,
}

impl Prometheus {
    fn new(context: &ServiceContext, router: Router) -> Result<Self> {
        let listen = context.property("listen").unwrap_or(DEFAULT_ADDRESS);
        let address = listen.replace("localhost:", "127.0.0.1:").parse().ok();
        let address = address
            .with_context(|| format!("listen is {listen:?}; write IP:PORT, as in {DEFAULT_ADDRESS}"))?;
        Ok(Self {
            address,
            router,
            server: Mutex::default(),
        })
    }
}

#[async_trait]
impl AuxService for Prometheus {
    fn audience(&self) -> Audience {
        Audience::None
    }

    async fn start(&self) -> Result<()> {
        let listener = TcpListener::bind(self.address).await;
        let listener = listener.with_context(|| format!("cannot listen on {}", self.address))?;
        *lock(&self.server) = Some(tokio::spawn(serve(listener, self.router.clone())));
        Ok(())
    }

    async fn stop(&self) {
        let Some(server) = lock(&self.server).take() else {
            return;
        };
        server.abort();
        let _ = server.await;
    }
}

/// The connections belong to this task, and close with it.
async fn serve(listener: TcpListener, router: Router) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, _)) => {
                    let service = TowerToHyperService::new(router.clone());
                    let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
                    connections.spawn(timeout(CONNECTION_TIMEOUT, connection));
                }
                // Out of descriptors, most likely.
                Err(_) => sleep(Duration::from_millis(100)).await,
            },
        }
    }
}
