//! One entry of a JSON manifest as it was written, and its checks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use yarn_sysfs_base::span::Span;

use super::rollout::{Rollout, Stage};
use super::spec::{CLASS_NAME, FileKind, Readiness, ServiceFile, Spec};
use crate::service::Audience;

/// Any scalar, as it was written: version `1.10` is not version `1.1`.
pub(super) struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?.get();
        match raw.as_bytes().first() {
            Some(b'"') => serde_json::from_str(raw).map(Self).map_err(de::Error::custom),
            Some(b'{' | b'[' | b'n') => Err(de::Error::custom("expected text or a number")),
            _ => Ok(Self(raw.to_owned())),
        }
    }
}

impl Text {
    pub fn trimmed(&self) -> String {
        self.0.trim().to_owned()
    }
}

type Properties = Option<BTreeMap<String, Option<Text>>>;

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
pub(super) struct Entry {
    name: Option<Text>,
    version: Option<Text>,
    configuration: Option<Configuration>,
    launch_command: Option<Text>,
    readiness_check: Option<Check>,
    partitions: Option<Vec<Text>>,
    applications: Option<Text>,
    limits: Option<Map<String, Value>>,
    staged: Option<Staged>,
    spread: Option<Text>,
}

/// Another version for some nodes. A field that is left out is the entry's own.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Staged {
    version: Text,
    hosts: Option<Vec<Text>>,
    percent: Option<Text>,
    configuration: Option<Configuration>,
    launch_command: Option<Text>,
    readiness_check: Option<Check>,
    applications: Option<Text>,
    limits: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Configuration {
    properties: Properties,
    env: Properties,
    files: Option<Vec<File>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct File {
    src_file: Text,
    r#type: Text,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Check {
    r#type: Text,
    properties: Properties,
}

impl Entry {
    pub fn validate(mut self) -> Result<(Spec, Option<Rollout>), String> {
        let name = self
            .name
            .take()
            .map(|name| name.trimmed())
            .filter(|name| !name.is_empty());
        let blank = Spec::new(name.ok_or("the entry has no \"name\"")?.try_into()?);
        let staged = self.staged.take();
        let spread = self.spread.take().map(|spread| spread.0.parse::<Span>());
        let spread = spread.transpose().map_err(|error| format!("spread: {error}"))?;
        let spec = self.lay_over(blank)?;
        let stage = staged.map(|staged| staged.validate(&spec));
        let stage = stage.transpose().map_err(|error| format!("staged: {error}"))?;
        let spread_ms = spread.map_or(0, |spread| spread.0.as_millis() as u64);
        let rollout = (stage.is_some() || spread_ms > 0).then_some(Rollout { stage, spread_ms });
        Ok((spec, rollout))
    }

    /// Sets the fields that this entry has, and checks the result.
    fn lay_over(self, mut spec: Spec) -> Result<Spec, String> {
        spec.version = self.version.map(|version| version.trimmed());
        if let Some(command) = self.launch_command {
            spec.launch_command = Some(command.trimmed()).filter(|command| !command.is_empty());
        }
        if let Some(configuration) = self.configuration {
            spec.properties.extend(plain(configuration.properties));
            spec.env.extend(plain(configuration.env));
            spec.files = configuration.files.map_or(Ok(spec.files), read_files)?;
        }
        spec.readiness = self.readiness_check.map_or(Ok(spec.readiness), read_check)?;
        spec.partitions
            .extend(self.partitions.iter().flatten().map(Text::trimmed));
        spec.applications = self
            .applications
            .map(read_audience)
            .transpose()?
            .or(spec.applications);
        spec.limits = self.limits.unwrap_or(spec.limits);
        spec.parse_limits()?;
        if let Some(key) = spec
            .env
            .keys()
            .find(|key| key.is_empty() || key.contains(['=', '\0']))
        {
            return Err(format!(
                "configuration.env: {key:?} cannot name an environment variable"
            ));
        }
        match (&spec.launch_command, spec.class()) {
            (None, None) => Err(format!("give launch_command, or the property {CLASS_NAME}")),
            (Some(_), Some(_)) => Err(format!(
                "give launch_command or the property {CLASS_NAME}, not both"
            )),
            (None, _) if spec.readiness != Readiness::Default => {
                Err("readiness_check goes only with launch_command".into())
            }
            _ => Ok(spec),
        }
    }
}

impl Staged {
    fn validate(self, unstaged: &Spec) -> Result<Stage, String> {
        if self.hosts.is_none() && self.percent.is_none() {
            return Err("give hosts or percent, to say which nodes get this version".into());
        }
        let percent = self.percent.map_or(Ok(0.0), read_percent)?;
        let hosts = self.hosts.iter().flatten().map(Text::trimmed).collect();
        let changes = Entry {
            version: Some(self.version),
            configuration: self.configuration,
            launch_command: self.launch_command,
            readiness_check: self.readiness_check,
            applications: self.applications,
            limits: self.limits,
            ..Entry::default()
        };
        let spec = changes.lay_over(unstaged.clone())?;
        if spec.version == unstaged.version {
            return Err("its version is the entry's own; give another, or remove \"staged\"".into());
        }
        Ok(Stage { spec, hosts, percent })
    }
}

fn read_percent(text: Text) -> Result<f64, String> {
    let written = text.trimmed();
    let percent = written.trim_end_matches('%').trim_end().parse().ok();
    percent
        .filter(|percent| (0.0..=100.0).contains(percent))
        .ok_or_else(|| format!("percent is {written:?}, not a number from 0 to 100"))
}

fn plain(properties: Properties) -> BTreeMap<String, String> {
    let set = properties.into_iter().flatten();
    set.filter_map(|(key, value)| Some((key.trim().to_owned(), value?.0)))
        .collect()
}

fn read_files(files: Vec<File>) -> Result<Vec<ServiceFile>, String> {
    let mut names = BTreeSet::new();
    let read = |(index, file): (usize, File)| {
        let place = format!("configuration.files[{index}]");
        let kind = match file.r#type.trimmed().to_ascii_uppercase().as_str() {
            "STATIC" => FileKind::Static,
            "ARCHIVE" => FileKind::Archive,
            other => return Err(format!("{place}: the type is {other:?}, not STATIC or ARCHIVE")),
        };
        let file = ServiceFile {
            source: file.src_file.trimmed(),
            kind,
        };
        match file.file_name() {
            "" | "." | ".." => Err(format!(
                "{place}: src_file {:?} does not name a file",
                file.source
            )),
            name if !names.insert(name.to_owned()) => Err(format!("{place}: a second file named {name:?}")),
            _ => Ok(file),
        }
    };
    files.into_iter().enumerate().map(read).collect()
}

fn read_check(check: Check) -> Result<Readiness, String> {
    let properties = plain(check.properties);
    let property = |key: &str| properties.get(key).map(|value| value.trim());
    match check.r#type.trimmed().to_ascii_uppercase().as_str() {
        "DEFAULT" => Ok(Readiness::Default),
        "FILE" => Ok(Readiness::File),
        "PORT" => {
            let port = property("port").and_then(|port| port.trim_end_matches(".0").parse().ok());
            let port = port
                .filter(|port| *port != 0)
                .ok_or("readiness_check: PORT needs the property port, from 1 to 65535")?;
            Ok(Readiness::Port {
                host: property("host").unwrap_or("localhost").into(),
                port,
            })
        }
        "HTTP" => {
            let url = property("url")
                .unwrap_or_default()
                .replace("${THIS_HOST}", "localhost");
            match url::Url::parse(&url) {
                Ok(parsed) if matches!(parsed.scheme(), "http" | "https") => Ok(Readiness::Http { url }),
                _ => Err("readiness_check: HTTP needs the property url, starting http:// or https://".into()),
            }
        }
        other => Err(format!(
            "readiness_check: the type is {other:?}, not PORT, HTTP, FILE or DEFAULT"
        )),
    }
}

fn read_audience(text: Text) -> Result<Audience, String> {
    let word = text.trimmed().to_ascii_lowercase();
    serde_json::from_value(word.as_str().into())
        .map_err(|_| format!("applications is {word:?}, not all, named or none"))
}
