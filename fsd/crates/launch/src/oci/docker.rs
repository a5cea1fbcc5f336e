//! Adds the wrapper to Docker's `daemon.json`, or takes it out of use. Every other setting stays.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::text;

use super::files::replace_file;
use super::settings::{COMMAND, DEFAULT_RUNTIME, Settings, word};

pub const RUNTIME_NAME: &str = "yarn-sysfs";
const DEFAULT_KEY: &str = "default-runtime";
/// What [`undo`] leaves in the wrapper's place.
const ENV: &str = "/usr/bin/env";
/// Docker has these without being told.
const BUILT_IN: [&str; 3] = ["runc", "io.containerd.runc.v2", "io.containerd.runtime.v1.linux"];

/// An entry of `runtimes`, in `daemon.json` or in the engine's `/info`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Runtime {
    pub path: PathBuf,
    runtime_args: Option<Vec<String>>,
}

impl Runtime {
    fn new(path: impl Into<PathBuf>, arguments: &[String]) -> Self {
        Self {
            path: path.into(),
            runtime_args: Some(arguments.into()),
        }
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

    /// The runtime that does the work: the wrapped one, or else this.
    pub fn inner(&self) -> Self {
        match (self.split_arguments(), self.arguments()) {
            (Some((_, theirs)), _) => {
                Self::new(self.flag("--runtime").unwrap_or(DEFAULT_RUNTIME.as_ref()), theirs)
            }
            (None, [program, theirs @ ..]) if self.path == Path::new(ENV) && !program.contains('=') => {
                Self::new(program, theirs)
            }
            (None, own) => Self::new(&self.path, own),
        }
    }
}

struct EngineConfig<'a> {
    file: &'a Path,
    json: Map<String, Value>,
}

impl<'a> EngineConfig<'a> {
    fn read(file: &'a Path) -> Result<Self> {
        let parse = || -> Result<Map<String, Value>> {
            let bytes = match std::fs::read(file) {
                Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
                read => read?,
            };
            let text = text::decode(&bytes)?;
            if text.trim().is_empty() {
                return Ok(Map::new());
            }
            serde_json::from_str(&text).map_err(|error| anyhow!(text::explain_json_error(&text, &error)))
        };
        let shown = file.display();
        let json = parse().with_context(|| format!("cannot read {shown}, so it is left as it is"))?;
        let has_type = |key, is: fn(&Value) -> bool| json.get(key).is_none_or(|it| it.is_null() || is(it));
        ensure!(
            has_type("runtimes", Value::is_object),
            "{shown}: \"runtimes\" must be an object"
        );
        ensure!(
            has_type(DEFAULT_KEY, Value::is_string),
            "{shown}: \"{DEFAULT_KEY}\" must be a string"
        );
        Ok(Self { file, json })
    }

    fn write(&self) -> Result<()> {
        replace_file(self.file, 0o644, &yarn_sysfs_base::json(&self.json))
    }

    fn default_name(&self) -> &str {
        let name = self.json.get(DEFAULT_KEY).and_then(Value::as_str).map(str::trim);
        name.filter(|name| !name.is_empty()).unwrap_or(DEFAULT_RUNTIME)
    }

    fn runtime(&self, name: &str) -> Result<Option<Runtime>> {
        let entry = self.json.get("runtimes").and_then(|runtimes| runtimes.get(name));
        let runtime = entry.map(Runtime::deserialize).transpose();
        runtime.with_context(|| format!("{}: the runtime {name:?} is malformed", self.file.display()))
    }

    fn set_own_runtime(&mut self, path: &str, arguments: &[String]) {
        let entry = json!({"path": path, "runtimeArgs": arguments});
        self.json.entry("runtimes").or_insert(Value::Null)[RUNTIME_NAME] = entry;
    }

    /// What runs a container that names no runtime. `None` if that is not a program that can be wrapped.
    fn default_worker(&self) -> Result<Option<Runtime>> {
        let name = self.default_name();
        Ok(match self.runtime(name)? {
            Some(runtime) => (runtime.path != Path::new("")).then(|| runtime.inner()),
            None if BUILT_IN.contains(&name) || name == RUNTIME_NAME => {
                Some(Runtime::new(DEFAULT_RUNTIME, &[]))
            }
            None => None,
        })
    }

    /// The name under which `worker` can be the default again.
    fn name_of(&self, worker: &Runtime) -> Option<String> {
        if *worker == Runtime::new(DEFAULT_RUNTIME, &[]) {
            return Some(DEFAULT_RUNTIME.into());
        }
        let runtimes = self.json.get("runtimes")?.as_object()?;
        let is_it = |entry: &Value| {
            Runtime::deserialize(entry).is_ok_and(|it| !it.is_wrapper() && it.inner() == *worker)
        };
        runtimes
            .iter()
            .find(|(name, entry)| *name != RUNTIME_NAME && is_it(entry))
            .map(|(name, _)| name.clone())
    }
}

/// Returns what to tell the operator.
pub fn register(file: &Path, settings: &Settings, as_default: bool, dirs: &Dirs) -> Result<String> {
    let mut config = EngineConfig::read(file)?;
    let (shown, old_default) = (file.display(), config.default_name().to_owned());
    let old_worker = config.default_worker()?;
    let worker = match (&settings.runtime, &old_worker) {
        (Some(chosen), _) => {
            let named = config
                .runtime(&chosen.to_string_lossy())?
                .filter(|it| it.path != Path::new(""));
            named.map_or_else(|| Runtime::new(chosen, &[]), |runtime| runtime.inner())
        }
        (None, Some(worker)) => worker.clone(),
        (None, None) => bail!(
            "{shown}: the default runtime {old_default:?} has no \"path\" in \"runtimes\", so it cannot be wrapped; \
             name a program with --runtime"
        ),
    };
    let arguments = [&settings.arguments(&worker.path, dirs)?, worker.arguments()].concat();
    config.set_own_runtime(&word(&std::env::current_exe()?)?, &arguments);
    if as_default {
        config.json.insert(DEFAULT_KEY.into(), RUNTIME_NAME.into());
    }
    config.write()?;

    let program = worker.path.display();
    let mut said = format!("{shown} has the runtime {RUNTIME_NAME}, which runs {program}");
    if config.default_name() == RUNTIME_NAME && old_worker.as_ref() != Some(&worker) {
        let old = old_worker.map_or(old_default, |old| old.path.display().to_string());
        said += &format!("; containers that name no runtime will no longer use {old}");
    }
    Ok(said)
}

/// Makes the engine independent of this program. Returns what to tell the operator.
pub fn undo(file: &Path) -> Result<String> {
    let mut config = EngineConfig::read(file)?;
    let Some(worker) = config
        .runtime(RUNTIME_NAME)?
        .filter(Runtime::is_wrapper)
        .map(|it| it.inner())
    else {
        return Ok(format!("{} does not use the wrapper", file.display()));
    };
    // Without another name, the worker stays the default under ours.
    if config.default_name() == RUNTIME_NAME
        && let Some(name) = config.name_of(&worker)
    {
        config.json[DEFAULT_KEY] = name.into();
    }
    // A container keeps its runtime's name for life. Docker reaches a running one through a script, which it
    // keeps only for an entry that has arguments.
    let arguments = [&[word(&worker.path)?], worker.arguments()].concat();
    config.set_own_runtime(ENV, &arguments);
    config.write()?;
    Ok(format!(
        "{} has the default runtime {}, and containers that were made with {RUNTIME_NAME} run on {} without a view",
        file.display(),
        config.default_name(),
        worker.path.display()
    ))
}
