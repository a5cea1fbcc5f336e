//! Decides whether a batch may run. It changes nothing.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::Uid;

use crate::authority::Authority;
use crate::error::{Error, POLICY_FILE};
use crate::op::{Launch, Op, Packets, Qdisc};
use crate::policy::{Policy, check_launcher};
use crate::users::find_user;
use crate::{mount_table, paths};
use yarn_sysfs_process::Process;

type Verdict = Result<(), String>;

/// Controllers whose files only ration resources. `devices`, `release_agent` and the like grant power.
const WRITABLE: [&str; 9] = [
    "blkio", "cpu", "cpuset", "hugetlb", "io", "memory", "misc", "pids", "rdma",
];
const WRITABLE_FILES: [&str; 2] = ["cgroup.subtree_control", "net_cls.classid"];

const MUST_BE_LAST: &str = "it must be the last operation";

pub fn batch(ops: &[Op], authority: &Authority) -> Result<(), Error> {
    for (index, op) in ops.iter().enumerate() {
        let is_last = index + 1 == ops.len();
        // A launch is always the caller's own. The operations before it may be a daemon's.
        let caller = if op.is_launch() {
            authority.uid
        } else {
            authority.planner
        };
        let verdict = Rules::new(caller, authority).op(op, is_last);
        verdict.map_err(|reason| Error::Refused {
            step: op.to_string(),
            reason,
        })?;
    }
    Ok(())
}

/// Repeats the checks on another process, whose owner can change, just before it is acted on.
pub fn again(op: &Op, authority: &Authority) -> Verdict {
    let names_a_process = matches!(
        op,
        Op::Signal { .. } | Op::RenewView { .. } | Op::JoinCgroup { process: Some(_), .. }
    );
    if names_a_process && authority.policy.is_some() {
        return Rules::new(authority.planner, authority).op(op, true);
    }
    Ok(())
}

fn require(condition: bool, reason: impl Into<String>) -> Verdict {
    if condition { Ok(()) } else { Err(reason.into()) }
}

fn word(name: &str) -> Verdict {
    require(
        paths::is_word(name),
        format!("{name:?} must start with a letter or digit, and hold only those, '.', '_' and '-'"),
    )
}

struct Rules<'a> {
    caller: Uid,
    policy: Option<&'a Policy>,
    launcher: Option<&'a Path>,
}

impl<'a> Rules<'a> {
    fn new(caller: Uid, authority: &'a Authority) -> Self {
        Self {
            caller,
            policy: authority.policy.as_ref(),
            launcher: authority.launcher(),
        }
    }

    fn op(&self, op: &Op, last: bool) -> Verdict {
        match op {
            Op::MountCgroup { controller, target } => {
                word(controller)?;
                require(
                    *target == Path::new("/sys/fs/cgroup").join(controller),
                    "it belongs in /sys/fs/cgroup",
                )?;
                self.listed(controller, "mount_controllers", |policy| {
                    &policy.mount_controllers
                })
            }
            Op::CreateCgroup { parent, name } => word(name).and_then(|()| self.cgroup(&parent.join(name))),
            Op::WriteCgroup {
                cgroup, file, value, ..
            } => {
                word(file)?;
                let rations = file
                    .split_once('.')
                    .is_some_and(|(controller, _)| WRITABLE.contains(&controller));
                require(
                    rations || WRITABLE_FILES.contains(&file.as_str()),
                    "that file sets no resource limit",
                )?;
                require(
                    value.len() <= 4096 && !value.contains(['\n', '\0']),
                    "the value must be one line",
                )?;
                self.cgroup(cgroup)
            }
            Op::JoinCgroup { cgroup, process } => {
                process.iter().try_for_each(|process| self.process(process))?;
                self.cgroup(cgroup)
            }
            Op::KillCgroup { cgroup }
            | Op::RemoveCgroup { cgroup }
            | Op::PruneCgroup { cgroup }
            | Op::Terminate { cgroup, .. } => self.cgroup(cgroup),
            Op::AddQdisc { qdisc, .. } | Op::RemoveQdisc { qdisc } => self.qdisc(qdisc),
            Op::SetClass {
                qdisc,
                class,
                packets,
                ..
            } => {
                if let Packets::Cgroup { cgroup, .. } = packets {
                    let quotable = |byte: &u8| byte.is_ascii_graphic() && *byte != b'"';
                    require(
                        cgroup.as_os_str().as_bytes().iter().all(quotable),
                        "nft cannot quote the cgroup",
                    )?;
                    self.cgroup(cgroup)?;
                }
                self.class(qdisc, *class)
            }
            Op::RemoveClass { qdisc, class } => self.class(qdisc, *class),
            Op::Signal {
                process,
                signal: libc::SIGTERM | libc::SIGKILL,
            } if self.may_stop(process) => Ok(()),
            Op::Signal { process, .. } => self.process(process),
            Op::MountFuse { target } | Op::UnmountFuse { target } => {
                // Mounts are never undone, so nothing that could fail may follow one.
                require(last, MUST_BE_LAST)?;
                self.path(target, "roots", |policy| &policy.roots)
            }
            // An answer has room for the descriptors of one operation.
            Op::MakeFuse | Op::OpenFuse => require(last, MUST_BE_LAST),
            Op::RenewView { process, view } => {
                require(last, MUST_BE_LAST)?;
                // A launcher or another runtime's container may run as root. The caller served its view, so
                // may renew it.
                if !self.is_launcher(process) && !self.serves_other_runtime(process) {
                    self.process(process)?;
                }
                self.path(view, "roots", |policy| &policy.roots)
            }
            Op::Launch(launch) => require(last, MUST_BE_LAST).and_then(|()| self.launch(launch)),
            Op::StartLauncher(launch) => require(last, MUST_BE_LAST).and_then(|()| self.launcher(launch)),
            Op::WithView(options) => options.container.as_deref().map_or(Ok(()), word),
        }
    }

    fn launch(&self, launch: &Launch) -> Verdict {
        require(!launch.command.is_empty(), "the command is empty")?;
        if let Some(name) = &launch.user {
            self.user(find_user(name).map_err(|error| error.to_string())?.uid)?;
        }
        launch
            .view
            .iter()
            // A container may pass its own view to a nested one. The mount step checks that it really is a view.
            .filter(|view| *view != Path::new(yarn_sysfs_client::VIEW_PATH))
            .chain(&launch.hide)
            .try_for_each(|dir| self.path(dir, "roots", |policy| &policy.roots))
    }

    fn launcher(&self, launch: &Launch) -> Verdict {
        self.launch(launch)?;
        require(
            launch.user.is_none(),
            "the launcher starts as its caller, and changes the user itself",
        )?;
        require(
            launch.hide.is_empty(),
            "a launcher's caller may choose no mount but the view",
        )?;
        let asked = Path::new(&launch.command[0]);
        let is_named =
            |program: &&Path| asked.is_absolute() && asked.canonicalize().is_ok_and(|real| real == *program);
        // Check the policy's path first. If it is wrong, no command matches it, and that error would hide the cause.
        let fit = self.launcher.map(check_launcher).transpose();
        fit.map_err(|error| error.to_string())?;
        require(
            self.launcher.filter(is_named).is_some(),
            format!("only the program that launcher in {POLICY_FILE} names keeps its setuid bit in a view"),
        )
    }

    fn user(&self, uid: Uid) -> Verdict {
        self.policy
            .map_or(Ok(()), |policy| policy.permit_user(self.caller, uid))
    }

    /// The start time is read last, so the uid cannot be that of a later process with this pid.
    fn process(&self, process: &Process) -> Verdict {
        let uid = process.uid();
        let unknown = |error| format!("cannot find out whose process that is: {error}");
        match Process::look_up(process.pid).map_err(unknown)? {
            Some(now) if now == *process => self.user(Uid::from_raw(uid.map_err(unknown)?)),
            _ => Err("that process has ended".into()),
        }
    }

    /// Whether it may get TERM and KILL whoever owns it. If that cannot be found out, its owner decides.
    fn may_stop(&self, process: &Process) -> bool {
        self.is_other_runtimes(process) || self.is_launcher(process)
    }

    fn is_other_runtimes(&self, process: &Process) -> bool {
        let is_permitted = self.policy.is_some_and(|policy| policy.stop_other_runtimes);
        is_permitted && process.leads_a_pid_namespace().unwrap_or(false)
    }

    /// Whether it is another runtime's container, and every view in it is of a tree that the caller mounted.
    fn serves_other_runtime(&self, process: &Process) -> bool {
        let callers = format!("user_id={}", self.caller);
        let has_only_callers_views = |mounts: Vec<mount_table::Mount>| {
            let mut views = mounts.iter().filter(|mount| mount.is_tree());
            views.all(|mount| mount.super_options.contains(&callers))
        };
        self.is_other_runtimes(process) && mount_table::read_of(process.pid).is_ok_and(has_only_callers_views)
    }

    /// False if that cannot be found out. That is the safe answer, since it grants nothing.
    fn is_launcher(&self, process: &Process) -> bool {
        self.launcher
            .is_some_and(|launcher| process.runs(launcher).unwrap_or(false))
    }

    fn cgroup(&self, path: &Path) -> Verdict {
        self.path(path, "cgroup_roots", |policy| &policy.cgroup_roots)
    }

    fn path(&self, path: &Path, key: &str, roots: fn(&Policy) -> &[PathBuf]) -> Verdict {
        require(
            paths::is_plain(path),
            format!("{path:?} must be an absolute path without \"..\""),
        )?;
        let Some(policy) = self.policy else { return Ok(()) };
        let permitted = roots(policy).iter().any(|root| paths::is_beneath(path, root));
        require(
            permitted,
            format!("{path:?} is outside the {key} of {POLICY_FILE}"),
        )?;
        // An earlier operation may yet create it. Every use opens it in the same way again.
        match paths::open_dir(path) {
            Err(error) if error.kind() == io::ErrorKind::Other => Err(error.to_string()),
            _ => Ok(()),
        }
    }

    fn qdisc(&self, qdisc: &Qdisc) -> Verdict {
        word(&qdisc.interface)?;
        self.listed(&qdisc.interface, "interfaces", |policy| &policy.interfaces)
    }

    fn class(&self, qdisc: &Qdisc, class: u16) -> Verdict {
        require(class >= Qdisc::FIRST_CLASS, "that class is not a container's")
            .and_then(|()| self.qdisc(qdisc))
    }

    fn listed(&self, name: &String, key: &str, names: fn(&Policy) -> &[String]) -> Verdict {
        let permitted = self.policy.is_none_or(|policy| names(policy).contains(name));
        require(
            permitted,
            format!("{name:?} is not among the {key} of {POLICY_FILE}"),
        )
    }
}
