//! Works out what a node needs, and refuses what cannot work. It changes nothing.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use toml_edit::{Array, Value};
use yarn_sysfs_agent::config::{Config, PACKAGE_CONFIG};
use yarn_sysfs_aux::relay::{self, SHUFFLE_CLASS};
use yarn_sysfs_base::accounts::Account;
use yarn_sysfs_executor::{POLICY_FILE, Policy, Process};
use yarn_sysfs_hadoop::admin_acl::AdminAcl;
use yarn_sysfs_hadoop::conf::{HadoopConf, role_dir};
use yarn_sysfs_hadoop::kerberos::CONFIG_VARIABLE;
use yarn_sysfs_hadoop::plugin::LAUNCHER_KEY;
use yarn_sysfs_net::USUAL_PORT;

use crate::edit::{Draft, Format, xml};
use crate::installation::{self, Installation, Running};
use crate::package::{self, JAR, JAR_NAME, KEY_FILE};
use crate::record::Record;
use crate::site::{self, Keys};

pub struct Plan {
    pub record: Record,
    pub node_manager: Option<Process>,
    pub account: Account,
    /// The group that may call the executor.
    pub group: String,
    pub jar: PathBuf,
    pub drop_in: String,
    pub key_file: Option<PathBuf>,
    pub keys: Keys,
    /// As they will be.
    pub config: Config,
    pub conf: HadoopConf,
    pub config_file: Draft,
    pub policy_file: Draft,
    /// `None` where a manager makes it anew at each start.
    pub site_file: Option<Draft>,
    pub manifest_file: Option<Draft>,
    /// What the operator should know, though it stops nothing.
    pub notes: Vec<String>,
}

impl Plan {
    pub fn new(given_dir: &Path, mut record: Record) -> Result<Self> {
        let conf_dir = role_dir::newest(given_dir);
        let conf = HadoopConf::load_dir(&conf_dir)?;
        let config = package::config()?;
        let keys = Keys::new(&conf, &config)?;
        let (site_file, conf) = match role_dir::is_numbered(&conf_dir) {
            true => (None, conf),
            false => edit_site(&conf_dir, &conf, &keys, &record).map(|(file, conf)| (Some(file), conf))?,
        };
        conf.node_manager_url()?;
        conf.resource_manager_urls()?;

        let running = Running::find(&conf_dir)?;
        let installation = match (&running, record.installation.take()) {
            (Some(running), _) => running.installation(&conf_dir)?,
            (None, Some(earlier)) => earlier,
            (None, None) => Installation::ask_yarn_command(&conf_dir).with_context(|| {
                format!(
                    "no NodeManager runs with {}; start it, or put Hadoop's `yarn` on the PATH",
                    conf_dir.display()
                )
            })?,
        };
        let account = installation::account(&installation.user)?;
        if keys.uses_relays_file && AdminAcl::new(&conf).excludes(&account.name) {
            let why = format!(
                "add {}, or the NodeManager will refuse the daemon's manifest",
                account.name
            );
            bail!(conf.bad_value("yarn.admin.acl", why));
        }

        let mut notes = Vec::new();
        let key_file = config.cluster.token_file.clone().unwrap_or(KEY_FILE.into());
        let key_file = Some(key_file).filter(|file| file.exists());
        let mut config_file = Draft::open(PACKAGE_CONFIG.as_ref(), Format::Toml, &record.edits)?;
        config_file.set("hadoop_conf", &string(&record.hadoop_conf)?)?;
        match &key_file {
            Some(file) => set_listener(&mut config_file, &conf, file)?,
            None => notes.push(format!(
                "this node works alone, as it has no key; to join the others, copy the cluster's key to {KEY_FILE} \
                 (`yarn-sysfs token create FILE` makes one), and run this again"
            )),
        }
        set_java(&mut config_file, &installation, &account)?;
        let config = package::sources()?
            .with_text(config_file.text().into())
            .config()?;
        config.open_cluster()?;

        let mut policy_file = Draft::open(POLICY_FILE.as_ref(), Format::Toml, &record.edits)?;
        if keys.uses_launcher {
            policy_file.set("launcher", &string(&launcher(&conf, &installation)?)?)?;
        }
        let manifest_file = add_shuffle(&conf, &config, &keys, &account, &record, &mut notes)?;
        Ok(Self {
            node_manager: running.map(|running| running.process),
            group: Policy::load()?.group,
            jar: installation.place_of_jar()?,
            drop_in: drop_in(&installation),
            record: Record {
                installation: Some(installation),
                ..record
            },
            account,
            key_file,
            keys,
            config,
            conf,
            config_file,
            policy_file,
            site_file,
            manifest_file,
            notes,
        })
    }
}

/// Returns the site as it will read, too.
fn edit_site(dir: &Path, conf: &HadoopConf, keys: &Keys, record: &Record) -> Result<(Draft, HadoopConf)> {
    let mut file = Draft::open(&dir.join("yarn-site.xml"), Format::SiteXml, &record.edits)?;
    for (key, value) in keys.missing_from(conf) {
        file.set(key, &xml::escape(&value))?;
    }
    let edited = HadoopConf::load_dir_with(dir, Some(&file.bytes()))?;
    if let Some((key, value)) = keys.missing_from(&edited).first() {
        let why =
            format!("it is final there, or overrides yarn-site.xml; set it to {value}, and run this again");
        bail!(edited.bad_value(key, why));
    }
    Ok((file, edited))
}

/// On the NodeManager's own address, if the site files give it one.
fn set_listener(file: &mut Draft, conf: &HadoopConf, key_file: &Path) -> Result<()> {
    let own = conf
        .node_manager_host()
        .and_then(|host| host.parse::<IpAddr>().ok());
    let listen = SocketAddr::new(own.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), USUAL_PORT);
    set_default(file, "listen", &Value::from(listen.to_string()).to_string())?;
    set_default(file, "cluster.token_file", &string(key_file)?)
}

fn set_java(file: &mut Draft, installation: &Installation, account: &Account) -> Result<()> {
    if !account.uid.is_root() {
        file.set("aux_services.user", &Value::from(&account.name).to_string())?;
    }
    let hadoops = installation
        .classpath
        .iter()
        .filter(|entry| !entry.ends_with(JAR_NAME));
    let classpath = [Path::new(JAR)].into_iter().chain(hadoops.map(PathBuf::as_path));
    let classpath: Vec<_> = classpath.map(|entry| entry.display().to_string()).collect();
    set_default(file, "aux_services.java", &string(&installation.java)?)?;
    set_default(file, "aux_services.java_classpath", &list(&classpath))?;
    set_default(
        file,
        "aux_services.java_options",
        &list(&installation.java_options),
    )
}

/// Leaves a value that the operator has chosen.
fn set_default(file: &mut Draft, key: &str, value: &str) -> Result<()> {
    match file.is_operators(key)? {
        true => Ok(()),
        false => file.set(key, value),
    }
}

fn string(path: &Path) -> Result<String> {
    let text = path
        .to_str()
        .with_context(|| format!("{} is not UTF-8", path.display()))?;
    Ok(Value::from(text).to_string())
}

/// With a line for each item.
fn list(items: &[String]) -> String {
    let mut list = Array::new();
    for item in items {
        list.push_formatted(Value::from(item).decorated("\n    ", ""));
    }
    if !items.is_empty() {
        list.set_trailing_comma(true);
        list.set_trailing("\n");
    }
    list.to_string()
}

fn launcher(conf: &HadoopConf, installation: &Installation) -> Result<PathBuf> {
    let in_home = || Some(installation.yarn_home.as_ref()?.join("bin/container-executor"));
    let path = conf.get_trimmed(LAUNCHER_KEY).map(PathBuf::from).or_else(in_home);
    let path =
        path.with_context(|| format!("cannot tell where container-executor is; set {LAUNCHER_KEY}"))?;
    ensure!(
        path.is_absolute(),
        conf.bad_value(LAUNCHER_KEY, "it must be absolute")
    );
    let program = path
        .canonicalize()
        .with_context(|| format!("cannot find Hadoop's {}; correct {LAUNCHER_KEY}", path.display()))?;
    let is_allowed = Policy::load()?.launcher.as_ref() == Some(&program);
    // The NodeManager's user may be able to choose the path, and must not choose just any setuid program.
    ensure!(
        is_allowed || program.ends_with("container-executor"),
        "{} is not named container-executor; if it is Hadoop's, set launcher in {POLICY_FILE} to it yourself",
        program.display()
    );
    Ok(program)
}

fn drop_in(installation: &Installation) -> String {
    let mut text = format!(
        "# Written by `yarn-sysfs hadoop-setup`, and removed by its --undo.\n[Service]\nUser={}\n",
        installation.user
    );
    if let Some(file) = installation.kerberos_config() {
        let assignment = format!("{CONFIG_VARIABLE}={}", file.display()).replace('%', "%%");
        text += &format!("Environment={assignment:?}\n");
    }
    text
}

/// Gives the daemon's manifest an entry for MapReduce's shuffle, if the site has one and it can be hosted.
fn add_shuffle(
    conf: &HadoopConf,
    config: &Config,
    keys: &Keys,
    account: &Account,
    record: &Record,
    notes: &mut Vec<String>,
) -> Result<Option<Draft>> {
    if !keys.uses_relays_file {
        notes.push(site::OWN_MANIFEST.into());
        return Ok(None);
    }
    // With no manifest, the daemon hosts what the site files name.
    let Some((name, manifest)) = relay::stock_shuffle(conf).zip(config.aux_services.manifest.as_ref()) else {
        return Ok(None);
    };
    if account.uid.is_root() {
        notes.push(format!(
            "the NodeManager keeps {name}: it runs as root, and a hosted service could not read its jobs' output"
        ));
        return Ok(None);
    }
    let entry = format!(
        r#"{{"name": {}, "version": "1", "configuration": {{"properties": {{"class.name": "{SHUFFLE_CLASS}"}}}}}}"#,
        json!(name)
    );
    let path = Path::new(manifest.trim_start_matches("file://"));
    if !path.is_absolute() {
        notes.push(format!(
            "the daemon hosts {name} if {manifest} has this entry: {entry}"
        ));
        return Ok(None);
    }
    let mut file = Draft::open(path, Format::Manifest, &record.edits)?;
    // An operator who has taken the entry out again wants the NodeManager to run it.
    if file.get(&name)?.is_none() && (record.is_unfinished || !file.was_set(&name)) {
        file.set(&name, &entry)?;
    }
    Ok(Some(file))
}
