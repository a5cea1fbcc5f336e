//! Reads as much of a runc or crun command line as the wrapper needs.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use yarn_sysfs_base::dirs::absolute;

use super::log::Log;
use super::spec::FILE_NAME;

/// The commands that the wrapper has no part in.
const OTHER_COMMANDS: [&str; 10] = [
    "checkpoint",
    "delete",
    "events",
    "features",
    "list",
    "ps",
    "restore",
    "spec",
    "state",
    "update",
];

/// The global flags, and those of `create`, `run` and `exec`, whose value may be the next word.
const TAKE_A_VALUE: [&str; 16] = [
    "b",
    "bundle",
    "cgroup-manager",
    "config",
    "console-socket",
    "criu",
    "f",
    "log",
    "log-format",
    "log-level",
    "pid-file",
    "pidfd-socket",
    "preserve-fds",
    "process",
    "root",
    "rootless",
];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Invocation {
    pub creation: Option<Creation>,
    /// The file that describes the process of an `exec`.
    pub exec_process: Option<PathBuf>,
    pub control: Option<Control>,
    pub log: Log,
}

/// A command for a container that has been created.
#[derive(Debug, PartialEq)]
pub(super) struct Control {
    pub id: String,
    pub action: Action,
    /// How many arguments come before the command.
    pub global_flags: usize,
}

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    Start,
    Pause,
    Resume,
    /// With the signal's name or number.
    Kill(String),
}

#[derive(Debug, PartialEq)]
pub(super) struct Creation {
    pub id: String,
    pub config: PathBuf,
}

impl Invocation {
    pub fn parse(arguments: &[OsString]) -> Self {
        let mut parsed = Self::default();
        let (mut bundle, mut config) = (PathBuf::new(), PathBuf::from(FILE_NAME));
        let mut command: Option<&[u8]> = None;
        let mut operands = Vec::new();
        let mut global_flags = 0;
        let count = arguments.len();
        let mut arguments = arguments.iter().map(|argument| argument.as_bytes());
        while let Some(argument) = arguments.next() {
            let Some(flag) = argument.strip_prefix(b"--").or(argument.strip_prefix(b"-")) else {
                match (command, argument) {
                    (None, b"create" | b"run" | b"exec" | b"start" | b"pause" | b"resume" | b"kill") => {
                        command = Some(argument);
                        global_flags = count - arguments.len() - 1;
                    }
                    (None, _) if is_in(&OTHER_COMMANDS, argument) => break,
                    // The value of a global flag that only the wrapped runtime knows.
                    (None, _) => {}
                    // What follows the container's id is the command to run in it.
                    (Some(b"exec"), _) => break,
                    (Some(_), _) => operands.push(String::from_utf8_lossy(argument).into_owned()),
                }
                continue;
            };
            let mut parts = flag.splitn(2, |byte| *byte == b'=');
            let name = parts.next().unwrap_or_default();
            if !is_in(&TAKE_A_VALUE, name) {
                continue;
            }
            let value = OsStr::from_bytes(parts.next().or_else(|| arguments.next()).unwrap_or_default());
            match name {
                b"b" | b"bundle" => bundle = value.into(),
                b"f" | b"config" => config = value.into(),
                b"log" => parsed.log.file = Some(absolute(value.as_ref())),
                b"log-format" => parsed.log.is_json = value == "json",
                b"process" => parsed.exec_process = Some(value.into()),
                _ => {}
            }
        }
        let mut operands = operands.into_iter();
        let Some(id) = operands.next() else { return parsed };
        let action = match command {
            Some(b"start") => Action::Start,
            Some(b"pause") => Action::Pause,
            Some(b"resume") => Action::Resume,
            Some(b"kill") => Action::Kill(operands.next().unwrap_or_else(|| "TERM".into())),
            _ => {
                let config = bundle.join(config);
                parsed.creation = Some(Creation { id, config });
                return parsed;
            }
        };
        parsed.control = Some(Control {
            id,
            action,
            global_flags,
        });
        parsed
    }
}

fn is_in(names: &[&str], word: &[u8]) -> bool {
    names.iter().any(|name| name.as_bytes() == word)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn creation(line: &str) -> Option<Creation> {
        Invocation::parse(&line.split(' ').map(Into::into).collect::<Vec<_>>()).creation
    }

    #[test]
    fn finds_the_bundle_of_a_new_container_only() {
        for (line, expected) in [
            (
                "--root /r --log /l --systemd-cgroup create --bundle /b --pid-file /p c1",
                Some("/b/config.json"),
            ),
            ("create c1 -b=/b", Some("/b/config.json")),
            ("run --detach c1", Some("config.json")),
            ("run -f other.json --bundle=/a=b c1", Some("/a=b/other.json")),
            ("--platform kvm --root /r create -b /b c1", Some("/b/config.json")),
            ("--platform kvm kill run c1", None),
            ("--root create start c1", None),
            ("exec c1 create --bundle /b", None),
            ("create --help", None),
            ("--version", None),
        ] {
            let expected = expected.map(|config| Creation {
                id: "c1".into(),
                config: config.into(),
            });
            assert_eq!(creation(line), expected, "{line}");
        }
    }

    proptest! {
        #[test]
        fn a_value_is_never_taken_for_a_command_or_an_id(root in "create|run|[-=ab]{0,4}", bundle in "create|/[-=ab]{0,4}") {
            let expected = Creation { id: "c1".into(), config: PathBuf::from(&bundle).join("config.json") };
            prop_assert_eq!(creation(&format!("--root {root} create -b {bundle} c1")), Some(expected));
            prop_assert_eq!(creation(&format!("--root {root} delete -b {bundle} c1")), None);
        }
    }
}
