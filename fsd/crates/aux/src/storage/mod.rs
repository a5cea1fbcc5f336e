//! Reads files from this machine or from HDFS, and only those that are trusted.

mod filesystem;
mod hdfs;
mod local;
mod location;
mod trust;
mod viewfs;
mod webhdfs;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use nix::unistd::Uid;
use tokio::io::AsyncReadExt;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use yarn_sysfs_hadoop::admin_acl::AdminAcl;
use yarn_sysfs_hadoop::client::HadoopClient;
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_hadoop::web_hdfs::WebHdfs;

pub(crate) use self::filesystem::Sink;
use self::filesystem::{Filesystem, NoAnswer};
pub(crate) use self::local::{symlink_hops, user_name};
pub(crate) use self::location::Location;
use self::location::{Cluster, Scheme, has_port};
pub(crate) use self::trust::Stat;
use self::trust::Trust;
pub(crate) use self::viewfs::split as split_viewfs;
use crate::config::Config;

pub(crate) struct Storage {
    conf: Arc<HadoopConf>,
    trust: Trust,
    hdfs_user: Option<String>,
    client: HadoopClient,
    connected: Mutex<BTreeMap<Cluster, Arc<dyn Filesystem>>>,
}

impl Storage {
    pub fn new(config: &Config, conf: Arc<HadoopConf>, client: HadoopClient) -> Self {
        let mut owners = config.trusted_owners.clone();
        owners.extend(["root".into(), user_name(Uid::effective().as_raw())]);
        // The ACL's default, `*`, is not taken to mean that anybody is trusted.
        owners.extend_from_slice(AdminAcl::new(&conf).users());
        let trust = Trust(owners.into_iter().collect());
        Self {
            conf,
            trust,
            hdfs_user: config.hdfs_user.clone(),
            client,
            connected: Mutex::default(),
        }
    }

    pub fn default_fs(&self) -> Option<String> {
        self.conf.get_trimmed("fs.defaultFS")
    }

    /// Where an entry's `src_file` is.
    pub fn locate(&self, source: &str, manifest: Option<&Location>) -> Result<Location> {
        let default_fs = self.default_fs();
        let source = viewfs::resolve(&self.conf, source, default_fs.as_deref())?;
        Location::of_file(&source, manifest, default_fs.as_deref())
    }

    /// One cheap call that tells whether a remote file may have changed. `None` for a local file.
    pub async fn stat_remote(&self, location: &Location) -> Result<Option<Stat>> {
        let Location::Remote(cluster, path) = location else {
            return Ok(None);
        };
        let outcome = self.connect(cluster).await?.stat(path).await;
        self.forget_if_stuck(cluster, outcome).await.map(Some)
    }

    pub async fn copy(&self, location: &Location, mut sink: Sink<'_>) -> Result<()> {
        match location {
            Location::Local(path) => self.copy_local(path.clone(), &mut sink).await,
            Location::Remote(cluster, path) => {
                let outcome = self
                    .copy_remote(&*self.connect(cluster).await?, path, &mut sink)
                    .await;
                self.forget_if_stuck(cluster, outcome).await
            }
        }
    }

    /// For a local file or directory that is used where it is.
    pub async fn check_local(&self, path: PathBuf) -> Result<()> {
        let trust = self.trust.clone();
        spawn_blocking(move || local::resolve(&path, &trust))
            .await?
            .map(drop)
    }

    async fn copy_local(&self, path: PathBuf, sink: &mut Sink<'_>) -> Result<()> {
        let trust = self.trust.clone();
        let file = spawn_blocking(move || local::open(&path, &trust)).await??;
        let mut file = tokio::fs::File::from_std(file);
        let length = file.metadata().await?.len();
        sink.admit(length)?;
        let mut buffer = vec![0; length.clamp(1 << 12, 1 << 20) as usize];
        loop {
            match file.read(&mut buffer).await? {
                0 => return Ok(()),
                count => sink.write(&buffer[..count]).await?,
            }
        }
    }

    async fn copy_remote(&self, filesystem: &dyn Filesystem, path: &str, sink: &mut Sink<'_>) -> Result<()> {
        let mut stat = filesystem.stat("/").await?;
        // The root's owner is the superuser, who can change anything anyway.
        let mut trust = self.trust.clone();
        trust.0.insert(stat.owner.clone());
        trust.check("/", &stat)?;
        for end in path
            .match_indices('/')
            .skip(1)
            .map(|(slash, _)| slash)
            .chain([path.len()])
        {
            stat = filesystem.stat(&path[..end]).await?;
            trust.check(&path[..end], &stat)?;
        }
        ensure!(!stat.is_dir, "{path} is a directory");
        sink.admit(stat.length)?;
        filesystem.copy(path, sink).await?;
        let whole = sink.written == stat.length && filesystem.stat(path).await? == stat;
        ensure!(whole, "{path} changed while it was being read");
        Ok(())
    }

    async fn connect(&self, cluster: &Cluster) -> Result<Arc<dyn Filesystem>> {
        let mut connected = self.connected.lock().await;
        if let Some(filesystem) = connected.get(cluster) {
            return Ok(filesystem.clone());
        }
        let authority = self.authority(cluster)?;
        let filesystem: Arc<dyn Filesystem> = match cluster.scheme {
            Scheme::Hdfs => Arc::new(
                hdfs::Hdfs::new(&authority, &self.conf, &self.client, self.hdfs_user.as_deref()).await?,
            ),
            web => {
                let https = web == Scheme::SecureWebHdfs;
                let web_hdfs = WebHdfs::new(self.client.clone(), &self.conf, &authority, https)?;
                Arc::new(web_hdfs.with_user(self.hdfs_user.clone()))
            }
        };
        Ok(connected.entry(cluster.clone()).or_insert(filesystem).clone())
    }

    fn authority(&self, cluster: &Cluster) -> Result<String> {
        if !cluster.authority.is_empty() {
            return Ok(cluster.authority.clone());
        }
        match self.default_fs().as_deref().map(Location::parse) {
            // Use the default filesystem's authority, unless it has a port for another protocol.
            Some(Ok(Location::Remote(default, _)))
                if default.scheme == cluster.scheme || !has_port(&default.authority) =>
            {
                Ok(default.authority)
            }
            _ => bail!(
                "the URI names no NameNode, and fs.defaultFS gives none for its scheme (see --hadoop-conf)"
            ),
        }
    }

    /// A connection that timed out may never recover, so the next call makes a new one.
    async fn forget_if_stuck<T>(&self, cluster: &Cluster, outcome: Result<T>) -> Result<T> {
        if outcome.as_ref().is_err_and(anyhow::Error::is::<NoAnswer>) {
            self.connected.lock().await.remove(cluster);
        }
        outcome
    }
}
