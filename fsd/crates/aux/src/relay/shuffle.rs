//! MapReduce's shuffle, whose metadata is known before it starts: it is the port.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use yarn_sysfs_hadoop::conf::HadoopConf;

pub const SHUFFLE_CLASS: &str = "org.apache.hadoop.mapred.ShuffleHandler";
const PORT_KEY: &str = "mapreduce.shuffle.port";
const DEFAULT_PORT: u16 = 13562;

/// `None` if the site files leave the port in doubt. It blocks.
pub(super) fn metadata(conf: &HadoopConf, conf_dir: &Path) -> Option<String> {
    let path = conf_dir.join("mapred-site.xml");
    let mapred = match std::fs::read(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => HadoopConf::default(),
        bytes => HadoopConf::parse(&bytes.ok()?, &path).ok()?,
    };
    let port: u16 = match mapred.get_parsed(PORT_KEY).ok()? {
        Some(port) => port,
        // In another file, the key counts only if MapReduce's defaults happen not to be loaded.
        None if conf
            .get_parsed(PORT_KEY)
            .ok()?
            .is_some_and(|port: u16| port != DEFAULT_PORT) =>
        {
            return None;
        }
        None => DEFAULT_PORT,
    };
    (port != 0).then(|| BASE64_STANDARD.encode(u32::from(port).to_be_bytes()))
}
