//! Calls Docker's engine, on its local socket.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use yarn_sysfs_net::http;

pub const DEFAULT_SOCKET: &str = "/var/run/docker.sock";
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: usize = 1 << 20;

pub async fn get<T: DeserializeOwned>(socket: &Path, route: &str) -> Result<T> {
    let client = http::builder(TIMEOUT)
        .tls_certs_only([])
        .unix_socket(socket)
        .build()?;
    Ok(http::json(client.get(format!("http://docker{route}")), MAX_REPLY_BYTES).await?)
}

/// The engine at one socket, for callers that have no async runtime.
#[derive(Clone, Copy)]
pub(super) struct Engine<'a>(pub &'a Path);

impl Engine<'_> {
    pub fn get<T: DeserializeOwned>(self, route: &str) -> Result<T> {
        self.wait_for(get(self.0, route))
    }

    pub fn post(self, route: &str) -> Result<()> {
        self.wait_for(async {
            let client = http::builder(TIMEOUT)
                .tls_certs_only([])
                .unix_socket(self.0)
                .build()?;
            client
                .post(format!("http://docker{route}"))
                .send()
                .await?
                .error_for_status()?;
            Ok(())
        })
    }

    fn wait_for<T>(self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(call).with_context(|| {
            format!(
                "cannot ask Docker on {} (`docker-setup --engine-socket` names another)",
                self.0.display()
            )
        })
    }
}
