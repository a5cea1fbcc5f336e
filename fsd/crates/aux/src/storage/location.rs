//! Where a manifest or a service's file is.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, bail};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Location {
    Local(PathBuf),
    Remote(Cluster, String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cluster {
    pub scheme: Scheme,
    /// `host:port` or a name service. Empty stands for that of `fs.defaultFS`.
    pub authority: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scheme {
    Hdfs,
    WebHdfs,
    SecureWebHdfs,
}

impl Location {
    /// Where the config says that the manifest is.
    pub fn of_manifest(config: &crate::config::Config) -> anyhow::Result<Option<Self>> {
        let named = config
            .manifest
            .as_deref()
            .map(str::trim)
            .filter(|uri| !uri.is_empty());
        let parsed = anyhow::Context::context(named.map(Self::parse).transpose(), "bad manifest URI")?;
        Ok(parsed.map(|location| match location {
            Self::Local(path) => Self::Local(yarn_sysfs_base::dirs::absolute(&path)),
            remote => remote,
        }))
    }

    /// A URI as Hadoop writes one, with no percent-decoding. Anything with no scheme is a local path.
    pub fn parse(text: &str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(text) else {
            return Ok(Self::Local(text.into()));
        };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash)),
            None => ("", rest),
        };
        let scheme = match scheme.to_ascii_lowercase().as_str() {
            "file" if matches!(authority, "" | "localhost") => return Ok(Self::Local(path.into())),
            "file" => bail!("{text} names a host; a local file is written file:///PATH"),
            "hdfs" => Scheme::Hdfs,
            "webhdfs" => Scheme::WebHdfs,
            "swebhdfs" => Scheme::SecureWebHdfs,
            _ => bail!("{text}: the scheme is not file, hdfs, webhdfs or swebhdfs"),
        };
        Ok(Self::Remote(
            Cluster {
                scheme,
                authority: authority.into(),
            },
            normalize(path),
        ))
    }

    /// A `src_file`. As in Hadoop, an absolute path with no scheme is on the default filesystem.
    /// A relative one is beside the manifest.
    pub fn of_file(source: &str, manifest: Option<&Self>, default_fs: Option<&str>) -> Result<Self> {
        if split_scheme(source).is_some() {
            return Self::parse(source);
        }
        if source.starts_with("${") {
            bail!("{source}: variables are not substituted in src_file");
        }
        if source.starts_with('/') {
            return match default_fs.map(Self::parse) {
                Some(Ok(Self::Remote(cluster, _))) => Ok(Self::Remote(cluster, normalize(source))),
                Some(Ok(Self::Local(_))) | None => Ok(Self::Local(source.into())),
                Some(Err(error)) => bail!(
                    "{source} is on fs.defaultFS, which the daemon cannot read ({error}); copy it to HDFS or to \
                     each node, and write its hdfs:// or file:// URI"
                ),
            };
        }
        match manifest {
            Some(Self::Local(path)) => Ok(Self::Local(path.with_file_name(source))),
            Some(Self::Remote(cluster, path)) => Ok(Self::Remote(
                cluster.clone(),
                normalize(&format!("{path}/../{source}")),
            )),
            None => bail!("{source} is relative, and there is no manifest file for it to be beside"),
        }
    }
}

pub(super) fn has_port(authority: &str) -> bool {
    authority
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let is_scheme = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
    text.split_once(':')
        .filter(|(scheme, rest)| is_scheme(scheme) && rest.starts_with('/'))
}

/// HDFS has no links in use, so `..` can be resolved in the text.
fn normalize(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/"))
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::Remote(Cluster { scheme, authority }, path) => {
                let scheme = match scheme {
                    Scheme::Hdfs => "hdfs",
                    Scheme::WebHdfs => "webhdfs",
                    Scheme::SecureWebHdfs => "swebhdfs",
                };
                write!(f, "{scheme}://{authority}{path}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn finds_a_services_file() {
        let manifest = Location::parse("hdfs://ns/aux/m.json").unwrap();
        let rows = [
            ("file:///opt/a b.jar", None, "/opt/a b.jar"),
            ("file:/opt/a%20.jar", None, "/opt/a%20.jar"),
            ("/opt/a.jar", None, "/opt/a.jar"),
            ("/opt/a.jar", Some("file:///"), "/opt/a.jar"),
            ("/opt/a.jar", Some("hdfs://nn:8020"), "hdfs://nn:8020/opt/a.jar"),
            ("HDFS:///x//y/../a.jar", None, "hdfs:///x/a.jar"),
            ("lib/a.jar", None, "hdfs://ns/aux/lib/a.jar"),
        ];
        for (source, default_fs, expected) in rows {
            assert_eq!(
                Location::of_file(source, Some(&manifest), default_fs)
                    .unwrap()
                    .to_string(),
                expected
            );
        }
        for bad in [
            "s3a://bucket/a.jar",
            "file://opt/a.jar",
            "${remote-dir}/a.jar",
            "a.jar",
        ] {
            assert!(
                Location::of_file(bad, None, None)
                    .unwrap_err()
                    .to_string()
                    .contains(bad)
            );
        }
        let error = Location::of_file("/a.jar", None, Some("s3a://bucket"))
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("/a.jar is on fs.defaultFS") && error.contains("file://"),
            "{error}"
        );
    }

    proptest! {
        #[test]
        fn a_location_reads_back(text in "((s?web)?hdfs:|file:)?[/a.:é ]{0,12}") {
            if let Ok(location) = Location::parse(&text) {
                prop_assert_eq!(Location::parse(&location.to_string()).unwrap(), location);
            }
        }
    }
}
