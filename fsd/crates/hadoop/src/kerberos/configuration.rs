//! Gives the library the `krb5.conf` that the NodeManager's JVM has.
#![allow(unsafe_code)]

use std::path::{Path, PathBuf};

use crate::conf::role_dir;
use crate::file;

pub const CONFIG_VARIABLE: &str = "KRB5_CONFIG";
/// The JVM's option, up to its value.
pub const CONFIG_OPTION: &str = "-Djava.security.krb5.conf=";
const SYSTEM_FILE: &str = "/etc/krb5.conf";

/// Call it before any thread is started: the library takes the file's name only from the environment.
pub fn use_configuration_of(hadoop_conf: &Path) {
    if std::env::var_os(CONFIG_VARIABLE).is_some() {
        return;
    }
    let dir = yarn_sysfs_base::dirs::absolute(&role_dir::newest(hadoop_conf));
    let Some(files) = find(&dir) else { return };
    if !Path::new("/proc/self/task")
        .read_dir()
        .is_ok_and(|threads| threads.count() == 1)
    {
        return tracing::warn!("cannot use the NodeManager's krb5.conf; set {CONFIG_VARIABLE} to {files}");
    }
    // SAFETY: the process has no other thread that could read the environment.
    unsafe { std::env::set_var(CONFIG_VARIABLE, files) };
}

/// A list of files, in which an earlier one wins.
fn find(dir: &Path) -> Option<String> {
    let named = ["yarn-env.sh", "hadoop-env.sh"]
        .into_iter()
        .find_map(|script| named_in(script, dir));
    if let Some(named) = named {
        return Some(named.display().to_string());
    }
    // Nothing says that the NodeManager reads this one, so it only adds to the system's.
    let beside = dir.join("krb5.conf");
    beside
        .is_file()
        .then(|| format!("{SYSTEM_FILE}:{}", beside.display()))
}

fn named_in(script: &str, dir: &Path) -> Option<PathBuf> {
    let bytes = file::read(&dir.join(script)).ok()?;
    let text = String::from_utf8_lossy(&bytes)
        .replace("${HADOOP_CONF_DIR}", "$HADOOP_CONF_DIR")
        .replace(['"', '\'', '\\'], "");
    let words = text
        .lines()
        .flat_map(|line| line.split_whitespace().take_while(|word| !word.starts_with('#')));
    words
        .filter_map(|word| Some(word.split_once(CONFIG_OPTION)?.1))
        .map(|path| dir.join(path.strip_prefix("$HADOOP_CONF_DIR/").unwrap_or(path)))
        .filter(|path| path.is_file())
        .last()
}
