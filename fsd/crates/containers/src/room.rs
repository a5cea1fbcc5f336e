//! Decides whether the node takes one more container. It does no I/O.

use yarn_sysfs_base::quota::Party;
use yarn_sysfs_client::wire::containers::ContainerKind;
use yarn_sysfs_node::{Caller, Drain, NodeLimits};

use crate::error::ContainerError;
use crate::record::{ContainerRecord, Records};

/// A container holds up to three descriptors, so containers take at most three eighths of them.
const DESCRIPTORS_PER_CONTAINER: u64 = 8;

/// How many containers may run at once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    node: usize,
    all_users: usize,
    each_user: usize,
}

#[derive(Debug)]
pub(crate) enum Admission {
    New,
    /// The request repeats one whose reply was lost, and which made this record.
    Repeated(Box<ContainerRecord>),
}

/// What a start meets.
pub(crate) struct Room<'a> {
    pub records: &'a Records,
    pub capacity: Capacity,
    pub drain: Option<Drain>,
    pub now_ms: u64,
}

impl Capacity {
    pub fn new(descriptors: Option<u64>, limits: &NodeLimits) -> Self {
        let node = (descriptors.unwrap_or(u32::MAX.into()) / DESCRIPTORS_PER_CONTAINER) as usize;
        let share = |percent: u8| (node * usize::from(percent)).div_ceil(100);
        Self {
            node,
            all_users: share(limits.all_users_percent),
            each_user: share(limits.user_percent),
        }
    }
}

impl Room<'_> {
    /// `is_granted` if YARN has given the container out already.
    pub fn admit(
        &self,
        caller: Caller,
        new: &ContainerRecord,
        is_granted: bool,
    ) -> Result<Admission, ContainerError> {
        if let Some(other) = self
            .running()
            .find(|other| other.id() == new.id() || other.process == new.process)
        {
            if other.is_same_start(new) {
                return Ok(Admission::Repeated(other.clone().into()));
            }
            let (id, pid) = (other.id(), other.process.pid);
            return Err(ContainerError::Conflict(format!(
                "container {id} is already running, as process {pid}"
            )));
        }
        if self
            .records
            .get(new.id())
            .is_some_and(|ended| !caller.may_act_as(ended.launcher))
        {
            return Err(ContainerError::Conflict(format!(
                "id {} is still listed for another user's container; choose another",
                new.id()
            )));
        }
        self.check_drain(new.allocation.kind, is_granted)?;
        self.check_capacity(caller)?;
        Ok(Admission::New)
    }

    fn check_drain(&self, kind: ContainerKind, is_granted: bool) -> Result<(), ContainerError> {
        let Some(drain) = &self.drain else { return Ok(()) };
        let is_before_deadline = drain.deadline.is_none_or(|deadline| self.now_ms < deadline);
        let is_granted = is_granted || kind == ContainerKind::Yarn;
        if kind == ContainerKind::Service || (is_granted && is_before_deadline) {
            return Ok(());
        }
        Err(ContainerError::Draining)
    }

    fn check_capacity(&self, caller: Caller) -> Result<(), ContainerError> {
        let check = |running: usize, most: usize, whose: &'static str| {
            if running < most {
                Ok(())
            } else {
                Err(ContainerError::TooMany { most, whose })
            }
        };
        if !caller.is_admin {
            let own = self.running().filter(|other| other.launcher == caller.uid);
            check(
                own.count(),
                self.capacity.each_user,
                "one user (limits.user_percent)",
            )?;
            let users = self
                .running()
                .filter(|other| matches!(Party::of(other.launcher), Party::User(_)));
            check(
                users.count(),
                self.capacity.all_users,
                "all users (limits.all_users_percent)",
            )?;
        }
        check(self.running().count(), self.capacity.node, "the node")
    }

    fn running(&self) -> impl Iterator<Item = &ContainerRecord> {
        self.records.values().filter(|record| record.is_running())
    }
}
