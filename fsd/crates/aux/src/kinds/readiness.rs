//! Tells when a program has started.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use url::Url;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_net::http;

use crate::manifest::Readiness;

/// How long a program with no check must last.
const MIN_UPTIME: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(200));

/// Another program on the port would pass the check in the service's place.
pub(super) async fn expect_free(check: &Readiness) -> Result<()> {
    let address = match check {
        Readiness::Port { host, port } => Some((host.clone(), *port)),
        Readiness::Http { url } => Url::parse(url).ok().and_then(|url| {
            Some((
                url.host_str()?.trim_matches(['[', ']']).into(),
                url.port_or_known_default()?,
            ))
        }),
        Readiness::Default | Readiness::File => None,
    };
    if let Some((host, port)) = address {
        ensure!(!accepts(&host, port).await, "port {port} is already in use");
    }
    Ok(())
}

/// Waits with no limit of its own.
pub(super) async fn wait(check: &Readiness, ready_file: &Path) -> Result<()> {
    match check {
        Readiness::Default => sleep(MIN_UPTIME).await,
        Readiness::File => {
            until(|| async { matches!(tokio::fs::try_exists(ready_file).await, Ok(true)) }).await
        }
        Readiness::Port { host, port } => until(|| accepts(host, *port)).await,
        Readiness::Http { url } => {
            // Building a client reads the system's certificates.
            let client = off_thread(|| http::build(None, PROBE_TIMEOUT)).await?;
            until(|| async { http::send_ok(client.get(url)).await.is_ok() }).await;
        }
    }
    Ok(())
}

async fn until<F: Future<Output = bool>>(probe: impl Fn() -> F) {
    let mut backoff = PROBE_BACKOFF;
    while !probe().await {
        backoff.sleep().await;
    }
}

async fn accepts(host: &str, port: u16) -> bool {
    matches!(
        timeout(PROBE_TIMEOUT, TcpStream::connect((host, port))).await,
        Ok(Ok(_))
    )
}
