//! The privileged operations, as data. This file is everything that a caller can ask for.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use yarn_sysfs_process::Process;

/// One privileged step. Paths are absolute, and no link in them is followed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub enum Op {
    /// Mounts the v1 hierarchy of `controller` on the directory `target`, which is made if missing.
    MountCgroup { controller: String, target: PathBuf },
    /// Makes the cgroup `parent/name`, unless it exists.
    CreateCgroup { parent: PathBuf, name: String },
    /// Writes a control file. With `expect`, one of its lines must then hold all those words.
    WriteCgroup {
        cgroup: PathBuf,
        file: String,
        value: String,
        expect: Option<String>,
    },
    /// Moves a process into a cgroup: with `None`, the one that runs the batch.
    JoinCgroup {
        cgroup: PathBuf,
        process: Option<Process>,
    },
    /// Kills every process in and beneath a cgroup, and waits until they have gone.
    KillCgroup { cgroup: PathBuf },
    /// Removes a cgroup that holds no process, and the cgroups beneath it, if it exists.
    RemoveCgroup { cgroup: PathBuf },
    /// Removes a cgroup only if nothing at all is in it.
    PruneCgroup { cgroup: PathBuf },
    /// Installs the HTB qdisc, unless it is there. Rates are in bits a second.
    AddQdisc {
        qdisc: Qdisc,
        total_rate: u64,
        containers_rate: u64,
    },
    /// Adds or changes one container's class, and sends its packets there.
    SetClass {
        qdisc: Qdisc,
        class: u16,
        rate: u64,
        ceiling: u64,
        packets: Packets,
    },
    /// Removes one container's class and its rule, if they exist.
    RemoveClass { qdisc: Qdisc, class: u16 },
    /// Removes the qdisc, if it is the one that `AddQdisc` made.
    RemoveQdisc { qdisc: Qdisc },
    /// Signals a process, if it is still there.
    Signal { process: Process, signal: i32 },
    /// Sends TERM to a process in a cgroup, whoever owns it. `KillCgroup` could end it anyway.
    /// A process that has ended is no error.
    Terminate { process: Process, cgroup: PathBuf },
    /// Mounts a FUSE filesystem for the caller. Yields the device and a detached writable clone.
    MountFuse { target: PathBuf },
    /// Like `MountFuse`, but the filesystem is attached nowhere, so nobody else can reach it.
    MakeFuse,
    /// Yields `/dev/fuse`, newly opened. The caller cannot mount with it, but can join it to its connection.
    OpenFuse,
    /// Detaches what `MountFuse` mounted on `target`.
    UnmountFuse { target: PathBuf },
    /// Mounts `view` over a process's `/hadoop/yarn/sysfs`, if that is the same view from an earlier daemon.
    /// It does the same for the process's `self/` and `/etc/hosts`.
    RenewView { process: Process, view: PathBuf },
    /// Replaces the process that runs the batch with a command. It must come last.
    Launch(Launch),
    /// Like `Launch` with a view, but the command keeps its setuid bit.
    ///
    /// The command must be the policy's `launcher`, and `user` and `hide` must be empty.
    StartLauncher(Launch),
    /// Says what the launch that follows mounts with its view.
    WithView(ViewOptions),
}

impl Op {
    /// Whether it replaces the process that runs the batch.
    pub fn is_launch(&self) -> bool {
        matches!(self, Self::Launch(_) | Self::StartLauncher(_))
    }
}

/// Both mounts are of parts of the view, at fixed places.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ViewOptions {
    /// The container whose directory is mounted on `self`.
    pub container: Option<String>,
    /// Whether `etc-hosts` is mounted on `/etc/hosts`.
    pub etc_hosts: bool,
}

/// An interface's root qdisc. The tag sets its handle, which tells it from anybody else's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Qdisc {
    pub interface: String,
    pub tag: u8,
}

impl Qdisc {
    /// The lowest class number that a container can have.
    pub const FIRST_CLASS: u16 = 4;

    /// The major half of the handle.
    pub fn major(&self) -> u16 {
        0x7900 + u16::from(self.tag)
    }

    /// A class as `net_cls.classid` holds it.
    pub fn class_id(&self, class: u16) -> u32 {
        u32::from(self.major()) << 16 | u32::from(class)
    }
}

/// How a container's packets are recognised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Packets {
    /// By the `net_cls.classid` of a v1 cgroup.
    NetCls,
    /// By the v2 cgroup of the socket, which lies `level` steps beneath the hierarchy's root.
    Cgroup { cgroup: PathBuf, level: u32 },
}

/// A command, and the world it starts in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// A user's name or number. `None` stands for the caller, with the groups that it has.
    pub user: Option<String>,
    pub command: Vec<OsString>,
    /// The whole environment.
    pub env: Vec<(OsString, OsString)>,
    /// `None` keeps the caller's, or gives `/` if the user cannot enter that.
    pub workdir: Option<PathBuf>,
    /// The directory to show at `/hadoop/yarn/sysfs`. Without it, mounts are left as they are.
    pub view: Option<PathBuf>,
    /// Directories to cover with an empty one, when there is a view.
    pub hide: Vec<PathBuf>,
}

impl Launch {
    fn program(&self) -> OsString {
        self.command.first().cloned().unwrap_or_default()
    }
}

/// For logs and errors. It leaves out arguments and the environment, which may hold secrets.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MountCgroup { controller, target } => write!(f, "mount {controller:?} on {target:?}"),
            Self::CreateCgroup { parent, name } => write!(f, "create cgroup {name:?} in {parent:?}"),
            Self::WriteCgroup {
                cgroup, file, value, ..
            } => {
                write!(f, "write {value:?} to {:?}", cgroup.join(file))
            }
            Self::JoinCgroup {
                cgroup,
                process: None,
            } => write!(f, "join cgroup {cgroup:?}"),
            Self::JoinCgroup {
                cgroup,
                process: Some(process),
            } => {
                write!(f, "move process {} to cgroup {cgroup:?}", process.pid)
            }
            Self::KillCgroup { cgroup } => write!(f, "kill cgroup {cgroup:?}"),
            Self::RemoveCgroup { cgroup } => write!(f, "remove cgroup {cgroup:?}"),
            Self::PruneCgroup { cgroup } => write!(f, "remove cgroup {cgroup:?} if it is empty"),
            Self::AddQdisc { qdisc, .. } => write!(f, "add a qdisc to {:?}", qdisc.interface),
            Self::SetClass {
                qdisc,
                class,
                ceiling,
                ..
            } => {
                write!(
                    f,
                    "cap class {class:x} of {:?} at {ceiling} bit/s",
                    qdisc.interface
                )
            }
            Self::RemoveClass { qdisc, class } => {
                write!(f, "remove class {class:x} of {:?}", qdisc.interface)
            }
            Self::RemoveQdisc { qdisc } => write!(f, "remove the qdisc of {:?}", qdisc.interface),
            Self::Signal { process, signal } => write!(f, "send signal {signal} to process {}", process.pid),
            Self::Terminate { process, cgroup } => {
                write!(f, "terminate process {} of {cgroup:?}", process.pid)
            }
            Self::MountFuse { target } => write!(f, "mount FUSE on {target:?}"),
            Self::MakeFuse => write!(f, "make a FUSE filesystem that is attached nowhere"),
            Self::OpenFuse => write!(f, "open /dev/fuse"),
            Self::UnmountFuse { target } => write!(f, "unmount {target:?}"),
            Self::RenewView { process, view } => write!(f, "show {view:?} to process {} again", process.pid),
            Self::Launch(launch) => {
                write!(f, "launch {:?}", launch.program())?;
                launch.user.iter().try_for_each(|user| write!(f, " as {user:?}"))
            }
            Self::StartLauncher(launch) => write!(f, "start the launcher {:?}", launch.program()),
            Self::WithView(ViewOptions { container, etc_hosts }) => {
                let hosts = if *etc_hosts { " and /etc/hosts" } else { "" };
                write!(f, "give the view of {container:?} its self/{hosts}")
            }
        }
    }
}
