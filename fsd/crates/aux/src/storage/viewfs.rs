//! Resolves a `viewfs:` path through the mount table in the site files.

use anyhow::{Context, Result};
use yarn_sysfs_hadoop::conf::HadoopConf;

/// The URI that `source` stands for, if it is on viewfs. Otherwise `source` itself.
pub(super) fn resolve(conf: &HadoopConf, source: &str, default_fs: Option<&str>) -> Result<String> {
    let default_table = default_fs.and_then(split).map(|(table, _)| table);
    let (table, path) = match (split(source), default_table) {
        (Some(("", path)), default) => (default.unwrap_or_default(), path),
        (Some(named), _) => named,
        (None, Some(table)) if source.starts_with('/') => (table, source),
        (None, _) => return Ok(source.into()),
    };
    let unnamed = || {
        conf.get_trimmed("fs.viewfs.mounttable.default.name.key")
            .unwrap_or("default".into())
    };
    let prefix = format!(
        "fs.viewfs.mounttable.{}",
        if table.is_empty() { unnamed() } else { table.into() }
    );
    // The longest mount point wins, and then those that stand for the whole table.
    let ends = [path.len()]
        .into_iter()
        .chain(path.rmatch_indices('/').map(|(slash, _)| slash));
    let links = ends.map(|end| (format!("{prefix}.link.{}", &path[..end]), &path[end..]));
    let mut keys =
        links.chain(["linkMergeSlash", "linkFallback"].map(|key| (format!("{prefix}.{key}"), path)));
    keys.find_map(|(key, rest)| Some(format!("{}{rest}", conf.get_trimmed(&key)?.trim_end_matches('/'))))
        .with_context(|| format!("{source} is beneath no link of {prefix}; write its hdfs:// or file:// URI"))
}

/// The table's name and the path.
pub(crate) fn split(uri: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = uri.split_once(':')?;
    scheme
        .eq_ignore_ascii_case("viewfs")
        .then(|| match rest.strip_prefix("//") {
            Some(rest) => rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash)),
            None => ("", rest),
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_follows_the_longest_link() {
        let site = "<configuration>
            <property name='fs.viewfs.mounttable.c.link./apps' value='hdfs://one/a/'/>
            <property name='fs.viewfs.mounttable.c.link./apps/spark' value='hdfs://two/s'/>
            <property name='fs.viewfs.mounttable.default.linkFallback' value='hdfs://three/'/>
        </configuration>";
        let conf = HadoopConf::parse(site.as_bytes(), "core-site.xml".as_ref()).unwrap();
        let rows = [
            ("/apps/x.jar", "viewfs://c", "hdfs://one/a/x.jar"),
            ("/apps/spark/x.jar", "viewfs://c/", "hdfs://two/s/x.jar"),
            ("viewfs:///apps/sparkle", "viewfs://c", "hdfs://one/a/sparkle"),
            ("viewfs://c/apps/x.jar", "hdfs://one", "hdfs://one/a/x.jar"),
            ("/x.jar", "viewfs:///", "hdfs://three/x.jar"),
            ("x.jar", "viewfs://c", "x.jar"),
            ("/x.jar", "hdfs://one", "/x.jar"),
        ];
        for (source, default_fs, expected) in rows {
            assert_eq!(resolve(&conf, source, Some(default_fs)).unwrap(), expected);
        }
        let error = resolve(&conf, "/other/x.jar", Some("viewfs://c"))
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("/other/x.jar is beneath no link of fs.viewfs.mounttable.c"),
            "{error}"
        );
    }
}
