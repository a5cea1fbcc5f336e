//! What is stored about a container.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use yarn_sysfs_base::json;
use yarn_sysfs_client::AppId;
use yarn_sysfs_client::wire::containers::{ContainerInfo, ContainerKind, ContainerState, Usage};
use yarn_sysfs_executor::Process;
use yarn_sysfs_node::ContainerFiles;
use yarn_sysfs_store::Extra;

use crate::resources::{Allocation, Group};

pub(crate) const RECORDS: &str = "containers";
const KILLED: i32 = 128 + libc::SIGKILL;
const TERMINATED: i32 = 128 + libc::SIGTERM;

/// By container id.
pub(crate) type Records = BTreeMap<String, ContainerRecord>;

/// How far the end of a container has come. It is not stored: a new agent finds out again.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Running,
    /// The first process has ended, and the launcher asked for time for the others.
    Lingering,
    /// Its processes do not end, for this reason.
    Stuck(String),
    /// Its own cgroups and classes are gone.
    CleanedUp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ContainerRecord {
    pub allocation: Allocation,
    /// An external container's own cgroups, which are only read.
    #[serde(default)]
    pub observed: Option<Group>,
    pub app: Option<AppId>,
    pub process: Process,
    /// The parent that reports the exit.
    pub monitor: Option<Process>,
    /// The process that writes its log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logger: Option<Process>,
    /// Start times count from boot, so they mean nothing after a reboot.
    pub boot: String,
    pub uid: u32,
    /// Who asked for it, and so who may change its limits and report its exit.
    pub launcher: u32,
    /// One more user who may see it. Under Hadoop's setuid launcher, no other field names the job's user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app_owner: Option<u32>,
    /// What its `/etc/hosts` holds beside the members, if it has asked for those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_hosts: Option<Arc<str>>,
    pub started_at: u64,
    /// Set once nothing of it is left on the host.
    pub ended_at: Option<u64>,
    pub exit_code: Option<i32>,
    pub last_usage: Option<Usage>,
    /// How long the other processes may outlive the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linger_ms: Option<u64>,
    /// When the grace period of a stop ends, in milliseconds since the boot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace_end: Option<u64>,
    #[serde(skip)]
    pub phase: Phase,
    /// Its application was removed while it ran.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stranded: bool,
    /// The processes that have had TERM.
    #[serde(skip)]
    pub terminated: Vec<Process>,
    #[serde(flatten)]
    pub extra: Extra,
}

impl ContainerRecord {
    pub fn id(&self) -> &str {
        &self.allocation.id
    }

    pub fn is_running(&self) -> bool {
        self.ended_at.is_none()
    }

    pub fn holds_up_a_drain(&self) -> bool {
        self.is_running() && self.allocation.kind != ContainerKind::Service
    }

    /// False for a container whose cgroups are another runtime's.
    pub fn is_managed(&self) -> bool {
        self.allocation.kind != ContainerKind::External
    }

    pub fn holds_resources(&self) -> bool {
        self.is_running() && self.is_managed() && self.phase != Phase::CleanedUp
    }

    pub fn is_same_start(&self, other: &Self) -> bool {
        let identity = |record: &Self| (record.process, record.launcher);
        self.id() == other.id()
            && identity(self) == identity(other)
            && self.app == other.app
            && self.allocation.limits == other.allocation.limits
    }

    /// When to kill the other processes, if the first one ended at `ended`. Both times count from the boot.
    /// Also returns whether the daemon sends them TERM first.
    pub fn time_for_the_rest(&self, ended: u64, stop_grace: Duration) -> (u64, bool) {
        let after = |ms: u128| ended.saturating_add(ms.try_into().unwrap_or(u64::MAX));
        match (self.grace_end.filter(|end| *end > ended), self.linger_ms) {
            (Some(end), _) => (end, true),
            (None, Some(linger)) => (after(linger.into()), false),
            // YARN has sent its own TERM to every process, and has given them its own time.
            (None, None) if self.allocation.kind == ContainerKind::Yarn => (ended, false),
            // The first process may be a shell that died of a TERM meant for its program. Give that program
            // the grace period.
            (None, None) if self.exit_code == Some(TERMINATED) => (after(stop_grace.as_millis()), true),
            (None, None) => (ended, false),
        }
    }

    /// The cgroups that count its usage.
    pub fn counted_in(&self) -> Group {
        self.observed.clone().unwrap_or_else(|| {
            let Allocation { group, hadoop, .. } = &self.allocation;
            Group {
                cgroups: [&group.cgroups[..], &hadoop.cgroups].concat(),
                ..group.clone()
            }
        })
    }

    pub fn set_last_usage(&mut self, usage: Usage) {
        // Hadoop may have removed its cgroups since the last sample.
        let oom_kills = usage
            .oom_kills
            .or(self.last_usage.as_ref().and_then(|last| last.oom_kills));
        self.last_usage = Some(Usage { oom_kills, ..usage });
        if oom_kills > Some(0) && self.monitor.is_some() && self.allocation.ends_on_oom_kill() {
            // On v1, the first process can exit by itself before the daemon reacts to its child's OOM kill.
            self.exit_code = Some(KILLED);
        }
    }

    /// Where Hadoop or the site has said so, a job may survive the OOM kill of one of its processes.
    pub fn is_oom_killed(&self) -> bool {
        let had_oom_kill = self
            .last_usage
            .as_ref()
            .is_some_and(|usage| usage.oom_kills > Some(0));
        had_oom_kill
            && (!self.is_managed() || self.allocation.ends_on_oom_kill() || self.exit_code == Some(KILLED))
    }

    /// Includes the final usage of an ended container. The usage of a running one is left out.
    pub fn brief(&self) -> ContainerInfo {
        ContainerInfo {
            id: self.id().into(),
            app: self.app.clone(),
            kind: self.allocation.kind,
            pid: self.process.pid,
            uid: self.uid,
            state: if self.is_running() {
                ContainerState::Running
            } else {
                ContainerState::Exited
            },
            started_at: self.started_at,
            ended_at: self.ended_at,
            exit_code: self.exit_code,
            oom_killed: self.is_oom_killed(),
            memory_overrun_bytes: self.memory_overrun(),
            limits: self.allocation.limits.clone(),
            effective: self.allocation.effective.clone(),
            usage: self.last_usage.clone(),
            unready_members: Vec::new(),
        }
    }

    /// It reads cgroups.
    pub fn info(&self) -> ContainerInfo {
        let brief = self.brief();
        if self.is_running() {
            ContainerInfo {
                usage: Some(self.counted_in().usage()),
                ..brief
            }
        } else {
            brief
        }
    }

    pub fn files(&self) -> ContainerFiles {
        let usage_recipe = serde_json::json!(self.counted_in()).to_string().into();
        ContainerFiles {
            limits: json(&self.allocation.effective),
            usage_recipe,
            own_hosts: self
                .own_hosts
                .clone()
                .map(|text| Bytes::from_owner(Arc::<[u8]>::from(text))),
        }
    }
}

/// Accepts an id that is safe as a file name in the tree, the store and the cgroup hierarchy.
pub fn check_id(id: &str) -> Result<String, String> {
    let plain = id.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if plain && id.len() <= 128 && id.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(id.into());
    }
    Err(format!(
        "{id:.140?} is not a container id: use up to 128 letters, digits, '.', '_' and '-', starting with a letter or digit"
    ))
}
