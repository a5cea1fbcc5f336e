//! What a remote filesystem must offer, and where its bytes go.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::trust::Stat;

/// For one call, or one piece of a file.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
#[error("HDFS did not answer in {CALL_TIMEOUT:?}")]
pub(super) struct NoAnswer;

#[async_trait]
pub(super) trait Filesystem: Send + Sync {
    async fn stat(&self, path: &str) -> Result<Stat>;
    async fn copy(&self, path: &str, sink: &mut Sink<'_>) -> Result<()>;
}

/// Takes a file's bytes, up to a limit that is known by its config key.
pub(crate) struct Sink<'a> {
    out: &'a mut (dyn AsyncWrite + Send + Unpin),
    pub(super) written: u64,
    limit: u64,
    limit_key: &'static str,
}

impl<'a> Sink<'a> {
    pub fn new(out: &'a mut (dyn AsyncWrite + Send + Unpin), limit: u64, limit_key: &'static str) -> Self {
        Self {
            out,
            written: 0,
            limit,
            limit_key,
        }
    }

    pub(super) fn admit(&self, length: u64) -> Result<()> {
        ensure!(
            length <= self.limit,
            "it is larger than aux_services.{} ({} bytes)",
            self.limit_key,
            self.limit
        );
        Ok(())
    }

    pub(super) async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.written += bytes.len() as u64;
        self.admit(self.written)?;
        self.out.write_all(bytes).await?;
        Ok(self.out.flush().await?)
    }
}

pub(super) async fn with_timeout<T>(call: impl Future<Output = T>) -> Result<T> {
    Ok(tokio::time::timeout(CALL_TIMEOUT, call)
        .await
        .map_err(|_| NoAnswer)?)
}
