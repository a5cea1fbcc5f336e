//! Gives a container the index that it had, since its data and its peers' records go by that.
//!
//! The index is noted in the engine's own directory for the container. So it outlasts a reboot and the daemon's
//! state, goes with the container, and is known to the containers that start while this one is down.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::atomic_file;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::wire::codes;
use yarn_sysfs_client::wire::members::{Join, STOPPED};
use yarn_sysfs_client::{AppId, ClientError, Member, View};

use super::choices::Compose;
use super::docker_record::read_json;

const FILE_NAME: &str = "yarn-sysfs-index.json";
/// How many containers may win the race for a free index before this one gives up.
const ATTEMPTS: usize = 64;

#[derive(Serialize, Deserialize)]
struct Note {
    app: AppId,
    component: String,
    index: u32,
    /// Compose replaces a container by another with the same project, service and number.
    replica: Option<String>,
}

/// Where an engine keeps its containers: each has the directory `all/ID/within`.
pub(super) struct Notes {
    all: PathBuf,
    within: PathBuf,
    own: PathBuf,
}

impl Notes {
    /// `dir` is the directory of container `id`, or one below it.
    pub fn beside(dir: &Path, id: &str) -> Option<Self> {
        let top = dir.ancestors().find(|it| it.ends_with(id))?;
        Some(Self {
            all: top.parent()?.into(),
            within: dir.strip_prefix(top).ok()?.join(FILE_NAME),
            own: dir.join(FILE_NAME),
        })
    }

    /// Joins under `join.index`, or else under the container's own index, and notes it.
    pub fn join(&self, app: &AppId, join: &Join, compose: Option<&Compose>, dirs: &Dirs) -> Result<Member> {
        let replica =
            compose.and_then(|it| Some(format!("{}/{}/{}", it.project, it.service.as_ref()?, it.number?)));
        let is_relevant = |note: &Note| note.app == *app && note.component == join.component;
        let own = read_json::<Note>(&self.own)?
            .filter(is_relevant)
            .map(|note| note.index);
        let (mut inherited, mut reserved) = (None, BTreeSet::new());
        for note in self.of_others()?.into_iter().filter(is_relevant) {
            if replica.is_some() && note.replica == replica {
                inherited = Some(note.index);
            } else {
                reserved.insert(note.index);
            }
        }
        let by_number = compose
            .and_then(|it| it.number?.checked_sub(1))
            .filter(|it| !reserved.contains(it));
        let member = join_as(own.or(inherited), by_number, &reserved, app, join, dirs)?;

        if let Some(index) = member.index.filter(|index| Some(*index) != own) {
            let note = Note {
                app: app.clone(),
                component: join.component.clone(),
                index,
                replica,
            };
            atomic_file::replace(&self.own, 0o600, &serde_json::to_vec(&note)?)
                .with_context(|| format!("cannot write {}", self.own.display()))?;
        }
        Ok(member)
    }

    fn of_others(&self) -> Result<Vec<Note>> {
        let mut notes = Vec::new();
        for entry in self
            .all
            .read_dir()
            .with_context(|| format!("cannot list {}", self.all.display()))?
        {
            let file = entry?.path().join(&self.within);
            if file != self.own {
                notes.extend(read_json::<Note>(&file)?);
            }
        }
        Ok(notes)
    }
}

/// `reserved` are the indexes of the engine's other containers, running or not.
fn join_as(
    earlier: Option<u32>,
    by_number: Option<u32>,
    reserved: &BTreeSet<u32>,
    app: &AppId,
    join: &Join,
    dirs: &Dirs,
) -> Result<Member> {
    let client = dirs.client();
    let attempt = |index| {
        client.join(
            app,
            &Join {
                index,
                ..join.clone()
            },
        )
    };
    let is_taken = |outcome: &Result<Member, ClientError>| {
        outcome
            .as_ref()
            .is_err_and(|it| it.code() == Some(codes::CONFLICT))
    };
    // A kept member has data of its own, so it must not start under another index.
    if let Some(index) = join.index.or(earlier.filter(|_| join.keep)) {
        return Ok(attempt(Some(index))?);
    }
    if let Some(index) = earlier.or(by_number) {
        let outcome = attempt(Some(index));
        if !is_taken(&outcome) {
            return Ok(outcome?);
        }
    }
    if reserved.is_empty() {
        return Ok(attempt(None)?);
    }
    let members = View::open(dirs.view(app))?.members()?;
    let is_in_the_way = |it: &&Member| it.component == join.component && !(join.keep && it.state == STOPPED);
    let listed: BTreeSet<u32> = members
        .iter()
        .filter(is_in_the_way)
        .filter_map(|it| it.index)
        .collect();
    let mut free = (0..).filter(|index| !reserved.contains(index) && !listed.contains(index));
    for _ in 1..ATTEMPTS {
        let outcome = attempt(free.next());
        if !is_taken(&outcome) {
            return Ok(outcome?);
        }
    }
    Ok(attempt(free.next())?)
}
