//! Adds the wrapper to Docker's `daemon.json`, or takes it out of use. Every other setting stays.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use yarn_sysfs_base::atomic_file;
use yarn_sysfs_base::dirs::{Dirs, absolute};
use yarn_sysfs_client::text;

use super::request::short_digest;
use super::runtime::{ENV, Runtime};
use super::script;
use super::settings::{DEFAULT_RUNTIME, Settings, word};

pub const DEFAULT_FILE: &str = "/etc/docker/daemon.json";
pub const RUNTIME_NAME: &str = "yarn-sysfs";
const DEFAULT_KEY: &str = "default-runtime";
/// Beside `daemon.json`.
const SCRIPTS: &str = "yarn-sysfs";
const DEFAULT_PID_FILE: &str = "/var/run/docker.pid";
const DEFAULT_DATA_DIR: &str = "/var/lib/docker";
/// Docker has these without being told.
const BUILT_IN: [&str; 3] = ["runc", "io.containerd.runc.v2", "io.containerd.runtime.v1.linux"];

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
        atomic_file::rewrite(self.file, 0o644, &yarn_sysfs_base::json(&self.json))
            .with_context(|| format!("cannot write {}", self.file.display()))
    }

    fn scripts_dir(&self) -> PathBuf {
        absolute(self.file).with_file_name(SCRIPTS)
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

    fn set_own_runtime(&mut self, runtime: &Runtime) -> Result<()> {
        let (program, arguments) = (word(&runtime.path)?, runtime.arguments());
        let had_arguments = self
            .runtime(RUNTIME_NAME)?
            .is_some_and(|old| !old.arguments().is_empty());
        // Up to Docker 24, running containers use a script that the engine keeps only while the entry has arguments.
        let entry = if had_arguments && arguments.is_empty() {
            json!({"path": ENV, "runtimeArgs": [program]})
        } else if arguments.is_empty() {
            json!({"path": program})
        } else {
            json!({"path": program, "runtimeArgs": arguments})
        };
        self.json.entry("runtimes").or_insert(Value::Null)[RUNTIME_NAME] = entry;
        Ok(())
    }

    /// The engine's path for `key`. `None` for a file that is not known to be that of an engine with the defaults.
    fn path_of(&self, key: &str, default: &'static str) -> Option<&Path> {
        let default = (self.file == Path::new(DEFAULT_FILE)).then_some(default);
        self.json
            .get(key)
            .and_then(Value::as_str)
            .or(default)
            .map(Path::new)
    }

    /// An engine that has a setting both on its command line and in the file does not start again.
    fn check_command_line(&self) -> Result<()> {
        let command_line = self.path_of("pidfile", DEFAULT_PID_FILE).and_then(|file| {
            let pid: u32 = std::fs::read_to_string(file).ok()?.trim().parse().ok()?;
            std::fs::read(format!("/proc/{pid}/cmdline")).ok()
        });
        let command_line = String::from_utf8_lossy(command_line.as_deref().unwrap_or_default());
        let mut words = command_line.split(['\0', '=']);
        match words.find(|word| ["--add-runtime", "--default-runtime"].contains(word)) {
            Some(flag) => bail!(
                "dockerd runs with {flag}; move that setting to {} first",
                self.file.display()
            ),
            None => Ok(()),
        }
    }

    /// From Docker 25, a container keeps the script that the engine made of its entry's arguments.
    /// Those that name the wrapper, as an entry that was written by hand does, must not depend on it.
    fn free_generated_scripts(&self) -> Result<()> {
        let dir = self
            .path_of("data-root", DEFAULT_DATA_DIR)
            .map(|dir| dir.join("runtimes"));
        let Some(dir) = dir.filter(|dir| dir.is_dir()) else {
            return Ok(());
        };
        for entry in dir
            .read_dir()
            .with_context(|| format!("cannot list {}", dir.display()))?
        {
            let path = entry?.path();
            if let Some(wrapper) = Runtime::in_script(&path) {
                script::write(&path, &script::text(&wrapper)?)?;
            }
        }
        Ok(())
    }

    /// What runs a container that names no runtime. `None` if that is not a program that can be wrapped.
    fn default_worker(&self) -> Result<Option<Runtime>> {
        let name = self.default_name();
        Ok(match self.runtime(name)? {
            // A path that still leads into our directory is a script that was deleted, so it cannot be wrapped.
            Some(runtime) => Some(runtime.inner())
                .filter(|it| it.path != Path::new("") && !it.path.starts_with(self.scripts_dir())),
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
            Runtime::deserialize(entry).is_ok_and(|it| !it.resolved().is_wrapper() && it.inner() == *worker)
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
    config.check_command_line()?;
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
            "{shown}: the default runtime {old_default:?} has no program in \"runtimes\", so it cannot be wrapped; \
             name a program with --runtime"
        ),
    };
    let arguments = [&settings.arguments(&worker.path, dirs)?, worker.arguments()].concat();
    let text = script::text(&Runtime::new(std::env::current_exe()?, &arguments))?;
    // Other settings get another script, so that running containers keep theirs.
    let script = config
        .scripts_dir()
        .join(format!("runtime-{}", short_digest(&text)));
    config.set_own_runtime(&Runtime::new(&script, &[]))?;
    script::write(&script, &text)?;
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
    config.free_generated_scripts()?;
    let Some(worker) = config
        .runtime(RUNTIME_NAME)?
        .map(|it| it.resolved())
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
    // A container keeps its runtime's name for life.
    config.set_own_runtime(&worker)?;
    config.write()?;
    Ok(format!(
        "{} has the default runtime {}, and containers that were made with {RUNTIME_NAME} run on {} without a view",
        file.display(),
        config.default_name(),
        worker.path.display()
    ))
}
