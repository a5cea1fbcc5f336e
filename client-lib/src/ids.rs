//! YARN's application, attempt and container ids, spelled as Hadoop spells them.

use std::fmt;
use std::str::FromStr;

/// Text that is not the id, name, size or address that it should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self {
            text: text.chars().take(100).collect(),
            expected,
        }
    }
}

/// Stores a type as the string that its `Display` and `FromStr` use.
macro_rules! serde_as_text {
    ($($name:ty),+) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        #[cfg(feature = "openapi")]
        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                <String as utoipa::PartialSchema>::schema()
            }
        }

        #[cfg(feature = "openapi")]
        impl utoipa::ToSchema for $name {}
    )+};
}
pub(crate) use serde_as_text;

serde_as_text!(ApplicationId, AttemptId, ContainerId);

/// `application_1700000000000_0007`
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApplicationId {
    pub cluster_timestamp: u64,
    pub sequence: u32,
}

/// `appattempt_1700000000000_0007_000002`
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub application: ApplicationId,
    pub attempt: u32,
}

/// `container_e03_1700000000000_0007_02_000005`
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId {
    pub attempt: AttemptId,
    /// How often the ResourceManager had restarted; 0 is left out of the text.
    pub epoch: u32,
    pub sequence: u64,
}

impl ContainerId {
    pub fn application(&self) -> ApplicationId {
        self.attempt.application
    }
}

/// Parses digits only: `str::parse` would also take a sign.
fn number<T: FromStr>(digits: &str) -> Option<T> {
    digits
        .bytes()
        .all(|byte| byte.is_ascii_digit())
        .then(|| digits.parse().ok())?
}

fn application(timestamp: &str, sequence: &str) -> Option<ApplicationId> {
    Some(ApplicationId {
        cluster_timestamp: number(timestamp)?,
        sequence: number(sequence)?,
    })
}

fn attempt(timestamp: &str, sequence: &str, attempt: &str) -> Option<AttemptId> {
    Some(AttemptId {
        application: application(timestamp, sequence)?,
        attempt: number(attempt)?,
    })
}

fn parts(text: &str) -> Vec<&str> {
    text.trim().splitn(7, '_').collect()
}

impl FromStr for ApplicationId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let id = match parts(text)[..] {
            ["application", timestamp, sequence] => application(timestamp, sequence),
            _ => None,
        };
        id.ok_or_else(|| ParseError::new(text, "a YARN application id (application_1700000000000_0007)"))
    }
}

impl FromStr for AttemptId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let id = match parts(text)[..] {
            ["appattempt", timestamp, sequence, number] => attempt(timestamp, sequence, number),
            _ => None,
        };
        id.ok_or_else(|| ParseError::new(text, "a YARN attempt id (appattempt_1700000000000_0007_000001)"))
    }
}

impl FromStr for ContainerId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let build = |epoch: &str, [timestamp, app, try_number, sequence]: [&str; 4]| {
            let attempt = attempt(timestamp, app, try_number)?;
            Some(Self {
                attempt,
                epoch: number(epoch.strip_prefix('e')?)?,
                sequence: number(sequence)?,
            })
        };
        let id = match parts(text)[..] {
            ["container", a, b, c, d] => build("e0", [a, b, c, d]),
            ["container", epoch, a, b, c, d] => build(epoch, [a, b, c, d]),
            _ => None,
        };
        id.ok_or_else(|| {
            ParseError::new(
                text,
                "a YARN container id (container_1700000000000_0007_01_000002)",
            )
        })
    }
}

impl fmt::Display for ApplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "application_{}_{:04}", self.cluster_timestamp, self.sequence)
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ApplicationId {
            cluster_timestamp,
            sequence,
        } = self.application;
        write!(
            f,
            "appattempt_{cluster_timestamp}_{sequence:04}_{:06}",
            self.attempt
        )
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ApplicationId {
            cluster_timestamp,
            sequence,
        } = self.application();
        f.write_str("container_")?;
        if self.epoch > 0 {
            write!(f, "e{:02}_", self.epoch)?;
        }
        write!(
            f,
            "{cluster_timestamp}_{sequence:04}_{:02}_{:06}",
            self.attempt.attempt, self.sequence
        )
    }
}
