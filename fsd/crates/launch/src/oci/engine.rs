//! Asks Docker's engine a question, on its local socket.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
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
