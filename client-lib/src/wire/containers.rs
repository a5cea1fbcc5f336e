//! Containers, their limits and their usage.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::members::UnreadyMember;
use crate::{AppId, ByteSize};

/// What a container may use. A missing field sets no limit, or in an update changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Limits {
    /// A strict quota, in CPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<f64>,
    /// The share of busy CPUs, from 1 to 10000. Other containers have 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_weight: Option<u32>,
    /// YARN's virtual cores, which give a weight and, in strict mode, a quota.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vcores: Option<u32>,
    /// YARN's execution type: the least CPU weight, and the first to lose memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opportunistic: Option<bool>,
    #[serde(alias = "memory", skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<ByteSize>,
    #[serde(alias = "memory_soft", skip_serializing_if = "Option::is_none")]
    pub memory_soft_bytes: Option<ByteSize>,
    /// On top of the memory limit.
    #[serde(alias = "swap", skip_serializing_if = "Option::is_none")]
    pub swap_bytes: Option<ByteSize>,
    /// Processes and threads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pids: Option<u32>,
    /// The share of a busy disk, from 1 to 1000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_weight: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_read_bps: Option<ByteSize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_write_bps: Option<ByteSize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_read_iops: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_write_iops: Option<u32>,
    /// The disks that the caps apply to, as `MAJOR:MINOR`. Default: every disk.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub disk_devices: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub egress_bits_per_second: Option<u64>,
    /// Limits for handlers that an embedding program adds.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub custom: BTreeMap<String, String>,
    /// Limits from a later release, or misspelt. The daemon refuses them, as it cannot enforce them.
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(ignore))]
    pub unknown: BTreeMap<String, Value>,
}

impl Limits {
    /// These limits, with every field that `change` sets replaced.
    #[must_use]
    pub fn updated(&self, change: Self) -> Self {
        Self {
            cpus: change.cpus.or(self.cpus),
            cpu_weight: change.cpu_weight.or(self.cpu_weight),
            vcores: change.vcores.or(self.vcores),
            opportunistic: change.opportunistic.or(self.opportunistic),
            memory_bytes: change.memory_bytes.or(self.memory_bytes),
            memory_soft_bytes: change.memory_soft_bytes.or(self.memory_soft_bytes),
            swap_bytes: change.swap_bytes.or(self.swap_bytes),
            pids: change.pids.or(self.pids),
            disk_weight: change.disk_weight.or(self.disk_weight),
            disk_read_bps: change.disk_read_bps.or(self.disk_read_bps),
            disk_write_bps: change.disk_write_bps.or(self.disk_write_bps),
            disk_read_iops: change.disk_read_iops.or(self.disk_read_iops),
            disk_write_iops: change.disk_write_iops.or(self.disk_write_iops),
            disk_devices: if change.disk_devices.is_empty() {
                self.disk_devices.clone()
            } else {
                change.disk_devices
            },
            egress_bits_per_second: change.egress_bits_per_second.or(self.egress_bits_per_second),
            custom: self.custom.clone().into_iter().chain(change.custom).collect(),
            unknown: self.unknown.clone().into_iter().chain(change.unknown).collect(),
        }
    }
}

/// `usage.json`. A figure is null where the container has no cgroup that counts it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Usage {
    /// Milliseconds since the epoch.
    pub sampled_at: u64,
    pub cpu_usec: Option<u64>,
    pub cpu_throttled_usec: Option<u64>,
    pub cpu_throttled_periods: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub memory_peak_bytes: Option<u64>,
    pub oom_kills: Option<u64>,
    pub pids: Option<u64>,
    /// Forks that the pids limit refused.
    pub forks_refused: Option<u64>,
    pub io_read_bytes: Option<u64>,
    pub io_write_bytes: Option<u64>,
    pub io_reads: Option<u64>,
    pub io_writes: Option<u64>,
}

/// Who launched a container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum ContainerKind {
    #[default]
    Run,
    /// The NodeManager. YARN granted it, so it starts on a draining node too.
    Yarn,
    /// The daemon, for an auxiliary service. A drain ignores it.
    Service,
    /// Another runtime, which keeps its cgroups. It is only tracked.
    External,
    /// A kind from a later release.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for ContainerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum ContainerState {
    #[default]
    Running,
    Exited,
    /// A state from a later release.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct ContainerInfo {
    pub id: String,
    pub app: Option<AppId>,
    pub kind: ContainerKind,
    pub pid: u32,
    /// The user that its command runs as.
    pub uid: u32,
    pub state: ContainerState,
    /// Milliseconds since the epoch.
    pub started_at: u64,
    pub ended_at: Option<u64>,
    /// 128 plus the signal's number if one ended it. Unknown for an external container.
    pub exit_code: Option<i32>,
    pub oom_killed: bool,
    /// The most memory that it has held, if that was more than YARN granted and no limit was enforced.
    pub memory_overrun_bytes: Option<u64>,
    /// What was asked for.
    pub limits: Limits,
    /// What is enforced: the content of `limits.json`.
    pub effective: BTreeMap<String, Value>,
    /// Now, or when it ended.
    pub usage: Option<Usage>,
    /// Its members that are not listed as ready, and why. Only the reply for one container has them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unready_members: Vec<UnreadyMember>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ContainerList {
    pub containers: Vec<ContainerInfo>,
}

/// Makes a process a container. Asking again for the same id and process is harmless.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewContainer {
    /// The first process, which should not yet have started its work.
    pub pid: u32,
    /// Default: made from the pid.
    pub id: Option<String>,
    /// Added if it is missing.
    pub app: Option<AppId>,
    /// Whether an application that this request adds is removed with its last container.
    #[serde(default)]
    pub temporary_app: bool,
    #[serde(default)]
    pub kind: ContainerKind,
    /// The user that the process will become. Default: its present one.
    pub user: Option<String>,
    /// The owner of an application that this request adds. Default: `user`.
    pub owner: Option<String>,
    /// Whether YARN granted it, so that it may start on a draining node.
    #[serde(default)]
    pub granted: bool,
    #[serde(default)]
    pub limits: Limits,
    /// Whether the process's parent will report the exit. The container is killed if that parent dies.
    #[serde(default)]
    pub monitored: bool,
    /// Whether the caller runs the privileged operations itself. Only root and the daemon's user can.
    #[serde(default)]
    pub take_operations: bool,
    /// The caller's child that writes the container's log. It is put under the CPU and disk limits.
    pub logger_pid: Option<u32>,
    /// How long the other processes may outlive the first. Default: they are killed at once.
    pub linger_ms: Option<u64>,
    /// Whether a process that may not leave another container's limits becomes a container within them.
    #[serde(default)]
    pub may_share_limits: bool,
    /// Cgroups that Hadoop will move the job to. Their hierarchies are left to Hadoop.
    #[serde(default)]
    pub hadoop_cgroups: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Started {
    pub container: ContainerInfo,
    /// The path of the application's view on the host.
    pub view: Option<String>,
    /// Directories that hold other applications' data.
    pub hide: Vec<String>,
    /// The operations that are left to the caller, in the executor's format.
    pub operations: Vec<Value>,
    /// The setuid executor, if the daemon uses one.
    pub executor: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ExitReport {
    /// Tells this container from a later one with the same id.
    pub pid: u32,
    pub exit_code: i32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StopContainer {
    /// The time between TERM and KILL. Default: `stop_grace_seconds` of the daemon's configuration.
    pub grace_seconds: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SignalContainer {
    /// The number of the signal for the first process.
    pub signal: i32,
}

/// What a container's `/etc/hosts` holds beside the members of its application.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct OwnHosts {
    pub text: String,
}
