//! The state of a roll, in a file. It is written before each step that it must not forget.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::{atomic_file, json};
use yarn_sysfs_client::text;
use yarn_sysfs_net::http::parse_json;
use yarn_sysfs_store::Extra;

use super::health::Baseline;
use super::options::{IfUnfinished, Options};

const FORMAT: u32 = 1;
/// Far more than the state of any cluster.
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct State {
    format: u32,
    command: Vec<String>,
    pub done: BTreeSet<String>,
    /// Begun and not done. The command may have run there, and may have broken what the baseline has.
    /// A node that did not answer has none.
    pub begun: BTreeMap<String, Option<Baseline>>,
    /// By this roll, which must undrain them. A node that somebody else drained is not here, and stays drained.
    pub drained: BTreeSet<String>,
    /// Those of `begun` whose drain had ended, so that the command could run.
    pub emptied: BTreeSet<String>,
    #[serde(flatten)]
    extra: Extra,
}

impl State {
    pub fn begun_hosts(&self) -> BTreeSet<String> {
        self.begun.keys().cloned().collect()
    }
}

pub(super) struct Journal {
    pub state: State,
    path: PathBuf,
    /// A dry run takes none, and writes nothing.
    _lock: Option<File>,
}

impl Journal {
    pub fn open(options: &Options) -> Result<Self> {
        let path = &options.state_file;
        let named = || format!("the roll's state {}", path.display());
        // Before the lock, which is a new file beside it.
        let is_special = fs::metadata(path).is_ok_and(|metadata| !metadata.is_file());
        ensure!(!is_special, "{}: it is not a regular file", named());
        let lock = (!options.dry_run)
            .then(|| lock(path))
            .transpose()
            .with_context(named)?;
        let mut state = read(path).with_context(named)?;
        match options.if_unfinished {
            IfUnfinished::Restart => {
                state.done.clear();
                state.begun.values_mut().for_each(|baseline| *baseline = None);
            }
            IfUnfinished::ResumeSameCommand if state.command != options.command && !state.done.is_empty() => {
                bail!(
                    "a roll of another command is unfinished: {:?}, with {} done\n\
                 Add --resume to go on from there with this command, or --restart to roll every node.",
                    state.command,
                    state.done.len()
                )
            }
            _ => {}
        }
        (state.format, state.command) = (FORMAT, options.command.clone());
        Ok(Self {
            state,
            path: path.clone(),
            _lock: lock,
        })
    }

    pub fn record<T>(&mut self, change: impl FnOnce(&mut State) -> T) -> Result<()> {
        change(&mut self.state);
        atomic_file::replace(&self.path, 0o600, &json(&self.state))
            .with_context(|| format!("cannot write the roll's state {}", self.path.display()))
    }

    /// Forgets the roll, but not a node that it drained and was then told to leave out.
    pub fn finish(&mut self) -> Result<()> {
        self.record(|state| (state.done, state.begun, state.emptied) = Default::default())?;
        if self.state.drained.is_empty() {
            fs::remove_file(&self.path).with_context(|| format!("cannot remove {}", self.path.display()))?;
        }
        Ok(())
    }
}

/// A file beside the state, since the state itself is replaced.
fn lock(path: &Path) -> Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let file = File::create(path.with_added_extension("lock"))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another roll is using it"),
        locked => Ok(locked.map(|()| file)?),
    }
}

fn read(path: &Path) -> Result<State> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(State::default()),
        opened => opened?,
    };
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    let state: State = parse_json(text::decode(&bytes)?.as_bytes()).map_err(|cause| {
        anyhow::anyhow!("{cause}; `cluster status` shows the drains, so remove it to start again")
    })?;
    ensure!(
        state.format <= FORMAT,
        "it has format {}, and this release reads {FORMAT}",
        state.format
    );
    Ok(state)
}
