//! One cgroup in each hierarchy: what handlers write to.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use yarn_sysfs_executor::{Op, Process};

use super::files;

/// A directory in one hierarchy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cgroup {
    pub dir: PathBuf,
    /// Where the hierarchy is mounted.
    pub mount: PathBuf,
    pub v2: bool,
    /// By their v2 names: v1's `blkio` is `io`.
    pub controllers: Vec<String>,
}

impl Cgroup {
    /// Writes `value`, and fails unless the kernel then reads back the same.
    pub fn set(&self, file: &str, value: impl Display) -> Op {
        let value = value.to_string();
        Op::WriteCgroup {
            cgroup: self.dir.clone(),
            file: file.into(),
            expect: Some(value.clone()),
            value,
        }
    }

    /// Writes a value that the kernel spells differently when it is read.
    pub fn write(&self, file: &str, value: impl Display) -> Op {
        Op::WriteCgroup {
            cgroup: self.dir.clone(),
            file: file.into(),
            value: value.to_string(),
            expect: None,
        }
    }

    pub(super) fn create(&self) -> Op {
        let name = self
            .dir
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        Op::CreateCgroup {
            parent: self.dir.parent().unwrap_or(&self.dir).into(),
            name,
        }
    }

    pub(super) fn child(&self, name: &str) -> Self {
        Self {
            dir: self.dir.join(name),
            ..self.clone()
        }
    }

    pub(super) fn parent(&self) -> Option<Self> {
        Some(Self {
            dir: self.dir.parent()?.into(),
            ..self.clone()
        })
    }

    /// The processes in and beneath it.
    pub(crate) fn pids(&self) -> io::Result<Vec<u32>> {
        pids_beneath(&self.dir)
    }
}

fn pids_beneath(dir: &Path) -> io::Result<Vec<u32>> {
    let listed = files::words(&dir.join("cgroup.procs"))?;
    // A process outside this pid namespace is listed as 0.
    let mut pids: Vec<u32> = listed
        .iter()
        .filter_map(|pid| pid.parse().ok())
        .filter(|pid| *pid != 0)
        .collect();
    for entry in files::entries(dir)? {
        if entry.file_type()?.is_dir() {
            pids.extend(pids_beneath(&entry.path())?);
        }
    }
    Ok(pids)
}

/// The cgroups of one container, or the roots that hold them all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    pub cgroups: Vec<Cgroup>,
    /// Why a controller has no cgroup here.
    pub unusable: BTreeMap<String, String>,
}

impl Group {
    pub fn find(&self, controller: &str) -> Option<&Cgroup> {
        self.cgroups
            .iter()
            .find(|cgroup| cgroup.controllers.iter().any(|name| name == controller))
    }

    /// The cgroup that a limit needs, or the error that names the controller.
    pub fn require(&self, controller: &str) -> Result<&Cgroup> {
        self.find(controller).ok_or_else(|| {
            let why = self
                .unusable
                .get(controller)
                .map_or("this host has not mounted it", String::as_str);
            anyhow!("the {controller} cgroup controller is not available: {why}")
        })
    }

    /// The cgroup in the v2 hierarchy, whichever controllers that has.
    pub fn unified(&self) -> Option<&Cgroup> {
        self.cgroups.iter().find(|cgroup| cgroup.v2)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.cgroups.is_empty()
    }

    /// One of these cgroups that is one of `other`'s, or lies above one.
    pub(crate) fn holding(&self, other: &Self) -> Option<&Cgroup> {
        self.cgroups.iter().find(|outer| {
            other
                .cgroups
                .iter()
                .any(|inner| inner.dir.starts_with(&outer.dir))
        })
    }

    pub(super) fn child(&self, name: &str) -> Self {
        Self {
            cgroups: self.cgroups.iter().map(|cgroup| cgroup.child(name)).collect(),
            unusable: self.unusable.clone(),
        }
    }

    pub(crate) fn join(&self, process: Option<Process>) -> impl Iterator<Item = Op> {
        self.cgroups.iter().map(move |cgroup| Op::JoinCgroup {
            cgroup: cgroup.dir.clone(),
            process,
        })
    }

    /// Puts the log's writer under the container's CPU and disk limits. On v2 it gets the other limits too.
    pub(crate) fn join_logger(&self, logger: Process) -> impl Iterator<Item = Op> {
        let limits_logging = |name: &String| ["cpu", "cpuacct", "io"].contains(&name.as_str());
        let cgroups = self
            .cgroups
            .iter()
            .filter(move |cgroup| cgroup.controllers.iter().any(limits_logging));
        cgroups.map(move |cgroup| Op::JoinCgroup {
            cgroup: cgroup.dir.clone(),
            process: Some(logger),
        })
    }

    /// It begins with the cgroup that is best at stopping a fork bomb.
    pub(crate) fn kill(&self) -> impl Iterator<Item = Op> {
        let best = self.unified().or(self.find("pids"));
        let others = self.cgroups.iter().filter(move |cgroup| Some(*cgroup) != best);
        best.into_iter().chain(others).map(|cgroup| Op::KillCgroup {
            cgroup: cgroup.dir.clone(),
        })
    }

    pub(crate) fn remove(&self) -> impl Iterator<Item = Op> {
        self.cgroups.iter().map(|cgroup| Op::RemoveCgroup {
            cgroup: cgroup.dir.clone(),
        })
    }
}
