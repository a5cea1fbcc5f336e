//! HDFS by its own RPC.

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use hdfs_native::{Client, ClientBuilder, HdfsError};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_hadoop::client::HadoopClient;
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_hadoop::kerberos::{Kerberos, LoginReport};

use super::filesystem::{Filesystem, Sink, with_timeout};
use super::location::has_port;
use super::trust::Stat;

const CHUNK_BYTES: usize = 4 << 20;
const KEY_PROVIDER_KEY: &str = "hadoop.security.key.provider.path";
const OLD_KEY_PROVIDER_KEY: &str = "dfs.encryption.key.provider.uri";
const LOGIN_FAILED: &str = "the Kerberos login to HDFS failed";

pub(super) struct Hdfs {
    client: Client,
    kerberos: Kerberos,
}

impl Hdfs {
    pub async fn new(
        authority: &str,
        conf: &HadoopConf,
        hadoop: &HadoopClient,
        user: Option<&str>,
    ) -> Result<Self> {
        let mut builder = builder(authority, conf);
        if let Some(user) = user {
            builder = builder.with_user(user);
        }
        let kerberos = hadoop.kerberos().clone();
        if conf.rpc_uses_kerberos() {
            builder = with_login(builder, kerberos.log_in().await.context(LOGIN_FAILED)?);
        }
        let client = off_thread(move || builder.build()).await.map_err(explain)?;
        Ok(Self { client, kerberos })
    }

    /// Polls `call` on another thread, because the crate calls GSSAPI from it when it connects.
    async fn call<T: Send + 'static>(
        &self,
        call: impl Future<Output = Result<T, HdfsError>> + Send + 'static,
    ) -> Result<T> {
        let (_waiting, given_up) = oneshot::channel::<()>();
        let until_given_up = async {
            tokio::select! {
                outcome = call => Some(outcome),
                _ = given_up => None,
            }
        };
        let outcome = with_timeout(off_thread(|| Handle::current().block_on(until_given_up))).await?;
        match outcome.expect("this is still waiting") {
            // The crate would blame an expired ticket, and not what kept it from getting a new one.
            Err(error @ HdfsError::GSSAPIError(..)) => {
                self.kerberos.log_in().await.context(LOGIN_FAILED)?;
                Err(explain(error).context(LOGIN_FAILED))
            }
            outcome => outcome.map_err(explain),
        }
    }
}

fn builder(authority: &str, conf: &HadoopConf) -> ClientBuilder {
    let mut settings: Vec<(String, String)> = conf
        .keys()
        .filter(|key| *key != KEY_PROVIDER_KEY)
        .filter_map(|key| Some((key.to_owned(), conf.get_trimmed(key)?)))
        .collect();
    // With a provider that is no KMS, the crate would refuse even files that are not encrypted.
    let kms = [KEY_PROVIDER_KEY, OLD_KEY_PROVIDER_KEY]
        .into_iter()
        .find_map(|key| conf.get_trimmed(key))
        .filter(|uri| uri.starts_with("kms://"));
    settings.extend(kms.map(|uri| (KEY_PROVIDER_KEY.into(), uri)));
    // Retry little, since the next poll tries again. With a random order, that poll can avoid a hung NameNode.
    settings.push(("dfs.client.failover.max.attempts".into(), "4".into()));
    settings.push(("dfs.client.failover.sleep.base.millis".into(), "100".into()));
    settings.push((
        format!("dfs.client.failover.random.order.{authority}"),
        "true".into(),
    ));
    // Hadoop takes the word in any case, and the crate only in lower case.
    let method = if conf.rpc_uses_kerberos() {
        "kerberos"
    } else {
        "simple"
    };
    settings.push(("hadoop.security.authentication".into(), method.into()));
    let is_name_service = conf.get(&format!("dfs.ha.namenodes.{authority}")).is_some();
    let port = if is_name_service || has_port(authority) {
        ""
    } else {
        ":8020"
    };
    // The crate's own reader knows no `${}` or XInclude, so it is given a directory with no files.
    ClientBuilder::new()
        .with_url(format!("hdfs://{authority}{port}"))
        .with_config_dir("/dev/null")
        .with_config(settings)
}

/// GSSAPI renews the tickets from the keytab. The cache has a fixed name, since it is never freed.
fn with_login(builder: ClientBuilder, login: LoginReport) -> ClientBuilder {
    let Some(keytab) = login.keytab else {
        return builder;
    };
    builder
        .with_kerberos_cache(format!("MEMORY:yarn-sysfs-hdfs-{}", login.principal))
        .with_kerberos_keytab(format!("FILE:{}", keytab.display()))
        .with_kerberos_principal(login.principal)
}

#[async_trait]
impl Filesystem for Hdfs {
    async fn stat(&self, path: &str) -> Result<Stat> {
        let (client, path) = (self.client.clone(), path.to_owned());
        let status = self
            .call(async move { client.get_file_info(&path).await })
            .await?;
        Ok(Stat {
            owner: status.owner,
            mode: u32::from(status.permission) & 0o7777,
            is_dir: status.isdir,
            length: status.length as u64,
            modified: status.modification_time,
        })
    }

    async fn copy(&self, path: &str, sink: &mut Sink<'_>) -> Result<()> {
        let (client, path) = (self.client.clone(), path.to_owned());
        let mut reader = self.call(async move { client.read(&path).await }).await?;
        while reader.remaining() > 0 {
            let chunk;
            (chunk, reader) = self
                .call(async move { Ok((reader.read_bytes(CHUNK_BYTES).await?, reader)) })
                .await?;
            sink.write(&chunk).await?;
        }
        Ok(())
    }
}

/// Keeps the first line: the rest is a Java stack trace.
fn explain(error: HdfsError) -> anyhow::Error {
    let first_line = |text: &str| text.lines().next().unwrap_or_default().to_owned();
    match error {
        HdfsError::FileNotFound(path) => anyhow!("{path} is missing"),
        HdfsError::GSSAPIError(_, _, message) => anyhow!(first_line(&message)),
        other => anyhow!(without_query(&first_line(&other.to_string()))),
    }
}

/// A failed request to the KMS is quoted with its delegation token.
fn without_query(message: &str) -> String {
    let Some((before, query)) = message.split_once("delegation=") else {
        return message.into();
    };
    let end = query.find([')', ' ']).unwrap_or(query.len());
    format!("{}{}", before.trim_end_matches(['?', '&']), &query[end..])
}
