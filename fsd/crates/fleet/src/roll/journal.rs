//! The state of a roll, in a file. It is written before each step that it must not forget.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::unless_missing;
use yarn_sysfs_base::{atomic_file, dirs, json};
use yarn_sysfs_client::text;
use yarn_sysfs_client::wire::drain::DrainReport;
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
    /// The unfinished nodes, each with its state before the command, which may since have broken it. The
    /// state is `None` if the node did not answer.
    pub begun: BTreeMap<String, Option<Baseline>>,
    /// Those of `begun` that this roll has drained.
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
    /// Names the rolls that use this file, as the owner of the drains that they start.
    pub owner: String,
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
        // Release 0.2.0 kept this list when a roll ended. Drop the finished nodes: their drain may now be
        // somebody else's.
        state.drained.retain(|host| state.begun.contains_key(host));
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
        let machine = rustix::system::uname();
        let machine = machine.nodename().to_string_lossy();
        Ok(Self {
            state,
            owner: format!("cluster roll {machine}:{}", dirs::absolute(path).display()),
            path: path.clone(),
            _lock: lock,
        })
    }

    pub fn record<T>(&mut self, change: impl FnOnce(&mut State) -> T) -> Result<()> {
        change(&mut self.state);
        atomic_file::replace(&self.path, 0o600, &json(&self.state))
            .with_context(|| format!("cannot write the roll's state {}", self.path.display()))
    }

    /// Whether the roll may end this drain.
    pub fn owns(&self, host: &str, drain: &DrainReport) -> bool {
        match &drain.owner {
            Some(owner) => *owner == self.owner,
            // The drain has ended, or release 0.2.0 began it.
            None => self.state.drained.contains(host),
        }
    }

    pub fn finish(&mut self) -> Result<()> {
        let removed = unless_missing(fs::remove_file(&self.path)).map(drop);
        removed.with_context(|| format!("cannot remove {}", self.path.display()))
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
