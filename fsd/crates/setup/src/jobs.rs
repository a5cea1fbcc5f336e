//! Frees a running daemon of jobs and services, and harms no job in doing so.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::json;
use tokio::runtime::Runtime;
use yarn_sysfs_agent::config::Config;
use yarn_sysfs_aux::relay;
use yarn_sysfs_base::table::first_few;
use yarn_sysfs_client::wire::aux_services::AuxServiceKind;
use yarn_sysfs_client::wire::containers::{ContainerKind, ContainerState};
use yarn_sysfs_client::wire::drain::{DrainReport, DrainRequest};
use yarn_sysfs_client::wire::{NodeState, Status};
use yarn_sysfs_client::{Client, Method};
use yarn_sysfs_hadoop::client::HadoopClient;
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_hadoop::kerberos;
use yarn_sysfs_hadoop::node_manager::NodeManager;
use yarn_sysfs_hadoop::resource_manager::ResourceManager;
use yarn_sysfs_hadoop::scheduler_replies::NodeReport;
use yarn_sysfs_net::HttpError;

use crate::progress::{say, wait_for};

const TIMEOUT: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How often the list of nodes is read, which is costly on a large cluster.
const NODES_INTERVAL: Duration = Duration::from_secs(15);
const DRAIN_ROUTE: &str = "/v1/drain";
const DRAIN_OWNER: &str = "hadoop-setup";

struct Yarn {
    runtime: Runtime,
    conf: HadoopConf,
    node_manager: NodeManager,
    resource_manager: ResourceManager,
    drain_label: String,
}

/// Afterwards the daemon has no container and no service. The node may be left draining.
pub fn free_daemon(client: &Client, config: &Config, conf_dir: &Path, has_node_manager: bool) -> Result<()> {
    let status = client.status()?;
    let containers = running_containers(&status);
    // Without the NodeManager's word, a drain never ends.
    if !has_node_manager || status.yarn.is_none() {
        ensure!(
            containers.is_empty(),
            "containers still use the daemon ({}); start the NodeManager, or wait for them",
            first_few(&containers)
        );
        return remove_services(client);
    }
    let yarn = Yarn::new(config, conf_dir)?;
    let mut kinds = status
        .aux_services
        .services
        .iter()
        .filter_map(|service| service.kind);
    let is_in_use = !containers.is_empty() || kinds.any(|kind| kind != AuxServiceKind::InProcess);
    if is_in_use {
        say(
            "waiting for the jobs that use the daemon; after an interrupt, `yarn-sysfs undrain` opens the node",
        );
        wait_for_jobs(client, &yarn)?;
    }
    remove_services(client)?;
    wait_for(TIMEOUT, || {
        if let Some(service) = client.status()?.aux_services.services.first() {
            bail!("the daemon's service {} has not stopped", service.name);
        }
        match yarn.runtime.block_on(yarn.node_manager.aux_services()) {
            // Its manifest is off.
            Err(HttpError::Refused { status, .. }) if status == 400 => Ok(()),
            // The set-up may be undone just because the NodeManager cannot be reached.
            Err(_) if !is_in_use => Ok(()),
            reply => relay::check_given_back(&yarn.conf, &reply?),
        }
    })?;
    say("done: stop the daemon's services, and have the NodeManager run its own");
    Ok(())
}

/// Also one that somebody else began, since no daemon will be left to end it.
pub fn end_drain(client: &Client) -> Result<()> {
    let is_closed = |status: Status| {
        status.node.state == NodeState::Draining || status.yarn.is_some_and(|yarn| yarn.placement.is_some())
    };
    if !is_closed(client.status()?) {
        return Ok(());
    }
    wait_for(TIMEOUT, || {
        let report: DrainReport = client.call(Method::Delete, DRAIN_ROUTE, &())?;
        ensure!(
            report.yarn_answered != Some(false) && !is_closed(client.status()?),
            "YARN has not confirmed the end of the drain: {}",
            report.warning.unwrap_or_default()
        );
        Ok(())
    })?;
    say("done: end the drain");
    Ok(())
}

fn running_containers(status: &Status) -> Vec<&str> {
    let running = status
        .containers
        .iter()
        .filter(|it| it.state == ContainerState::Running);
    let of_jobs = running.filter(|it| it.kind != ContainerKind::Service);
    of_jobs.map(|container| container.id.as_str()).collect()
}

/// The NodeManager then runs those of its site files again.
fn remove_services(client: &Client) -> Result<()> {
    Ok(client.call(
        Method::Put,
        "/ws/v1/node/auxiliaryservices",
        &json!({"services": []}),
    )?)
}

/// Drains the node. While its jobs have no other node to finish on, it waits instead.
fn wait_for_jobs(client: &Client, yarn: &Yarn) -> Result<()> {
    let request = DrainRequest {
        owner: Some(DRAIN_OWNER.into()),
        ..DrainRequest::default()
    };
    let (mut is_last, mut looked_at) = (yarn.is_last_open_node()?, Instant::now());
    let mut shown = String::new();
    loop {
        if looked_at.elapsed() > NODES_INTERVAL {
            (is_last, looked_at) = (yarn.is_last_open_node()?, Instant::now());
        }
        let apps = yarn.runtime.block_on(yarn.node_manager.apps())?;
        let apps = apps.iter().filter(|app| !app.has_ended());
        let mut awaited: Vec<_> = apps.map(|app| app.id.to_string()).collect();
        let must_stay_open = is_last && !awaited.is_empty();
        let report: DrainReport = client.get(DRAIN_ROUTE)?;
        if report.empty && report.draining && report.application_count == Some(0) {
            return Ok(());
        } else if !report.draining && !must_stay_open {
            client.drain(&request)?;
        } else if must_stay_open && report.owner == request.owner {
            client.call::<DrainReport>(Method::Delete, DRAIN_ROUTE, &())?;
        }
        awaited.extend(report.remaining);
        let line = report.warning.unwrap_or_else(|| match awaited.is_empty() {
            true => "waiting for YARN to close the node".into(),
            false => format!("waiting for {}", first_few(&awaited)),
        });
        if line != shown {
            say(&line);
            shown = line;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

impl Yarn {
    fn new(config: &Config, conf_dir: &Path) -> Result<Self> {
        kerberos::use_configuration_of(conf_dir);
        let conf = HadoopConf::load_dir(conf_dir)?;
        let client = HadoopClient::new(&conf, config.yarn.client_settings())?;
        Ok(Self {
            runtime: tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?,
            node_manager: NodeManager::new(client.clone(), conf.node_manager_url()?),
            resource_manager: ResourceManager::new(client, conf.resource_manager_urls()?),
            drain_label: config.yarn.drain_label.clone(),
            conf,
        })
    }

    fn is_last_open_node(&self) -> Result<bool> {
        let own = self.runtime.block_on(self.node_manager.info())?.id;
        let nodes = self.runtime.block_on(self.resource_manager.running_nodes())?;
        let is_open = |node: &NodeReport| node.id != own && !node.node_labels.contains(&self.drain_label);
        Ok(!nodes.iter().any(is_open))
    }
}
