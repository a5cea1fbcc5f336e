//! Turns a request into a record, checking all that does not depend on other containers.

use std::io;

use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_base::time::now_ms;
use yarn_sysfs_client::ContainerId;
use yarn_sysfs_client::wire::containers::{ContainerKind, Limits, NewContainer};
use yarn_sysfs_executor::Process;
use yarn_sysfs_node::{Caller, Owner};
use yarn_sysfs_store::Extra;

use crate::error::ContainerError::{self, Forbidden, Invalid};
use crate::record::{ContainerRecord, Phase, check_id};
use crate::resources::{Allocation, Cgroups, Group, hadoop};

/// Ids of this shape are kept for the daemon's own services.
const SERVICE_PREFIX: &str = "aux-";

/// A container that is not admitted yet.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub record: ContainerRecord,
    /// Of its application, if that has to be added.
    pub owner: Owner,
    /// The cgroups that its processes are in now.
    pub present: Vec<Group>,
    /// Whether it may have no more than its caller has.
    pub is_bound: bool,
}

/// What `/proc` and the cgroup hierarchies say of a request.
struct Inspection {
    process: Process,
    uid: u32,
    monitor: Option<Process>,
    logger: Option<Process>,
    present: Vec<Group>,
    hadoop: Group,
}

pub(crate) async fn describe(
    caller: Caller,
    id: String,
    boot: &str,
    new: &NewContainer,
) -> Result<Candidate, ContainerError> {
    check_id(&id).map_err(Invalid)?;
    if !new.hadoop_cgroups.is_empty() {
        caller.require_admin("name Hadoop's cgroups")?;
    }
    let inspected = new.clone();
    let found = off_thread(move || inspect(caller, &inspected)).await?;
    check_kind(caller, &id, new)?;
    let user = match &new.user {
        Some(user) => caller.owner(Some(user)).await?,
        None => Owner::of_uid(found.uid).await,
    };
    let owner = match &new.owner {
        Some(owner) => caller.owner(Some(owner)).await?,
        None => user.clone(),
    };
    let record = ContainerRecord {
        allocation: Allocation {
            id,
            kind: new.kind,
            limits: new.limits.clone(),
            hadoop: found.hadoop,
            ..Allocation::default()
        },
        observed: found
            .present
            .first()
            .filter(|_| new.kind == ContainerKind::External)
            .cloned(),
        app: new.app.clone(),
        process: found.process,
        monitor: found.monitor,
        logger: found.logger,
        boot: boot.into(),
        uid: user.uid,
        launcher: caller.uid,
        app_owner: None,
        own_hosts: None,
        started_at: now_ms(),
        ended_at: None,
        exit_code: None,
        last_usage: None,
        linger_ms: new.linger_ms,
        grace_end: None,
        phase: Phase::Running,
        is_stranded: false,
        terminated: Vec::new(),
        extra: Extra::new(),
    };
    Ok(Candidate {
        record,
        owner,
        present: found.present,
        is_bound: is_bound(caller, new),
    })
}

/// Whether the container must stay within its caller's limits. That includes `run` by the daemon's own user,
/// since under Hadoop's default executor every job runs as that user.
fn is_bound(caller: Caller, new: &NewContainer) -> bool {
    !caller.is_admin || (caller.uid != 0 && new.kind == ContainerKind::Run)
}

fn inspect(caller: Caller, new: &NewContainer) -> Result<Inspection, ContainerError> {
    let Some(caller_pid) = caller.pid else {
        return Err(Forbidden(
            "a container must be started on the socket, from the daemon's pid namespace".into(),
        ));
    };
    let mut present = Vec::new();
    let mut find = |field: &'static str, pid: u32, must_be_child: bool| {
        let failed = |error| cannot_inspect(field, pid, error);
        let process = find_process(field, pid)?;
        if must_be_child && process.parent().map_err(failed)? != caller_pid {
            return Err(Invalid(format!(
                "{field}: process {pid} is not the caller's child; is the daemon in another pid namespace?"
            )));
        }
        let uid = process.uid().map_err(failed)?;
        if !caller.may_act_as(uid) {
            return Err(Forbidden(format!("process {pid} belongs to another user")));
        }
        if is_bound(caller, new) || new.kind == ContainerKind::External {
            present.push(Cgroups::of_process(pid).map_err(failed)?);
        }
        Ok((process, uid))
    };
    let (process, uid) = find("pid", new.pid, new.monitored)?;
    let logger = new
        .logger_pid
        .map(|pid| find("logger_pid", pid, true))
        .transpose()?;
    let monitor = new.monitored.then(|| find_process("monitored", caller_pid));
    Ok(Inspection {
        process,
        uid,
        monitor: monitor.transpose()?,
        logger: logger.map(|(logger, _)| logger),
        present,
        hadoop: hadoop::cgroups_at(&new.hadoop_cgroups)
            .map_err(|error| Invalid(format!("hadoop_cgroups: {error:#}")))?,
    })
}

fn find_process(field: &str, pid: u32) -> Result<Process, ContainerError> {
    let found = Process::look_up(pid).map_err(|error| cannot_inspect(field, pid, error))?;
    found.ok_or_else(|| no_process(field, pid))
}

fn no_process(field: &str, pid: u32) -> ContainerError {
    Invalid(format!("{field}: there is no process {pid}"))
}

fn cannot_inspect(field: &str, pid: u32, error: io::Error) -> ContainerError {
    if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) {
        return no_process(field, pid);
    }
    anyhow::Error::new(error)
        .context(format!("cannot inspect process {pid}"))
        .into()
}

fn check_kind(caller: Caller, id: &str, new: &NewContainer) -> Result<(), ContainerError> {
    let action = match new.kind {
        ContainerKind::Unknown => return Err(Invalid("kind: this release does not know it".into())),
        ContainerKind::External if new.limits != Limits::default() => {
            return Err(Invalid(
                "limits: an external container's runtime sets its limits".into(),
            ));
        }
        ContainerKind::Yarn | ContainerKind::Service => "start a container of that kind",
        _ if new.granted => "start a container that YARN granted",
        _ if id.parse::<ContainerId>().is_ok() || id.starts_with(SERVICE_PREFIX) => {
            "use the id of a YARN container or an auxiliary service"
        }
        _ => return Ok(()),
    };
    Ok(caller.require_admin(action)?)
}
