//! How the NodeManager is run: its user, its JVM and its class path.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::accounts::{self, Account};
use yarn_sysfs_base::dirs::absolute;
use yarn_sysfs_executor::Process;
use yarn_sysfs_hadoop::conf::role_dir;
use yarn_sysfs_hadoop::kerberos::CONFIG_OPTION;

use crate::package::{JAR_NAME, output_of};

const MAIN_CLASS: &str = "org.apache.hadoop.yarn.server.nodemanager.NodeManager";
const USUAL_USER: &str = "yarn";
const FIRST_ORDINARY_UID: u32 = 1000;
/// The options that a hosted service needs too. Others, such as a JMX port or a log file, would clash.
const SHARED_OPTIONS: [&str; 10] = [
    "--add-exports=",
    "--add-opens=",
    "-Dhdp.version=",
    "-Djava.io.tmpdir=",
    "-Djava.library.path=",
    "-Djava.net.",
    "-Djava.security.krb5.",
    "-Djdk.net.",
    "-Dlibrary.",
    "-Dsun.security.krb5.",
];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Installation {
    pub user: String,
    pub java: PathBuf,
    pub java_options: Vec<String>,
    /// Without the directory of the site files.
    pub classpath: Vec<PathBuf>,
    pub yarn_home: Option<PathBuf>,
}

/// A process with the NodeManager's command line.
pub struct Running {
    pub process: Process,
    uid: u32,
    arguments: Vec<String>,
    environment: BTreeMap<String, String>,
}

impl Running {
    /// The NodeManager that reads the site files in `conf_dir`.
    pub fn find(conf_dir: &Path) -> Result<Option<Self>> {
        let pids =
            std::fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let (mut trusted, others): (Vec<_>, Vec<_>) = pids
            .filter_map(Self::read)
            .filter(|it| it.classpath().any(|entry| is_same_dir(entry, conf_dir)))
            .partition(|it| it.is_trusted(conf_dir));
        if let ([], [other, ..]) = (&trusted[..], &others[..]) {
            bail!(
                "process {} looks like the NodeManager, but its user {} is no system account, and does not own {}",
                other.process.pid,
                accounts::label_blocking(other.uid),
                conf_dir.display()
            );
        }
        if let Some(other) = trusted.iter().find(|it| it.uid != trusted[0].uid) {
            bail!(
                "processes {} and {}, of different users, both look like the NodeManager; stop the wrong one",
                trusted[0].process.pid,
                other.process.pid
            );
        }
        // A child has its parent's command line until it starts its own program.
        trusted.sort_by_key(|it| it.process.started);
        Ok(trusted.into_iter().next())
    }

    /// `None` for any other process, and for one that has ended.
    fn read(pid: u32) -> Option<Self> {
        let words = |name| -> Option<Vec<String>> {
            let bytes = std::fs::read(format!("/proc/{pid}/{name}")).ok()?;
            Some(
                String::from_utf8_lossy(&bytes)
                    .split_terminator('\0')
                    .map(Into::into)
                    .collect(),
            )
        };
        let mut arguments = words("cmdline")?;
        arguments.truncate(arguments.iter().position(|word| word == MAIN_CLASS)?);
        if !Path::new(arguments.first()?).ends_with("java") {
            return None;
        }
        let process = Process::look_up(pid).ok()??;
        let variable = |word: &String| {
            word.split_once('=')
                .map(|(name, value)| (name.into(), value.into()))
        };
        Some(Self {
            uid: process.uid().ok()?,
            environment: words("environ")?.iter().filter_map(variable).collect(),
            process,
            arguments,
        })
    }

    /// Any job can imitate the NodeManager's command line. Its user must not get the setuid executor that way.
    fn is_trusted(&self, conf_dir: &Path) -> bool {
        let owns = |path: &Path| path.metadata().is_ok_and(|file| file.uid() == self.uid);
        let name = accounts::label_blocking(self.uid);
        // Without Kerberos, LinuxContainerExecutor runs jobs as nobody, whose uid can be low.
        (self.uid < FIRST_ORDINARY_UID && name != "nobody")
            || owns(conf_dir)
            || owns(&conf_dir.join("yarn-site.xml"))
            || [USUAL_USER, "hadoop"].contains(&name.as_str())
    }

    fn classpath(&self) -> impl Iterator<Item = &Path> {
        let is_flag = |pair: &&[String]| ["-cp", "-classpath", "--class-path"].contains(&pair[0].as_str());
        let given = self.arguments.windows(2).rfind(is_flag).map(|pair| &pair[1]);
        let list = given.or(self.environment.get("CLASSPATH"));
        list.into_iter().flat_map(|list| list.split(':')).map(Path::new)
    }

    pub fn installation(&self, conf_dir: &Path) -> Result<Installation> {
        // The name that it was started by outlasts an update of the JDK.
        let java = match Path::new(&self.arguments[0]) {
            named if named.is_absolute() => absolute(named),
            _ => self
                .process
                .program()
                .context("cannot find the NodeManager's Java")?,
        };
        let is_shared = |option: &String| SHARED_OPTIONS.iter().any(|start| option.starts_with(start));
        let lasts = |option: &String| {
            !option
                .split(['=', ':'])
                .any(|part| is_in_numbered_dir(part.as_ref()))
        };
        // These two may have their values in the next word.
        let joined = self.arguments.join("\0").replace("--add-opens\0", "--add-opens=");
        let joined = joined.replace("--add-exports\0", "--add-exports=");
        Ok(Installation {
            user: accounts::label_blocking(self.uid),
            java,
            java_options: joined
                .split('\0')
                .map(Into::into)
                .filter(is_shared)
                .filter(lasts)
                .collect(),
            classpath: tidy(self.classpath(), conf_dir),
            yarn_home: self.environment.get("HADOOP_YARN_HOME").map(Into::into),
        })
    }
}

impl Installation {
    /// For a node whose NodeManager has not started yet.
    pub fn ask_yarn_command(conf_dir: &Path) -> Result<Self> {
        let account = account(USUAL_USER)?;
        // Root must not run the site's scripts, which another user may be able to change.
        let ask = |question| {
            let mut command = Command::new("yarn");
            command.arg("--config").arg(conf_dir).arg(question);
            command.uid(account.uid.as_raw()).gid(account.gid.as_raw());
            output_of(
                command
                    .env("HOME", &account.dir)
                    .env("USER", USUAL_USER)
                    .current_dir("/"),
            )
        };
        let (classpath, variables) = (ask("classpath")?, ask("envvars")?);
        let variable = |name: &str| {
            let value = variables
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))?;
            Some(PathBuf::from(value.trim_matches('\'')))
        };
        let java_home = variable("JAVA_HOME").context("`yarn envvars` gives no JAVA_HOME")?;
        let entries = classpath.lines().last().unwrap_or_default().split(':');
        Ok(Self {
            user: account.name.clone(),
            java: absolute(&java_home.join("bin/java")),
            java_options: Vec::new(),
            classpath: tidy(entries.map(Path::new), conf_dir),
            yarn_home: variable("HADOOP_YARN_HOME"),
        })
    }

    /// Where the NodeManager has the plug-in's jar, or else would find it.
    pub fn place_of_jar(&self) -> Result<PathBuf> {
        let wildcard_dirs = || {
            self.classpath
                .iter()
                .filter(|it| it.ends_with("*"))
                .filter_map(|it| it.parent())
        };
        let named = self
            .classpath
            .iter()
            .filter(|entry| entry.ends_with(JAR_NAME))
            .cloned();
        let mut places = named.chain(wildcard_dirs().map(|dir| dir.join(JAR_NAME)));
        if let Some(present) = places.find(|path| path.exists()) {
            return Ok(present);
        }
        let has_node_manager = |dir: &&Path| {
            let mut names = dir
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name());
            names.any(|name| {
                name.to_string_lossy()
                    .starts_with("hadoop-yarn-server-nodemanager")
            })
        };
        let dir = wildcard_dirs().find(has_node_manager).with_context(|| {
            format!(
                "no DIR/* of the NodeManager's class path holds its own jar; add {} to that class path, \
                 restart it, and run this again",
                crate::package::JAR
            )
        })?;
        Ok(dir.join(JAR_NAME))
    }

    /// The file that the JVM reads in place of `/etc/krb5.conf`.
    pub fn kerberos_config(&self) -> Option<PathBuf> {
        let named = self
            .java_options
            .iter()
            .rev()
            .find_map(|it| it.strip_prefix(CONFIG_OPTION));
        let java = self.java.canonicalize().ok();
        let home = java.as_deref().and_then(|java| java.ancestors().nth(2));
        let in_jdk = ["conf/security", "lib/security", "jre/lib/security"]
            .into_iter()
            .filter_map(|dir| Some(home?.join(dir).join("krb5.conf")));
        let mut files = named.map(PathBuf::from).into_iter().chain(in_jdk);
        files.find(|file| file.is_absolute() && file.is_file())
    }
}

pub fn account(name: &str) -> Result<Account> {
    let account = accounts::by_name_blocking(name)?.with_context(|| format!("there is no user {name}"))?;
    ensure!(
        !name.contains(|c: char| c.is_whitespace() || "%\\".contains(c)),
        "systemd cannot run the daemon as {name:?}"
    );
    Ok(account)
}

fn is_same_dir(entry: &Path, dir: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    entry.is_absolute() && identity(entry).is_some_and(|it| Some(it) == identity(dir))
}

fn is_in_numbered_dir(path: &Path) -> bool {
    path.ancestors().any(role_dir::is_numbered)
}

/// Leaves out what is missing, repeated, or of no use to another process.
fn tidy<'a>(entries: impl Iterator<Item = &'a Path>, conf_dir: &Path) -> Vec<PathBuf> {
    let mut kept = Vec::new();
    for entry in entries.filter(|entry| entry.is_absolute()).map(absolute) {
        let exists = entry.exists() || (entry.ends_with("*") && entry.with_file_name(".").exists());
        if exists && !is_same_dir(&entry, conf_dir) && !is_in_numbered_dir(&entry) && !kept.contains(&entry) {
            kept.push(entry);
        }
    }
    kept
}
