//! HDFS by HTTP.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use yarn_sysfs_hadoop::web_hdfs::{FileKind, WebHdfs};
use yarn_sysfs_net::http;

use super::filesystem::{Filesystem, Sink, with_timeout};
use super::trust::Stat;

#[async_trait]
impl Filesystem for WebHdfs {
    async fn stat(&self, path: &str) -> Result<Stat> {
        let status = self
            .status(path)
            .await?
            .with_context(|| format!("{path} is missing"))?;
        ensure!(status.kind != FileKind::Symlink, "{path} is a symbolic link");
        Ok(Stat {
            mode: u32::from_str_radix(&status.permission, 8).context("the permission is not octal")?,
            owner: status.owner,
            is_dir: status.kind == FileKind::Directory,
            length: status.length,
            modified: status.modification_time,
        })
    }

    async fn copy(&self, path: &str, sink: &mut Sink<'_>) -> Result<()> {
        let location = self
            .locate(path)
            .await?
            .with_context(|| format!("{path} is missing"))?;
        let mut response = with_timeout(self.download(location)).await??;
        while let Some(chunk) = with_timeout(http::read_chunk(&mut response)).await?? {
            sink.write(&chunk).await?;
        }
        Ok(())
    }
}
