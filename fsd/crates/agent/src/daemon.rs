//! What the agent's routes and sources share, and the order in which they start.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use tokio::sync::{mpsc, watch};
use yarn_sysfs_aux::{AuxServices, YarnAccess};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_base::quota::Shares;
use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_client::wire::ProcessInfo;
use yarn_sysfs_cluster::Tables;
use yarn_sysfs_cluster::members::Members;
use yarn_sysfs_containers::Containers;
use yarn_sysfs_drain::Drainer;
use yarn_sysfs_node::Node;
use yarn_sysfs_store::Store;
use yarn_sysfs_tree::Announcer;
use yarn_sysfs_yarn::Yarn;

use crate::config::Config;
use crate::extensions::Extensions;
use crate::handover::Handover;

pub struct Daemon {
    pub config: Config,
    pub dirs: Dirs,
    /// The major and minor number of the mounted tree.
    pub tree_device: (u32, u32),
    pub store: Store,
    pub node: Node,
    pub containers: Containers,
    pub services: AuxServices,
    pub yarn: Yarn,
    yarn_host: yarn_sysfs_yarn::Host,
    pub tables: Tables,
    pub members: Members,
    pub drainer: Drainer,
    pub handover: Handover,
    /// As the supervisor last reported them.
    pub processes: watch::Receiver<Vec<ProcessInfo>>,
    /// Threads that build long replies.
    pub listings: Shares,
    pub started: Instant,
}

impl Daemon {
    /// Loads the stored state, and connects the parts.
    pub async fn open(
        mut config: Config,
        announcer: Announcer,
        processes: watch::Receiver<Vec<ProcessInfo>>,
        extensions: Extensions,
        tasks: &Tasks,
    ) -> Result<Arc<Self>> {
        let dirs = config.dirs();
        let tree_device = announcer.device()?;
        let store = Store::open_with_spare(&dirs.state, Some(&dirs.unsaved()))?;
        let node = Node::open(config.host_name(), config.limits, store.clone(), announcer).await?;
        let yarn = config.open_yarn()?;
        let yarn_host = yarn_sysfs_yarn::Host {
            node: node.clone(),
            store: store.clone(),
            tasks: tasks.clone(),
        };
        let tables = Tables::new(node.clone(), config.open_cluster()?, yarn.feed(), tasks.clone())?;
        let site = yarn.conf().map(AsRef::as_ref);
        let site_warnings = site.map(|site| config.site_warnings(site)).unwrap_or_default();
        site_warnings
            .iter()
            .for_each(|warning| tracing::warn!("{warning}"));
        config.warnings.extend(site_warnings);
        let containers_host = yarn_sysfs_containers::Host {
            dirs: dirs.clone(),
            store: store.clone(),
            node: node.clone(),
            tasks: tasks.clone(),
        };
        let containers = Containers::new(containers_host, &config.resources, site, extensions.handlers)?;
        let services_host = yarn_sysfs_aux::Host {
            dirs: dirs.clone(),
            names: config.host_names(site),
            store: store.clone(),
            node: node.clone(),
            containers: containers.clone(),
            tasks: tasks.clone(),
            hadoop: config.hadoop_client(&yarn)?,
            yarn: yarn_access(&yarn),
        };
        let services = AuxServices::new(services_host, config.aux_services.clone(), extensions.services)?;
        let members = Members::new(
            node.clone(),
            containers.clone(),
            tables.clone(),
            dirs.mount(),
            config.ip,
            tasks,
        )?;
        let stopping = members.clone();
        containers.before_stop(move |app, container| {
            let members = stopping.clone();
            async move { members.mark_stopping(&app, &container).await }
        });
        let drainer = Drainer::new(node.clone(), containers.clone(), &yarn)?;
        Ok(Arc::new(Self {
            config,
            dirs,
            tree_device,
            store,
            node,
            containers,
            services,
            yarn,
            yarn_host,
            tables,
            members,
            drainer,
            handover: Handover::default(),
            processes,
            listings: Shares::new(4, 1, 2),
            started: Instant::now(),
        }))
    }

    /// Callers of the API wait for this after every crash and upgrade, so it must not wait for the network.
    pub async fn start(&self, tasks: &Tasks) -> Result<()> {
        self.containers.reacquire().await;
        self.services.start().await?;
        self.node.start(tasks).await?;
        self.containers.renew_views();

        self.drainer.start(&self.yarn_host, &self.yarn)?;
        let (give_addresses, master_addresses) = mpsc::unbounded_channel();
        self.yarn.start(&self.yarn_host, give_addresses)?;
        self.yarn.follow_conf_dir(&self.yarn_host, ask_for_reload);
        self.tables.start(master_addresses);
        self.members.start();
        Ok(())
    }
}

/// The supervisor is this process's parent.
fn ask_for_reload() {
    if let Err(error) = nix::sys::signal::kill(nix::unistd::getppid(), nix::sys::signal::SIGHUP) {
        tracing::warn!(%error, "cannot ask the supervisor to reload");
    }
}

fn yarn_access(yarn: &Yarn) -> Option<YarnAccess> {
    let asked = yarn.clone();
    Some(YarnAccess {
        conf_dir: yarn.state()?.conf_dir.clone(),
        conf: yarn.conf()?.clone(),
        node_manager_url: yarn.node_manager_url()?.clone(),
        partition: Arc::new(move || {
            let yarn = asked.clone();
            Box::pin(async move { yarn.partition().await })
        }),
    })
}
