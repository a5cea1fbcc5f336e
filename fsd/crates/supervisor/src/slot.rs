//! A role that must always have a running child.

use std::time::Instant;

use yarn_sysfs_client::wire::ProcessInfo;

use crate::child::{Child, Exit, Program};
use crate::persistent_fds::PersistentFds;
use crate::restart::{self, Ending, RestartPolicy};
use crate::role::Role;
use crate::settings::Sources;

pub struct ChildSlot {
    pub role: Role,
    pub child: Option<Child>,
    pub restarts: u64,
    policy: RestartPolicy,
    due: Instant,
    /// As of the last child's end.
    oom_kills: Option<u64>,
}

impl ChildSlot {
    pub fn empty(role: Role) -> Self {
        Self {
            role,
            child: None,
            restarts: 0,
            policy: RestartPolicy::default(),
            due: Instant::now(),
            oom_kills: restart::oom_kills(),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.child.as_ref().is_some_and(|child| child.ready_at.is_some())
    }

    pub fn restart_at(&self) -> Option<Instant> {
        self.child.is_none().then_some(self.due)
    }

    pub fn describe(&self) -> Option<ProcessInfo> {
        Some(ProcessInfo {
            role: self.role.name().into(),
            pid: self.child.as_ref()?.pid,
            restarts: self.restarts,
        })
    }

    pub fn clear_if_ended(&mut self) -> Option<Exit> {
        if self.child.as_mut()?.read_reports() {
            None
        } else {
            self.clear()
        }
    }

    /// Kills the child if need be, and sets the time of the next start.
    pub fn clear(&mut self) -> Option<Exit> {
        let child = self.child.take()?;
        let served_for = child.ready_at.map(|ready_at| ready_at.elapsed());
        let is_hung = child.is_hung();
        let exit = child.finish();
        let oom_kills_before = std::mem::replace(&mut self.oom_kills, restart::oom_kills());
        let was_killed_by_others = exit.was_killed && !is_hung && self.oom_kills == oom_kills_before;
        self.restarts += 1;
        self.back_off(Ending {
            served_for,
            was_killed_by_others,
        });
        Some(exit)
    }

    /// Returns whether it started a child.
    pub fn start_if_due(&mut self, program: &Program<impl Sources>, fds: &PersistentFds) -> bool {
        if self.restart_at().is_none_or(|due| due > Instant::now()) {
            return false;
        }
        match Child::spawn(self.role, program, fds) {
            Ok(child) => self.child = Some(child),
            Err(error) => {
                tracing::error!("{error:#}; trying again");
                self.back_off(Ending {
                    served_for: None,
                    was_killed_by_others: false,
                });
            }
        }
        self.child.is_some()
    }

    fn back_off(&mut self, ending: Ending) {
        self.due = Instant::now() + self.policy.delay_after(ending);
    }
}
