//! Tells when a service's process has started, and when it has stopped working.

use std::future::pending;
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};
use url::Url;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_net::http;

use super::process::Process;
use super::run::{Run, in_shell};
use crate::manifest::{HealthCheck, Liveness};

/// How long a program with no check must last.
const MIN_UPTIME: Duration = Duration::from_secs(1);
const READINESS_TIMEOUT: Duration = Duration::from_secs(2);
const READINESS_BACKOFF: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(200));

/// Why the service failed a check. In a `Result`, an `Err` instead means that the daemon could not run the check.
type Fault = Option<String>;

pub(super) struct Health {
    run: Arc<Run>,
    /// Runs a check of the type COMMAND.
    command: Process,
    client: OnceCell<reqwest::Client>,
    /// Of the liveness check. It is kept here, since the wait for a failure is often cancelled.
    failures_in_a_row: AtomicU32,
}

impl Health {
    pub fn new(run: Arc<Run>) -> Self {
        Self {
            command: Process::new(run.context.clone(), &run.spec.name, "-health"),
            client: OnceCell::new(),
            failures_in_a_row: AtomicU32::new(0),
            run,
        }
    }

    /// Another program on the port would pass the readiness check in the service's place.
    pub async fn expect_free_port(&self) -> Result<()> {
        let address = match &self.run.launcher.readiness {
            HealthCheck::Port { host, port } => Some((host.clone(), *port)),
            HealthCheck::Http { url } => address_in(url),
            HealthCheck::Default | HealthCheck::File | HealthCheck::Command { .. } => None,
        };
        if let Some((host, port)) = address {
            ensure!(!accepts(&host, port).await, "port {port} is already in use");
        }
        Ok(())
    }

    /// Waits for the readiness check with no limit of its own. The liveness check must then pass once, so
    /// that a version which starts but cannot serve never takes the place of one that works.
    pub async fn wait_until_ready(&self) -> Result<()> {
        let mut backoff = READINESS_BACKOFF;
        while !self.is_ready().await? {
            backoff.sleep().await;
        }
        if let Some(liveness) = &self.run.spec.liveness {
            while !self.passes(liveness).await? {
                sleep(Duration::from_millis(liveness.interval_ms)).await;
            }
        }
        Ok(())
    }

    /// Completes when the liveness check has failed too often in a row.
    pub async fn failure(&self) -> anyhow::Error {
        let Some(liveness) = &self.run.spec.liveness else {
            return pending().await;
        };
        loop {
            sleep(Duration::from_millis(liveness.interval_ms)).await;
            if let Err(error) = self.passes(liveness).await {
                return error;
            }
        }
    }

    /// Ends a check's command, also one that an earlier agent left.
    pub async fn stop(&self) {
        self.command.adopt();
        self.command.stop_within(Duration::ZERO).await;
    }

    async fn is_ready(&self) -> Result<bool> {
        let check = &self.run.launcher.readiness;
        let limit = match check {
            HealthCheck::Default => {
                sleep(MIN_UPTIME).await;
                return Ok(true);
            }
            HealthCheck::Port { host, port } => return Ok(accepts(host, *port).await),
            HealthCheck::Command { .. } => self.run.context.config.start_timeout,
            HealthCheck::File | HealthCheck::Http { .. } => READINESS_TIMEOUT,
        };
        Ok(self.check(check, limit).await?.is_none())
    }

    /// Makes the liveness check once. It is an error if that was the last failure allowed.
    async fn passes(&self, liveness: &Liveness) -> Result<bool> {
        let limit = Duration::from_millis(liveness.timeout_ms);
        let fault = match self.check(&liveness.check, limit).await {
            Ok(Some(fault)) => fault,
            Ok(None) => {
                self.failures_in_a_row.store(0, Ordering::Relaxed);
                return Ok(true);
            }
            // The daemon's own trouble is no reason to stop a service.
            Err(error) => {
                let error = format!("{error:#}");
                tracing::warn!(service = %self.run.spec.name, error, "cannot make a liveness check");
                return Ok(false);
            }
        };
        let failures = self.failures_in_a_row.fetch_add(1, Ordering::Relaxed) + 1;
        ensure!(
            failures < liveness.failures,
            "it fails its liveness_check: {fault}"
        );
        Ok(false)
    }

    /// The fault quotes nothing that the service said, since status is in every view.
    async fn check(&self, check: &HealthCheck, limit: Duration) -> Result<Fault> {
        let outcome = match check {
            HealthCheck::Default => Ok(None),
            HealthCheck::File => {
                let exists = tokio::fs::try_exists(self.run.ready_file()).await?;
                Ok((!exists).then(|| "its ready file is missing".into()))
            }
            HealthCheck::Port { host, port } => timeout(limit, port_fault(host, *port)).await,
            HealthCheck::Http { url } => timeout(limit, http_fault(self.client().await?, url)).await,
            HealthCheck::Command { command } => {
                let log = self.run.service_dir.check_log();
                self.run
                    .launch(&self.command, in_shell(command), log.clone())
                    .await?;
                let exit = timeout(limit, self.command.exit()).await;
                self.stop().await;
                exit.map(|exit| {
                    (!exit.is_success).then(|| format!("{} (see {})", exit.description, log.display()))
                })
            }
        };
        let late = |_| Some(format!("no answer in {}", humantime::format_duration(limit)));
        let fault = outcome.unwrap_or_else(late);
        if fault.is_some() {
            UnixDatagram::unbound().context("the daemon can open no socket")?;
        }
        Ok(fault)
    }

    async fn client(&self) -> Result<&reqwest::Client> {
        // Building it reads the system's certificates. Each check has a shorter limit of its own.
        let build = || off_thread(|| http::build(None, Duration::from_secs(3600)));
        Ok(self.client.get_or_try_init(build).await?)
    }
}

fn address_in(url: &str) -> Option<(String, u16)> {
    let url = Url::parse(url).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']);
    Some((host.into(), url.port_or_known_default()?))
}

async fn accepts(host: &str, port: u16) -> bool {
    let connected = timeout(READINESS_TIMEOUT, TcpStream::connect((host, port))).await;
    matches!(connected, Ok(Ok(_)))
}

/// The kernel accepts connections for a process that hangs. So this ends its own side, and waits
/// for the service to notice: to close, reset or say anything.
async fn port_fault(host: &str, port: u16) -> Fault {
    match TcpStream::connect((host, port)).await {
        Ok(mut stream) => {
            let _ = stream.shutdown().await;
            let _ = stream.read_u8().await;
            None
        }
        Err(error) => Some(format!("port {port}: {error}")),
    }
}

async fn http_fault(client: &reqwest::Client, url: &str) -> Fault {
    // A kept connection would not show that the service has stopped accepting new ones.
    let request = client.get(url).header(reqwest::header::CONNECTION, "close");
    match http::send(request).await {
        Ok(reply) if reply.status().is_success() => None,
        Ok(reply) => Some(format!("it answered {}", reply.status())),
        Err(error) => Some(error.to_string()),
    }
}
