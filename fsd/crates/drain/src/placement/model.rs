//! The words of a drain: what is wanted, what can be done, and how things stand.

use yarn_sysfs_hadoop::scheduler::Excess;
use yarn_sysfs_hadoop::scheduler_replies::Size;

use super::saved::{SavedCapacity, SavedLabel};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    /// The node takes containers, at its full capacity.
    #[default]
    Open,
    /// It takes no new ones. With `force`, even if other applications' requests then fail.
    Closed { force: bool },
    /// The deadline has passed: YARN is to preempt what is left.
    Evicted,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    FindLabel,
    FindMinimum,
    /// Find out whether opportunistic containers would stay on the closed node.
    FindOpportunistic,
    /// Find out what the cluster loses without a node of this size.
    FindShortfall(Size),
    SaveCapacity(Option<SavedCapacity>),
    SaveLabel(Option<SavedLabel>),
    SetLabel(Option<String>),
    Resize(Size, Excess),
    /// The scheduler has yet to apply a change.
    ReadAgain,
    Done(Outcome),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Outcome {
    Open,
    /// The capacity is not back, and only somebody else can change that.
    Restoring(Delay),
    Closed(ClosedBy),
    /// YARN still places containers here.
    Blocked(Obstacle),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Delay {
    Absent,
    Decommissioning,
    CustomResources,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ClosedBy {
    Label,
    Size,
    Decommission,
    Absence,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Obstacle {
    Largest(Shortfall),
    /// Hadoop before 3.3 neither shows nor changes a node's capacity.
    NoResizing,
    /// YARN places these whatever a node's label and size, and the NodeManager does not send them back.
    Opportunistic,
}

/// YARN refuses a request that is larger than every node. This describes the requests that shrinking ours would fail.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Shortfall {
    /// Hadoop's name, such as `memory-mb`.
    pub resource: String,
    /// The most that any other node has of it.
    pub elsewhere: u64,
    pub live_applications: u64,
}
