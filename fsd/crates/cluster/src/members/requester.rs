//! Who asks, and which processes they may speak for.

use std::io;
use std::path::Path;

use yarn_sysfs_client::{AppId, VIEW_PATH};
use yarn_sysfs_executor::Process;
use yarn_sysfs_executor::mount_table;
use yarn_sysfs_node::Caller;

use super::error::MemberError;

#[derive(Clone, Debug)]
pub struct Requester {
    pub caller: Caller,
    /// Set on the containers' socket, where the view that a process has stands in for its uid.
    pub view: Option<ViewMount>,
}

/// The mount at one container's `/hadoop/yarn/sysfs`. Only somebody who may read a view can have mounted it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ViewMount {
    pub app: AppId,
    /// Each container has another.
    mount_id: u64,
}

impl ViewMount {
    /// `tree` is the daemon's mount point. It blocks.
    pub fn of(pid: u32, tree: &Path) -> io::Result<Option<Self>> {
        let Some(ours) = mount_table::holding(tree)? else {
            return Ok(None);
        };
        let top = mount_table::read_of(pid)?
            .into_iter()
            .rfind(|mount| mount.point == Path::new(VIEW_PATH));
        Ok(top.filter(|mount| mount.device == ours.device).and_then(|mount| {
            // The root of a removed view ends in `//deleted`.
            let app = mount
                .root
                .to_str()?
                .strip_prefix("/apps/")?
                .strip_suffix("/sysfs")?
                .parse()
                .ok()?;
            Some(Self {
                app,
                mount_id: mount.id,
            })
        }))
    }
}

impl Requester {
    /// The process `pid`, or by default the caller, if the requester may speak for it. It blocks.
    pub(super) fn process(&self, pid: Option<u32>, is_parent: bool) -> Result<Process, MemberError> {
        let no_pid = || MemberError::Forbidden("a member must join on the daemon's socket".into());
        let own = self.caller.pid.ok_or_else(no_pid)?;
        if self.view.is_some() && pid.is_some() {
            return Err(MemberError::Forbidden(
                "pid: a container can register only its own processes".into(),
            ));
        }
        let mut process = find(pid.unwrap_or(own))?;
        if is_parent {
            process = find(
                process
                    .parent()
                    .map_err(|error| MemberError::Inspect(process.pid, error))?,
            )?;
        }
        let uid = process
            .uid()
            .map_err(|error| MemberError::Inspect(process.pid, error))?;
        if self.view.is_none() && !self.caller.may_act_as(uid) {
            return Err(MemberError::Forbidden(format!(
                "process {} belongs to another user",
                process.pid
            )));
        }
        Ok(process)
    }

    /// On the containers' socket, `pid` must be in the requester's own container. It blocks.
    pub(super) fn require_same_container(&self, pid: u32, tree: &Path) -> Result<(), MemberError> {
        if self.view.is_none()
            || ViewMount::of(pid, tree).map_err(|error| MemberError::Inspect(pid, error))? == self.view
        {
            return Ok(());
        }
        Err(MemberError::Forbidden("that belongs to another container".into()))
    }
}

pub(super) fn find(pid: u32) -> Result<Process, MemberError> {
    let found = Process::look_up(pid).map_err(|error| MemberError::Inspect(pid, error))?;
    found.ok_or_else(|| MemberError::Invalid(format!("pid: there is no process {pid}")))
}
