//! What a batch holds: the operations of the first release, whose type cannot grow, and those added since.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::op::{Launch, Op};

/// One element of a batch. An executor that does not know a step refuses the whole batch.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// Like [`Op::Launch`] with a view, but the command keeps its setuid bit.
    ///
    /// The command must be the policy's `launcher`, and `user` and `hide` must be empty.
    StartLauncher(Launch),
    /// Says what the launch that follows mounts with its view.
    WithView(ViewOptions),
    #[serde(untagged)]
    Op(Op),
}

/// Both mounts are of parts of the view, at fixed places.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ViewOptions {
    /// The container whose directory is mounted on `self`.
    pub container: Option<String>,
    /// Whether `etc-hosts` is mounted on `/etc/hosts`.
    pub etc_hosts: bool,
}

impl Step {
    /// Whether it replaces the process that runs the batch.
    pub(crate) fn is_launch(&self) -> bool {
        matches!(self, Self::StartLauncher(_) | Self::Op(Op::Launch(_)))
    }

    pub(crate) fn all_of(ops: &[Op]) -> Vec<Self> {
        ops.iter().cloned().map(Self::Op).collect()
    }
}

/// A derived `untagged` would not say what is wrong with an operation.
impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let step = match value["op"].as_str() {
            Some("start_launcher") => Launch::deserialize(value).map(Self::StartLauncher),
            Some("with_view") => ViewOptions::deserialize(value).map(Self::WithView),
            _ => Op::deserialize(value).map(Self::Op),
        };
        step.map_err(de::Error::custom)
    }
}

/// For logs and errors. It leaves out arguments and the environment, which may hold secrets.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StartLauncher(launch) => {
                write!(
                    f,
                    "start the launcher {:?}",
                    launch.command.first().cloned().unwrap_or_default()
                )
            }
            Self::WithView(ViewOptions { container, etc_hosts }) => {
                write!(
                    f,
                    "give the view of {container:?} its self/{}",
                    if *etc_hosts { " and /etc/hosts" } else { "" }
                )
            }
            Self::Op(op) => op.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operation_is_written_as_the_first_release_reads_it_and_a_new_step_is_not() {
        let op = Op::Launch(Launch::default());
        assert_eq!(
            serde_json::to_value(Step::Op(op.clone())).unwrap(),
            serde_json::to_value(&op).unwrap()
        );
        let launcher = Step::StartLauncher(Launch::default());
        let text = serde_json::to_string(&launcher).unwrap();
        assert_eq!(serde_json::from_str::<Step>(&text).unwrap(), launcher);
        assert!(serde_json::from_str::<Op>(&text).is_err());
    }
}
