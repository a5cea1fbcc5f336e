//! How the rest of the daemon sets the goal of a drain, and hears what YARN says of it.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use yarn_sysfs_client::wire::yarn::Placement;
use yarn_sysfs_client::{ApplicationId, ContainerId};
use yarn_sysfs_hadoop::scheduler::Signal;

use super::model::Goal;

/// YARN's word is too old to go by after this long.
const FRESH_FOR: Duration = Duration::from_secs(10);
/// How long a command waits for YARN before it reports what is known.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

/// What YARN has said since the goal was last set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    /// The node is known to take no new container.
    pub is_closed: bool,
    /// The node is known to have its whole capacity, and its own label.
    pub is_open: bool,
    /// How many containers are left. `None` if YARN has not said.
    pub containers: Option<u32>,
    /// Those of them that have reached the NodeManager.
    pub container_ids: Vec<ContainerId>,
    /// The applications that may still fetch data from the node. `None` if that is not known.
    pub applications: Option<Vec<ApplicationId>>,
    /// Why the goal is not reached.
    pub error: Option<String>,
    /// What an operator must know, though it is.
    pub warnings: Vec<String>,
}

/// A goal, numbered so that an answer about an earlier one never counts for it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Request {
    pub goal: Goal,
    pub serial: u64,
}

/// For containers that YARN has not preempted at a deadline.
#[derive(Clone, Debug)]
pub(super) struct SignalOrder {
    pub signal: Signal,
    /// Those that the daemon stops by itself.
    pub except: BTreeSet<ContainerId>,
}

#[derive(Clone, Debug)]
struct Answer {
    serial: u64,
    /// `None` if it stays true until the goal changes.
    heard_at: Option<Instant>,
    progress: Progress,
}

/// Cheap to clone.
#[derive(Clone, Default)]
pub struct DrainControl {
    request: watch::Sender<Request>,
    answer: watch::Sender<Option<Answer>>,
    signal_order: watch::Sender<Option<SignalOrder>>,
}

impl DrainControl {
    /// Has YARN asked at once, even if the goal is the same.
    pub fn set_goal(&self, goal: Goal) {
        self.request.send_modify(|request| {
            *request = Request {
                goal,
                serial: request.serial + 1,
            }
        });
        if goal != Goal::Evicted {
            self.signal_order.send_replace(None);
        }
    }

    /// Has YARN signal the node's containers, but for those in `except`, for as long as the goal is eviction.
    pub fn signal_containers(&self, signal: Signal, except: BTreeSet<ContainerId>) {
        self.signal_order
            .send_replace(Some(SignalOrder { signal, except }));
    }

    pub(super) fn signal_order(&self) -> Option<SignalOrder> {
        self.signal_order
            .borrow()
            .clone()
            .filter(|_| self.request.borrow().goal == Goal::Evicted)
    }

    /// Waits for the first attempt at the present goal. Attempts go on until it is reached.
    pub async fn first_attempt(&self) -> Progress {
        let mut answers = self.answer.subscribe();
        let is_current = |answer: &Option<Answer>| {
            answer
                .as_ref()
                .is_some_and(|answer| answer.serial == self.request.borrow().serial)
        };
        // `progress` says so if the time runs out.
        timeout(ANSWER_TIMEOUT, answers.wait_for(is_current)).await.ok();
        self.progress()
    }

    pub fn progress(&self) -> Progress {
        self.answered()
            .unwrap_or_else(|| unknown("YARN has not answered yet"))
    }

    /// For `status`. `None` unless the node drains, or has yet to get its capacity back.
    pub(crate) fn placement(&self) -> Option<Placement> {
        let Some(progress) = self.answered() else {
            return (self.request.borrow().goal != Goal::Open).then(Placement::default);
        };
        let troubles: Vec<_> = progress.error.into_iter().chain(progress.warnings).collect();
        (!progress.is_open).then(|| Placement {
            stopped: progress.is_closed,
            containers: progress.containers,
            error: (!troubles.is_empty()).then(|| troubles.join("; ")),
        })
    }

    /// `None` until the first attempt at the present goal has ended.
    fn answered(&self) -> Option<Progress> {
        let serial = self.request.borrow().serial;
        let answer = self
            .answer
            .borrow()
            .clone()
            .filter(|answer| answer.serial == serial)?;
        let is_stale = answer.heard_at.is_some_and(|at| at.elapsed() > FRESH_FOR);
        Some(if is_stale {
            unknown("YARN has stopped answering")
        } else {
            answer.progress
        })
    }

    pub(super) fn requests(&self) -> watch::Receiver<Request> {
        self.request.subscribe()
    }

    pub(super) fn report(&self, request: Request, heard_at: Option<Instant>, progress: Progress) {
        self.answer.send_replace(Some(Answer {
            serial: request.serial,
            heard_at,
            progress,
        }));
    }
}

pub(super) fn unknown(error: impl Into<String>) -> Progress {
    Progress {
        error: Some(error.into()),
        ..Progress::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fresh_answer_about_the_present_goal_counts() {
        let control = DrainControl::default();
        let empty = Progress {
            is_closed: true,
            containers: Some(0),
            ..Progress::default()
        };
        let closed = Goal::Closed { force: false };
        control.set_goal(closed);
        assert_eq!(control.progress().containers, None);

        let request = *control.requests().borrow();
        control.report(request, Some(Instant::now()), empty.clone());
        assert_eq!(control.progress(), empty);
        control.report(request, Some(Instant::now() - FRESH_FOR * 2), empty.clone());
        assert_eq!(control.progress(), unknown("YARN has stopped answering"));

        control.set_goal(Goal::Open);
        control.set_goal(closed);
        control.report(request, Some(Instant::now()), empty);
        assert_eq!(control.progress(), unknown("YARN has not answered yet"));
    }
}
