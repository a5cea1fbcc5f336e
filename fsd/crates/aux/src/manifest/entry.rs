//! One entry of a JSON manifest as it was written, and its checks.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use yarn_sysfs_base::span::Span;

use super::rollout::{Rollout, Stage};
use super::spec::{CLASS_NAME, FileKind, HealthCheck, Liveness, ServiceFile, Spec};
use crate::service::Audience;

/// With these, a hang shows within half a minute, and one long pause of a JVM does not count.
const LIVENESS_INTERVAL_MS: u64 = 5000;
const LIVENESS_TIMEOUT_MS: u64 = 5000;
const LIVENESS_FAILURES: u32 = 3;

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
    liveness_check: Option<Check>,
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
    liveness_check: Option<Check>,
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
        if let Some(check) = self.readiness_check {
            spec.readiness = check
                .validate()
                .map_err(|error| format!("readiness_check: {error}"))?;
        }
        if let Some(check) = self.liveness_check {
            spec.liveness = check
                .validate_repeated()
                .map_err(|error| format!("liveness_check: {error}"))?;
        }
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
            (None, _) if spec.readiness != HealthCheck::Default => {
                Err("readiness_check goes only with launch_command".into())
            }
            _ => Ok(spec),
        }
    }
}

impl Staged {
    fn validate(self, unstaged: &Spec) -> Result<Stage, String> {
        let percent = self.percent.map_or(Ok(0.0), read_percent)?;
        let mut hosts: Vec<_> = self.hosts.iter().flatten().map(Text::trimmed).collect();
        hosts.retain(|host| !host.is_empty());
        // It would pass for a canary that works.
        if hosts.is_empty() && percent == 0.0 {
            return Err("give hosts or percent above 0, to say which nodes get this version".into());
        }
        let changes = Entry {
            version: Some(self.version),
            configuration: self.configuration,
            launch_command: self.launch_command,
            readiness_check: self.readiness_check,
            liveness_check: self.liveness_check,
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

impl Check {
    fn property(&self, key: &str) -> Option<&str> {
        let (_, value) = self
            .properties
            .iter()
            .flatten()
            .find(|(name, _)| name.trim() == key)?;
        Some(value.as_ref()?.0.trim())
    }

    /// A count or a port, which a tool may have written as `80.0`.
    fn positive<T: FromStr + PartialOrd + Default>(&self, key: &str) -> Option<T> {
        let number = self.property(key)?.trim_end_matches(".0").parse().ok();
        number.filter(|number| *number > T::default())
    }

    fn milliseconds(&self, key: &str, default: u64) -> Result<u64, String> {
        let Some(text) = self.property(key) else {
            return Ok(default);
        };
        let span: Span = text.parse().map_err(|error| format!("{key}: {error}"))?;
        match span.0.as_millis() {
            0 => Err(format!("{key} must be longer than 0")),
            milliseconds => Ok(milliseconds as u64),
        }
    }

    fn validate(&self) -> Result<HealthCheck, String> {
        match self.r#type.trimmed().to_ascii_uppercase().as_str() {
            "DEFAULT" => Ok(HealthCheck::Default),
            "FILE" => Ok(HealthCheck::File),
            "PORT" => Ok(HealthCheck::Port {
                host: self.property("host").unwrap_or("localhost").into(),
                port: self
                    .positive("port")
                    .ok_or("PORT needs the property port, from 1 to 65535")?,
            }),
            "HTTP" => {
                let url = self.property("url").unwrap_or_default();
                let url = url.replace("${THIS_HOST}", "localhost");
                match url::Url::parse(&url) {
                    Ok(parsed) if matches!(parsed.scheme(), "http" | "https") => {
                        Ok(HealthCheck::Http { url })
                    }
                    _ => Err("HTTP needs the property url, starting http:// or https://".into()),
                }
            }
            "COMMAND" => match self.property("command") {
                None | Some("") => Err("COMMAND needs the property command".into()),
                Some(command) if command.contains('\0') => Err("command has a zero byte".into()),
                Some(command) => Ok(HealthCheck::Command {
                    command: command.into(),
                }),
            },
            other => Err(format!(
                "the type is {other:?}, not PORT, HTTP, COMMAND, FILE or DEFAULT"
            )),
        }
    }

    /// `None` for DEFAULT, since an exit is noticed without any check.
    fn validate_repeated(&self) -> Result<Option<Liveness>, String> {
        let failures = match self.property("failures") {
            None => LIVENESS_FAILURES,
            Some(text) => self
                .positive("failures")
                .ok_or_else(|| format!("failures is {text:?}, not a whole number above 0"))?,
        };
        let liveness = Liveness {
            check: self.validate()?,
            interval_ms: self.milliseconds("interval", LIVENESS_INTERVAL_MS)?,
            timeout_ms: self.milliseconds("timeout", LIVENESS_TIMEOUT_MS)?,
            failures,
        };
        Ok((liveness.check != HealthCheck::Default).then_some(liveness))
    }
}

fn read_audience(text: Text) -> Result<Audience, String> {
    let word = text.trimmed().to_ascii_lowercase();
    serde_json::from_value(word.as_str().into())
        .map_err(|_| format!("applications is {word:?}, not all, named or none"))
}
