//! Checks the way to YARN, HDFS and the manifest, by asking each of them.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use url::Url;
use yarn_sysfs_aux::probe;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_hadoop::client::HadoopClient;
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_hadoop::node_manager::NodeManager;
use yarn_sysfs_hadoop::resource_manager::ResourceManager;
use yarn_sysfs_net::HttpError;
use yarn_sysfs_yarn::Yarn;

use super::{Topic, certificate, kerberos, plugin, rights};
use crate::config::Config;

pub(super) async fn yarn(config: &Config) -> Vec<Check> {
    let topic = Topic("yarn");
    let Some(dir) = &config.hadoop_conf else {
        return vec![topic.skipped("hadoop_conf is not set")];
    };
    ask_yarn(config, dir).await.unwrap_or_else(|error| {
        let fix = "correct the file, or point hadoop_conf at the NodeManager's directory";
        vec![topic.failed(format!("{error:#}"), fix)]
    })
}

async fn ask_yarn(config: &Config, dir: &Path) -> Result<Vec<Check>> {
    let topic = Topic("yarn");
    let (conf, client) = connect(config, Some(dir)).await?;
    let node_manager = NodeManager::new(client.clone(), conf.node_manager_url()?);
    let resource_manager = ResourceManager::new(client.clone(), conf.resource_manager_urls()?);
    let (local, central) = tokio::join!(node_manager.info(), resource_manager.check_active());
    let outcome = |server: &str, url: &Url, error: Option<&HttpError>| match error {
        None => topic.ok(format!("the {server} answers at {url}")),
        Some(error) => topic.failed(format!("{server}: {error}"), advice(server, url, error, dir)),
    };
    let mut checks = vec![
        outcome("NodeManager", node_manager.url(), local.as_ref().err()),
        outcome("ResourceManager", resource_manager.url(), central.as_ref().err()),
    ];
    let passed_over = config.site_warnings(&conf).into_iter();
    checks.extend(passed_over.map(|warning| topic.warning(warning, "correct the file")));
    let was_asked = [node_manager.url(), resource_manager.url()].map(|url| client.kerberos_user_at(url));
    // With Kerberos on RPC alone, only a manifest in HDFS needs it, and that has its own check.
    if conf.web_uses_kerberos() || was_asked.iter().any(Option::is_some) {
        checks.push(kerberos::check(&client).await);
    }
    if local.is_ok() {
        checks.push(plugin::check(&conf, &node_manager).await);
        checks.extend(rights::admin(&client, &node_manager).await);
    }
    if central.is_ok() && config.yarn.uses_services_api(&conf) {
        checks.extend(rights::proxy_user(&conf, &client, &resource_manager).await);
    }
    Ok(checks)
}

fn advice(server: &str, url: &Url, error: &HttpError, dir: &Path) -> String {
    login_advice(error).unwrap_or_else(|| {
        let address = if url.scheme() == "https" {
            "https.address"
        } else {
            "address"
        };
        let (name, file) = (server.to_lowercase(), dir.join("yarn-site.xml"));
        format!(
            "start the {server}, or correct yarn.{name}.webapp.{address} in {}",
            file.display()
        )
    })
}

/// The cure, if the server was reached and the fault is in Kerberos or TLS.
fn login_advice(error: &HttpError) -> Option<String> {
    match error {
        HttpError::Kerberos { cause, .. } => cause.downcast_ref().map(kerberos::advice),
        HttpError::Certificate { cause, .. } => Some(certificate::advice(cause)),
        _ => None,
    }
}

/// The same for HDFS, whose errors come with their context.
fn storage_advice(error: &anyhow::Error, otherwise: &str) -> String {
    let cure = error.chain().find_map(|cause| match cause.downcast_ref() {
        Some(error) => Some(kerberos::advice(error)),
        None => login_advice(cause.downcast_ref()?),
    });
    cure.unwrap_or_else(|| otherwise.into())
}

/// Reads the site files afresh, and fails where a daemon's start would.
pub(super) async fn connect(config: &Config, dir: Option<&Path>) -> Result<(Arc<HadoopConf>, HadoopClient)> {
    let dir = dir.map(Path::to_owned);
    let settings = config.yarn.clone();
    off_thread(move || {
        let conf = Yarn::new(dir.as_deref(), &settings)?
            .conf()
            .cloned()
            .unwrap_or_default();
        let client = HadoopClient::new(&conf, settings.client_settings())?;
        Ok((conf, client))
    })
    .await
}

pub(super) async fn storage(config: &Config) -> Vec<Check> {
    let (hdfs, manifest) = (Topic("hdfs"), Topic("manifest"));
    // Site files that cannot be read are the YARN check's to report.
    let connected = match connect(config, config.hadoop_conf.as_deref()).await {
        Err(_) => connect(config, None).await,
        connected => connected,
    };
    let (conf, client) = match connected {
        Ok(connected) => connected,
        Err(error) => return vec![hdfs.failed(format!("{error:#}"), "correct [yarn] in the config")],
    };
    let site = probe::Site {
        conf: &conf,
        client: &client,
    };
    let (root, services) = tokio::join!(
        probe::hdfs(&config.aux_services, site),
        probe::manifest(&config.aux_services, site)
    );
    let hdfs = match root {
        Ok(Some(root)) => hdfs.ok(format!("{root} answers")),
        Ok(None) => hdfs.skipped("neither the manifest nor fs.defaultFS is on HDFS"),
        Err(error) => hdfs.failed(
            format!("{error:#}"),
            storage_advice(
                &error,
                "start the NameNode, or correct its address in the manifest's URI or in fs.defaultFS",
            ),
        ),
    };
    let manifest = match services {
        Ok(Some(count)) => manifest.ok(format!("it is readable and trusted; services: {count}")),
        Ok(None) => manifest.skipped("none is set"),
        Err(error) => manifest.failed(
            format!("{error:#}"),
            storage_advice(
                &error,
                "put a manifest there that `yarn-sysfs aux check` accepts, and that only a trusted owner can change",
            ),
        ),
    };
    vec![hdfs, manifest]
}
