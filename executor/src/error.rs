//! Why a batch did not run. Each step has its own variant, and becomes text only where it crosses the socket.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};
use yarn_sysfs_client::VIEW_PATH;

/// What the caller is told. During an upgrade the caller may be of another release, so these variants stay.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Error {
    /// The executor is badly installed, or is not open to this caller.
    #[error("{0}")]
    Setup(String),
    /// Validation failed, and nothing was done.
    #[error("refused to {step}: {reason}")]
    Refused { step: String, reason: String },
    /// A step failed, and those before it were undone.
    #[error("cannot {step}: {cause}")]
    Failed { step: String, cause: String },
    /// Everything was ready, but the command could not be executed.
    #[error("cannot execute {program:?}: {cause}")]
    Exec {
        program: String,
        cause: String,
        not_found: bool,
    },
}

impl Error {
    pub(crate) fn malformed(reason: impl Display) -> Self {
        Self::Refused {
            step: "read the batch".into(),
            reason: reason.to_string(),
        }
    }

    pub(crate) fn failed(step: impl Display, cause: impl Display) -> Self {
        Self::Failed {
            step: step.to_string(),
            cause: cause.to_string(),
        }
    }
}

/// No argument or variable can change this path.
pub const POLICY_FILE: &str = "/etc/yarn-sysfs/executor.toml";

/// The steps before a batch, in their order.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(
        "the executor is not running as root; make root its owner, give it mode 4750 and the daemon's group, \
         and keep it off nosuid mounts and out of NoNewPrivileges"
    )]
    NotSetuid,
    #[error("only root may act on behalf of another user")]
    NotRoot,
    #[error("{0}; create {POLICY_FILE} as a plain file that only root can change")]
    ReadPolicy(Untrusted),
    #[error(transparent)]
    TrustPolicy(Untrusted),
    #[error("{POLICY_FILE}: {0}")]
    ParsePolicy(String),
    #[error("cannot list the caller's groups: {0}")]
    ListGroups(Errno),
    #[error("cannot look up the group {0:?}: {1}")]
    LookUpGroup(String, Errno),
    #[error("{POLICY_FILE}: there is no group {0:?}")]
    NoGroup(String),
    #[error("uid {0} is not in the group {1:?}, which {POLICY_FILE} requires")]
    NotInGroup(u32, String),
    #[error("cannot become root: {0}")]
    BecomeRoot(Errno),
    #[error("{0}; set launcher in {POLICY_FILE} to what `realpath` prints for the program")]
    FindLauncher(Untrusted),
    #[error("the launcher {0} is not safe: {1}")]
    TrustLauncher(PathBuf, Untrusted),
    #[error("the launcher {0} is not a setuid program; run: chmod 6050 {0}")]
    LauncherNotSetuid(PathBuf),
    #[error("the launcher runs as root, so it gets no /etc/hosts that a job can write")]
    LauncherHosts,
    #[error("cannot write the log {0}: {1}")]
    WriteLog(PathBuf, io::Error),
}

impl From<SetupError> for Error {
    fn from(error: SetupError) -> Self {
        Self::Setup(error.to_string())
    }
}

/// Why a file is not root's own.
#[derive(Debug, thiserror::Error)]
pub enum Untrusted {
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("{0} is not owned by root; run: chown root {0}")]
    Owner(PathBuf),
    #[error("{0} is writable by others; run: chmod go-w {0}")]
    Mode(PathBuf),
}

/// The steps within an operation.
#[derive(Debug, thiserror::Error)]
pub enum StepError {
    /// The operation's own system call, which the operation's name describes.
    #[error(transparent)]
    Call(#[from] io::Error),
    #[error("{0}")]
    Refused(String),

    #[error("the kernel does not offer this file: {0}")]
    ReadControlFile(io::Error),
    #[error("the kernel reads it back as {0:?}")]
    ReadBack(String),
    #[error(
        "it takes no real-time process, so put `chrt --other 0` in front of the command that starts this one: {0}"
    )]
    LeaveRealTime(io::Error),
    #[error("it is not in that cgroup")]
    NotInCgroup,
    #[error("it still holds processes")]
    EmptyCgroup,

    #[error("{0} is not installed")]
    FindTool(&'static str),
    #[error("{0}: {1}")]
    StartTool(&'static str, io::Error),
    #[error("{0} says {1:?}")]
    ToolFailed(&'static str, String),
    #[error("{0}; a root qdisc that yarn-sysfs did not make is never replaced (see: tc qdisc show dev {1})")]
    ForeignQdisc(Box<Self>, String),
    #[error("nft finds cgroups only in /sys/fs/cgroup, and {0:?} is not")]
    MatchCgroup(PathBuf),

    #[error("that directory does not belong to the caller")]
    ForeignDirectory,
    #[error("/dev/fuse: {0}")]
    OpenFuseDevice(io::Error),

    #[error("user namespaces are closed to this user: {0}")]
    MakeUserNamespace(io::Error),
    #[error("making a mount namespace: {0}")]
    MakeMountNamespace(io::Error),
    #[error("detaching from the host's mounts: {0}")]
    DetachFromHost(io::Error),
    #[error(
        "/ is not a mount point, as in a chroot, and cannot be made one: {0}; \
         mount /proc in it, or run `mount --rbind DIR DIR` on its directory before entering it"
    )]
    BindRoot(io::Error),
    #[error("entering its mount namespace: {0}")]
    EnterMounts(io::Error),
    #[error("it has no mount namespace of its own")]
    SharesMounts,

    #[error("opening the view {0:?} (the daemon's mount must propagate to this mount namespace): {1}")]
    OpenView(PathBuf, io::Error),
    #[error("{0:?} is not on the daemon's mount")]
    NotAView(PathBuf),
    #[error("cloning the view: {0}")]
    CloneView(io::Error),
    #[error("hiding {0:?}: {1}")]
    Hide(PathBuf, io::Error),
    #[error("the daemon's mount has moved from {0:?}")]
    TreeMoved(PathBuf),
    #[error("finding {VIEW_PATH}: {0}")]
    FindMountPoint(io::Error),
    #[error("making {VIEW_PATH}: {0}; to skip this step, run `sudo mkdir -p {VIEW_PATH}`")]
    MakeMountPoint(Box<Self>),
    #[error("{0}: {1}")]
    CopyEntry(PathBuf, io::Error),
    #[error("changing the root: {0}")]
    ChangeRoot(io::Error),
    #[error("mounting the view: {0}")]
    MountView(io::Error),
    #[error("mounting self/: {0}")]
    MountSelf(io::Error),
    #[error("mounting the view's etc-hosts on /etc/hosts: {0}")]
    MountHosts(io::Error),
    #[error("its {VIEW_PATH} is not a dead mount of that view")]
    NotADeadView,

    #[error("running as another user needs root or yarn-sysfs-executor")]
    NeedsRoot,
    #[error("setting the groups: {0}")]
    SetGroups(Errno),
    #[error("setting the group: {0}")]
    SetGid(Errno),
    #[error("setting the user: {0}")]
    SetUid(Errno),
    #[error("uid {0} and gid {1} are not ids that a process can have")]
    ImpossibleIds(u32, u32),
    #[error("entering {0:?}: {1}")]
    EnterWorkdir(PathBuf, io::Error),
}

impl From<rustix::io::Errno> for StepError {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::Call(errno.into())
    }
}

impl From<Errno> for StepError {
    fn from(errno: Errno) -> Self {
        Self::Call(errno.into())
    }
}
