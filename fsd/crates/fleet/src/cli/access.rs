//! Works out how to reach the cluster: from flags, and on a node from its daemon's settings.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use yarn_sysfs_hadoop::client::{ClientSettings, HadoopClient};
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_hadoop::resource_manager::ResourceManager;
use yarn_sysfs_net::USUAL_PORT;
use yarn_sysfs_net::http::SiteTrust;
use yarn_sysfs_net::tls::TlsConfig;

use crate::{Credential, Daemons, Fleet, Selection};

const TOKEN_VARIABLE: &str = "YARN_SYSFS_TOKEN";

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Reaching the cluster")]
pub struct Args {
    /// A daemon's config, for what the other flags leave out [default: this node's]
    #[arg(long, env = "YARN_SYSFS_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The site files, which name the ResourceManager [default: the config's, or $HADOOP_CONF_DIR]
    #[arg(long, env = "YARN_SYSFS_HADOOP_CONF", value_name = "DIR")]
    hadoop_conf: Option<PathBuf>,
    /// A file with a token, or the cluster's key file [default: the token in $YARN_SYSFS_TOKEN, or the config's file]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The port that the daemons listen on [default: the config's, or 8051]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// The daemons have certificates of the site's, from the system's trust store
    #[arg(long)]
    tls: bool,
    /// PEM certificates that those of the site's are checked against
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Only these nodes
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave these nodes out
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    skip: Vec<String>,
}

/// A node's own settings, for what the flags leave out.
pub struct Defaults {
    pub hadoop_conf: Option<PathBuf>,
    pub hadoop_client: ClientSettings,
    pub token_file: Option<PathBuf>,
    pub port: Option<u16>,
    pub tls: Option<TlsConfig>,
    pub aux_services: yarn_sysfs_aux::Config,
}

/// Reads them from the given config file, or else from this node's.
pub type ReadDefaults<'a> = &'a dyn Fn(Option<PathBuf>) -> Result<Defaults>;

pub struct Access {
    pub fleet: Fleet,
    pub aux_services: yarn_sysfs_aux::Config,
    pub site: Arc<HadoopConf>,
    pub hadoop: HadoopClient,
}

impl Args {
    /// It connects to nothing but this node's daemon.
    pub fn resolve(self, read_defaults: ReadDefaults<'_>) -> Result<Access> {
        let defaults = read_defaults(self.config)?;
        let site_dir = (self.hadoop_conf.or(defaults.hadoop_conf))
            .or_else(|| std::env::var_os("HADOOP_CONF_DIR").map(PathBuf::from))
            .context("name the cluster's site files with --hadoop-conf DIR")?;
        yarn_sysfs_hadoop::kerberos::use_configuration_of(&site_dir);
        let site = HadoopConf::load_dir(&site_dir)?;
        let mut settings = defaults.hadoop_client;
        settings.ca_file = settings.ca_file.or(self.ca_file.clone());
        let hadoop = HadoopClient::new(&site, settings)?;

        let credential = match (&self.token_file, std::env::var(TOKEN_VARIABLE)) {
            (None, Ok(token)) => Credential::token(&token).context(TOKEN_VARIABLE)?,
            (file, _) => Credential::read(file.as_ref().or(defaults.token_file.as_ref()).with_context(|| {
                format!("give a token with --token-file FILE or {TOKEN_VARIABLE}; `yarn-sysfs token print` makes one")
            })?)?,
        };
        let port = self.port.or(defaults.port);
        let has_site_tls = self.tls || defaults.tls.is_some();
        let site_trust = match self.ca_file.or_else(|| defaults.tls?.ca_file) {
            Some(ca_file) => SiteTrust::CaFile(ca_file),
            None if has_site_tls => SiteTrust::System,
            None => SiteTrust::None,
        };
        let trimmed = |names: Vec<String>| names.iter().map(|name| name.trim().to_owned()).collect();
        let fleet = Fleet {
            resource_manager: ResourceManager::new(hadoop.clone(), site.resource_manager_urls()?),
            daemons: Daemons::new(port.unwrap_or(USUAL_PORT), &site_trust, credential)?,
            selection: Selection {
                only: trimmed(self.only),
                skipped: trimmed(self.skip),
            },
        };
        Ok(Access {
            fleet,
            aux_services: defaults.aux_services,
            site: site.into(),
            hadoop,
        })
    }
}
