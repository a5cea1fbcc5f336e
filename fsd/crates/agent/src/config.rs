//! The daemon's settings: flags and the environment, laid over an optional TOML file.

use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::dirs::{self, Dirs};
use yarn_sysfs_base::logging;
use yarn_sysfs_client::lenient::Lenient;
use yarn_sysfs_client::text;
use yarn_sysfs_cluster::Network;
use yarn_sysfs_containers::resources;
use yarn_sysfs_hadoop::client::HadoopClient;
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_node::NodeLimits;
use yarn_sysfs_supervisor::Settings;
use yarn_sysfs_yarn::Yarn;

pub const PACKAGE_CONFIG: &str = "/etc/yarn-sysfs/config.toml";
const MAX_FILE_BYTES: u64 = 1 << 20;
const SERVICE_ENV: &str = "/aux_services/env";

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Flags {
    /// A TOML file of settings; flags and the environment override it
    #[arg(long, env = "YARN_SYSFS_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The auxiliary-service manifest: a path, or a file://, hdfs:// or webhdfs:// URI
    #[arg(long, env = "YARN_SYSFS_MANIFEST", value_name = "URI")]
    pub manifest: Option<String>,
    /// Follow the YARN cluster that this directory's site XML describes
    #[arg(long, env = "YARN_SYSFS_HADOOP_CONF", value_name = "DIR")]
    pub hadoop_conf: Option<PathBuf>,
    /// Also serve the API on TCP, to holders of a cluster token
    #[arg(long, env = "YARN_SYSFS_LISTEN", value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
}

/// The package's config file, if `dirs` are the package's and the caller may read it.
pub fn of_package(dirs: &Dirs) -> Option<PathBuf> {
    Some(PACKAGE_CONFIG.into())
        .filter(|file: &PathBuf| dirs.is_default() && std::fs::File::open(file).is_ok())
}

/// Everything that a [`Config`] is made from.
///
/// The supervisor hands this to its children, so that a child which replaces a crashed one
/// is not affected by a half-edited file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sources {
    pub dir: Option<PathBuf>,
    pub flags: Flags,
    text: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    dir: Option<PathBuf>,
    state_dir: Option<PathBuf>,
    /// The name in `node.json`, if not the machine's.
    pub host: Option<String>,
    /// The address of members in the node's own network, if not the one that routing gives.
    pub ip: Option<IpAddr>,
    pub hadoop_conf: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
    pub log: logging::Config,
    pub limits: NodeLimits,
    pub fuse: Fuse,
    pub resources: resources::Config,
    pub yarn: yarn_sysfs_yarn::Config,
    pub cluster: yarn_sysfs_cluster::Config,
    pub aux_services: yarn_sysfs_aux::Config,
    /// Keys that this release does not know. They are no error, so that going back a release works.
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// Those that were laid over the file.
    #[serde(skip)]
    pub flags: Flags,
}

#[derive(Debug, Deserialize)]
#[serde(default)]
pub struct Fuse {
    /// Off, the daemon behaves as it does on a kernel before 6.9.
    pub resend: bool,
}

impl Default for Fuse {
    fn default() -> Self {
        Self { resend: true }
    }
}

impl Sources {
    pub fn read(dir: Option<PathBuf>, flags: Flags) -> Result<Self> {
        let text = match &flags.config {
            Some(path) => {
                read_text(path).with_context(|| format!("cannot read the config {}", path.display()))?
            }
            None => String::new(),
        };
        Ok(Self { dir, flags, text })
    }

    /// As if the file had this content.
    pub fn with_text(self, text: String) -> Self {
        Self { text, ..self }
    }

    pub fn config(&self) -> Result<Config> {
        let file = self.flags.config.clone().unwrap_or_default();
        let mut config =
            parse(&self.text, &file).with_context(|| format!("bad config {}", file.display()))?;
        config.dir = self.dir.clone().or(config.dir);
        config.hadoop_conf = self.flags.hadoop_conf.clone().or(config.hadoop_conf);
        config.listen = self.flags.listen.or(config.listen);
        config.aux_services.manifest = self.flags.manifest.clone().or(config.aux_services.manifest);
        config.flags = self.flags.clone();
        Ok(config)
    }
}

impl yarn_sysfs_supervisor::Sources for Sources {
    fn release() -> &'static str {
        crate::release()
    }

    fn read_again(&self) -> Result<Self> {
        Self::read(self.dir.clone(), self.flags.clone())
    }

    fn settings(&self) -> Result<Settings> {
        let config = self.config()?;
        Ok(Settings {
            dirs: config.dirs(),
            listen: config.listen,
            executor: config.resources.executor,
            log: config.log,
            warnings: config.warnings,
        })
    }
}

impl Config {
    /// Call it before any thread is started.
    pub fn use_node_managers_kerberos(&self) {
        if let Some(dir) = &self.hadoop_conf {
            yarn_sysfs_hadoop::kerberos::use_configuration_of(dir);
        }
    }

    /// Reads the site files. It connects to nothing.
    pub fn open_yarn(&self) -> Result<Yarn> {
        Yarn::new(self.hadoop_conf.as_deref(), &self.yarn)
    }

    /// The client that follows YARN, or else one that knows no site files, for HDFS alone.
    pub fn hadoop_client(&self, yarn: &Yarn) -> Result<HadoopClient> {
        match yarn.hadoop_client() {
            Some(client) => Ok(client.clone()),
            None => Ok(HadoopClient::new(
                &HadoopConf::default(),
                self.yarn.client_settings(),
            )?),
        }
    }

    /// What is passed over in the site files, because a NodeManager starts in spite of it.
    pub fn site_warnings(&self, site: &HadoopConf) -> Vec<String> {
        // A fault in `[resources]` itself stops the daemon, and is reported there.
        let (_, passed_over) = self.resources.clone().resolve(Some(site)).unwrap_or_default();
        [site.warnings(), passed_over].concat()
    }

    /// Reads the keys and certificates. It connects to nothing.
    pub fn open_cluster(&self) -> Result<Option<Network>> {
        let follows_yarn = self.hadoop_conf.is_some();
        let open = |listen| {
            self.cluster
                .open(listen, follows_yarn, self.host_names(None), crate::release())
        };
        self.listen.map(open).transpose()
    }

    pub fn dirs(&self) -> Dirs {
        let dirs = Dirs::new(self.dir.as_deref());
        Dirs {
            state: self.state_dir.as_deref().map_or(dirs.state, dirs::absolute),
            ..dirs
        }
    }

    pub fn host_name(&self) -> String {
        self.host.clone().unwrap_or_else(machine_name)
    }

    /// Every name that the node goes by, its own first.
    pub fn host_names(&self, site: Option<&HadoopConf>) -> Vec<String> {
        let node_manager = site.and_then(HadoopConf::node_manager_host);
        [self.host.clone(), node_manager, Some(machine_name())]
            .into_iter()
            .flatten()
            .collect()
    }
}

fn machine_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than 1 MiB");
    Ok(text::decode(&bytes)?.into_owned())
}

fn parse(text: &str, file: &Path) -> Result<Config> {
    let mut value: serde_json::Value = toml::from_str(text)?;
    // A space in a variable's value may be meant.
    let env = value.pointer(SERVICE_ENV).cloned();
    trim_strings(&mut value);
    if let Some((trimmed, written)) = value.pointer_mut(SERVICE_ENV).zip(env) {
        *trimmed = written;
    }
    let mut warnings = Vec::new();
    let mut warn = |key: serde_ignored::Path<'_>| {
        warnings.push(format!(
            "{}: unknown key {:?} is ignored",
            file.display(),
            key.to_string().replace("?.", "")
        ));
    };
    let config: Config =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(Lenient(value), &mut warn))
            .map_err(|error| anyhow!("{}: {}", error.path(), error.inner()))?;
    Ok(Config { warnings, ..config })
}

fn trim_strings(value: &mut serde_json::Value) {
    match value {
        serde_json::Value::String(text) => *text = text.trim().to_owned(),
        serde_json::Value::Array(items) => items.iter_mut().for_each(trim_strings),
        serde_json::Value::Object(fields) => fields.values_mut().for_each(trim_strings),
        _ => {}
    }
}
