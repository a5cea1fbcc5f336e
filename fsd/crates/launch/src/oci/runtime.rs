//! A runtime's program and arguments, as an engine has them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::settings::{COMMAND, DEFAULT_RUNTIME};

/// More than any script of ours, and less than a real runtime.
const MAX_SCRIPT_BYTES: u64 = 16 << 10;
/// Lets an entry have arguments although its program takes none.
pub(super) const ENV: &str = "/usr/bin/env";

/// An entry of `runtimes`, in `daemon.json` or in the engine's `/info`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Runtime {
    pub path: PathBuf,
    runtime_args: Option<Vec<String>>,
}

impl Runtime {
    pub(super) fn new(path: impl Into<PathBuf>, arguments: &[String]) -> Self {
        Self {
            path: path.into(),
            runtime_args: Some(arguments.into()),
        }
    }

    /// The wrapper's command line, if `path` is a script that runs it. Docker writes such scripts too.
    pub(super) fn in_script(path: &Path) -> Option<Self> {
        let mut text = String::new();
        File::open(path)
            .ok()?
            .take(MAX_SCRIPT_BYTES)
            .read_to_string(&mut text)
            .ok()?;
        let line = text
            .strip_prefix("#!")?
            .lines()
            .find(|line| line.contains(&format!(" {COMMAND} ")))?;
        let call = line.split_once("exec ").map_or(line, |(_, call)| call);
        let words: Vec<String> = call.split_whitespace().map(Into::into).collect();
        let [program, arguments @ .., _passed_on] = &words[..] else {
            return None;
        };
        Some(Self::new(program, arguments))
    }

    pub fn arguments(&self) -> &[String] {
        self.runtime_args.as_deref().unwrap_or_default()
    }

    /// The wrapper's own arguments and the wrapped runtime's, if this is the wrapper.
    fn split_arguments(&self) -> Option<(&[String], &[String])> {
        let (own, rest) = self
            .arguments()
            .split_at(self.arguments().iter().position(|word| word == "--")?);
        own.iter()
            .any(|word| word == COMMAND)
            .then_some((own, &rest[1..]))
    }

    pub fn is_wrapper(&self) -> bool {
        self.split_arguments().is_some()
    }

    /// The value of one of the wrapper's own flags.
    pub fn flag(&self, name: &str) -> Option<&Path> {
        let mut words = self
            .split_arguments()?
            .0
            .iter()
            .flat_map(|argument| argument.splitn(2, '='));
        words
            .find(|word| *word == name)
            .and_then(|_| words.next())
            .map(Path::new)
    }

    /// The program that the entry comes to, past `env` and past the script that runs the wrapper.
    pub fn resolved(&self) -> Self {
        let entry = match self.arguments() {
            [program, rest @ ..] if self.path == Path::new(ENV) && !program.contains('=') => {
                Self::new(program, rest)
            }
            own => Self::new(&self.path, own),
        };
        let may_be_script = entry.path.is_absolute() && entry.arguments().is_empty();
        let wrapper = may_be_script.then(|| Self::in_script(&entry.path)).flatten();
        wrapper.unwrap_or(entry)
    }

    /// The runtime that does the work: the wrapped one, or else this.
    pub fn inner(&self) -> Self {
        let resolved = self.resolved();
        match resolved.split_arguments() {
            Some((_, theirs)) => {
                let program = resolved.flag("--runtime").unwrap_or(DEFAULT_RUNTIME.as_ref());
                Self::new(program, theirs)
            }
            None => resolved,
        }
    }
}
