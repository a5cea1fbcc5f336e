//! Decides the next step of a drain or an undrain. It does no I/O.
//!
//! A shrunk node holds more than its capacity, and the scheduler kills the excess once the node's
//! overcommit timer has run out. That timer cannot be cleared, only set again by a resize. So every
//! resize but an eviction's sets it as far off as it goes, and the hold renews it.

use yarn_sysfs_client::ContainerId;
use yarn_sysfs_hadoop::scheduler::Excess;
use yarn_sysfs_hadoop::scheduler_replies::Size;

use super::facts::{Facts, NodeManagerFacts, NodeState};
use super::model::{ClosedBy, Delay, Goal, Obstacle, Outcome, Shortfall, Step};
use super::saved::{CustomResources, SavedCapacity, SavedLabel, nudged};

/// The answers to the `Find` steps. The outer `None` means that one has yet to be asked for.
#[derive(Debug, Default)]
pub(super) struct Findings {
    pub label: Option<Option<String>>,
    pub minimum: Option<Size>,
    pub keeps_opportunistic: Option<bool>,
    pub shortfall: Option<Option<Shortfall>>,
}

/// Only `capacity` and `label` outlive the agent. The default of every other field is the safe one.
#[derive(Debug, Default)]
pub(super) struct Decider {
    pub capacity: Option<SavedCapacity>,
    pub label: Option<SavedLabel>,
    pub findings: Findings,
    /// The overcommit timer is known to be far off.
    pub timer_is_safe: bool,
    /// The scheduler has been asked to preempt since the last `Done`.
    has_preempted: bool,
    /// The last resize that was sent was to the full size, so none can still shrink the node.
    has_restored: bool,
    /// Check the cluster again after shrinking. Two nodes that shrink at once may each have relied on the other's room.
    must_recheck: bool,
    /// The shortfall that the present shrinking causes.
    pub accepted_shortfall: Option<Shortfall>,
    /// The container that was first seen to fill the node at its minimum size.
    last_container: Option<ContainerId>,
    is_refilled: bool,
}

impl Decider {
    pub(super) fn new(capacity: Option<SavedCapacity>, label: Option<SavedLabel>) -> Self {
        Self {
            capacity,
            label,
            ..Self::default()
        }
    }

    pub(super) fn has_changed_yarn(&self) -> bool {
        self.capacity.is_some() || self.label.is_some()
    }

    pub(super) fn next(&mut self, goal: Goal, facts: &Facts) -> Step {
        let step = match goal {
            Goal::Open => self.open(facts),
            Goal::Closed { .. } | Goal::Evicted => self.close(goal, facts),
        };
        match step {
            Step::Done(_) if facts.scheduler_lags => return Step::ReadAgain,
            Step::Done(_) => self.has_preempted = false,
            // A request that fails may still have arrived.
            Step::Resize(..) => {
                self.timer_is_safe = false;
                self.has_restored = false;
            }
            _ => {}
        }
        step
    }

    /// Call it when the ResourceManager has accepted a `Resize`.
    pub(super) fn resized(&mut self, size: Size, excess: Excess) {
        self.timer_is_safe = excess == Excess::Keep;
        self.has_preempted |= excess == Excess::Kill;
        self.has_restored = self.capacity.as_ref().is_some_and(|saved| saved.full == size);
    }

    fn open(&mut self, facts: &Facts) -> Step {
        self.last_container = None;
        self.is_refilled = false;
        if let Some(step) = self.restore_size(facts) {
            return step;
        }
        if let Some(saved) = &self.label {
            // Any other label is an operator's.
            let is_ours = facts.label.as_ref() == Some(&saved.name);
            return if is_ours {
                Step::SetLabel(saved.previous.clone())
            } else {
                Step::SaveLabel(None)
            };
        }
        Step::Done(match (&self.capacity, facts.state) {
            (Some(_), NodeState::Absent) => Outcome::Restoring(Delay::Absent),
            (Some(_), NodeState::Decommissioning) => Outcome::Restoring(Delay::Decommissioning),
            (Some(saved), _) if lacks_resources(saved, facts) => Outcome::Restoring(Delay::CustomResources),
            _ => Outcome::Open,
        })
    }

    /// `None` if there is nothing more that can be done now.
    fn restore_size(&mut self, facts: &Facts) -> Option<Step> {
        self.accepted_shortfall = None;
        let saved = self.capacity.as_ref()?;
        // A node that is away may come back with the shrunk size, so the record waits for it.
        let size = facts.size.filter(|_| facts.state == NodeState::Active)?;
        if is_somebody_elses(saved, facts, size) {
            return Some(Step::SaveCapacity(None));
        }
        if lacks_resources(saved, facts) && facts.containers > 0 && size == saved.full && !self.timer_is_safe
        {
            // Containers that hold those resources are still in excess.
            return Some(Step::Resize(nudged(size), Excess::Keep));
        }
        if size != saved.full || !self.has_restored && facts.custom_resources.is_empty() {
            return Some(Step::Resize(saved.full, Excess::Keep));
        }
        // Until the NodeManager has heard, a failover would bring the shrunk size back.
        let has_heard = facts
            .node_manager
            .as_ref()?
            .memory_mb
            .is_none_or(|mb| mb >= saved.full.memory_mb);
        (has_heard && !lacks_resources(saved, facts)).then_some(Step::SaveCapacity(None))
    }

    fn close(&mut self, goal: Goal, facts: &Facts) -> Step {
        if facts.state == NodeState::Absent {
            return Step::Done(Outcome::Closed(ClosedBy::Absence));
        }
        let is_labelled = self
            .label
            .as_ref()
            .is_some_and(|saved| facts.label.as_ref() == Some(&saved.name));
        if !is_labelled && let Some(step) = self.set_label(facts) {
            return step;
        }
        if let Some(step) = self.mind_opportunistic(goal, facts) {
            return step;
        }
        let must_preempt = goal == Goal::Evicted && facts.containers > 0;
        if is_labelled && (!must_preempt || facts.size.is_none()) {
            let step = self.give_notice(facts).or_else(|| self.restore_size(facts));
            return step.unwrap_or(Step::Done(Outcome::Closed(ClosedBy::Label)));
        }
        // YARN sets a decommissioning node's size to what runs on it. Resize it only if its true capacity is on record.
        let may_preempt = must_preempt && !self.has_preempted && self.capacity.is_some();
        if facts.state == NodeState::Decommissioning && !may_preempt {
            return Step::Done(Outcome::Closed(ClosedBy::Decommission));
        }
        let Some(size) = facts.size else {
            return Step::Done(Outcome::Blocked(Obstacle::NoResizing));
        };
        if let Some(step) = self.protect_other_applications(goal, facts, size) {
            return step;
        }
        match self
            .capacity
            .as_ref()
            .filter(|saved| is_current(saved, facts, size))
            .map(|saved| saved.minimum)
        {
            Some(minimum) => self.shrink(goal, facts, size, minimum),
            None => self.save_capacity(facts, size),
        }
    }

    /// Opportunistic containers would wait for ever on a shrunk node. Returns `None` if the node may be closed.
    fn mind_opportunistic(&mut self, goal: Goal, facts: &Facts) -> Option<Step> {
        match self.findings.keeps_opportunistic {
            _ if facts.state == NodeState::Decommissioning => None,
            None => Some(Step::FindOpportunistic),
            Some(true) if goal == (Goal::Closed { force: false }) => {
                let blocked = Step::Done(Outcome::Blocked(Obstacle::Opportunistic));
                Some(self.restore_size(facts).unwrap_or(blocked))
            }
            Some(_) => None,
        }
    }

    /// `None` if the cluster has no label to use.
    fn set_label(&self, facts: &Facts) -> Option<Step> {
        let Some(found) = &self.findings.label else {
            return Some(Step::FindLabel);
        };
        let name = found.clone()?;
        let saved = self.label.clone().unwrap_or_default();
        let own = facts.label.clone().filter(|label| *label != name);
        let wanted = Some(SavedLabel {
            name: name.clone(),
            previous: own.or(saved.previous),
            ..saved
        });
        Some(if self.label == wanted {
            Step::SetLabel(Some(name))
        } else {
            Step::SaveLabel(wanted)
        })
    }

    /// YARN tells no ApplicationMaster of a new label, but sends a preemption notice for what no longer
    /// fits. So a labelled node is shrunk for a moment, if that harms nobody. `None` once that is done.
    fn give_notice(&mut self, facts: &Facts) -> Option<Step> {
        let label = self.label.as_ref().filter(|label| !label.notice_is_done)?;
        let done = Step::SaveLabel(Some(SavedLabel {
            notice_is_done: true,
            ..label.clone()
        }));
        let is_worth_it =
            facts.state == NodeState::Active && facts.containers > 0 && facts.custom_resources.is_empty();
        let is_shrunk = |size| self.capacity.as_ref().is_some_and(|saved| saved.is_shrunk(size));
        let Some(size) = facts.size.filter(|size| is_worth_it && !is_shrunk(*size)) else {
            return Some(done);
        };
        let saved = self
            .capacity
            .as_ref()
            .filter(|saved| is_current(saved, facts, size));
        Some(match (&self.findings.shortfall, saved) {
            (None, _) => Step::FindShortfall(size),
            (Some(Some(_)), _) => done,
            (Some(None), None) => self.save_capacity(facts, size),
            (Some(None), Some(saved)) => Step::Resize(saved.minimum, Excess::Keep),
        })
    }

    /// `None` if the node may be shrunk, or stay so.
    fn protect_other_applications(&mut self, goal: Goal, facts: &Facts, size: Size) -> Option<Step> {
        let shrunk_from = self
            .capacity
            .as_ref()
            .filter(|saved| saved.is_shrunk(size))
            .map(|saved| saved.full);
        if shrunk_from.is_some() && !self.must_recheck {
            return None;
        }
        let Some(shortfall) = self.findings.shortfall.clone() else {
            return Some(Step::FindShortfall(shrunk_from.unwrap_or(size)));
        };
        match shortfall {
            Some(shortfall) if goal == (Goal::Closed { force: false }) && shortfall.live_applications > 0 => {
                let blocked = Step::Done(Outcome::Blocked(Obstacle::Largest(shortfall)));
                Some(self.restore_size(facts).unwrap_or(blocked))
            }
            accepted => {
                self.accepted_shortfall = accepted;
                self.must_recheck = false;
                None
            }
        }
    }

    fn save_capacity(&self, facts: &Facts, size: Size) -> Step {
        let Some(minimum) = self.findings.minimum else {
            return Step::FindMinimum;
        };
        let before = self.capacity.clone().unwrap_or_default();
        let custom = offered_resources(facts).or(before.custom);
        Step::SaveCapacity(Some(SavedCapacity {
            full: size,
            minimum,
            custom,
            extra: before.extra,
        }))
    }

    fn shrink(&mut self, goal: Goal, facts: &Facts, size: Size, minimum: Size) -> Step {
        let (wanted, excess, must_send) = match goal {
            Goal::Evicted => (Size::ZERO, Excess::Kill, !self.has_preempted),
            _ => (
                self.size_to_hold(facts, minimum),
                Excess::Keep,
                !self.timer_is_safe,
            ),
        };
        if size == wanted {
            return match must_send && facts.containers > 0 {
                true => Step::Resize(nudged(wanted), excess),
                false => Step::Done(Outcome::Closed(ClosedBy::Size)),
            };
        }
        if self.capacity.as_ref().is_some_and(|saved| !saved.is_shrunk(size)) {
            self.must_recheck = true;
            self.findings.shortfall = None;
        }
        Step::Resize(wanted, excess)
    }

    /// YARN shuts down a NodeManager that registers with less than the minimum allocation, as it would after
    /// a failover. So hold the node at the minimum, and go to zero only if the minimum would leave room for
    /// another container.
    fn size_to_hold(&mut self, facts: &Facts, minimum: Size) -> Size {
        // When the only container ends, another of the minimum size can take its place, for ever.
        if facts.used.memory_mb == minimum.memory_mb
            && let Some(NodeManagerFacts { containers, .. }) = &facts.node_manager
            && let [only] = containers[..]
        {
            self.is_refilled |= *self.last_container.get_or_insert(only) != only;
        }
        let is_full = facts.used.memory_mb > minimum.memory_mb
            || facts.used.memory_mb == minimum.memory_mb && !self.is_refilled;
        if is_full { minimum } else { Size::ZERO }
    }
}

/// Whether the record describes the node as it was before the drain.
fn is_current(saved: &SavedCapacity, facts: &Facts, size: Size) -> bool {
    let has_its_resources = offered_resources(facts).is_none_or(|now| saved.custom == Some(now));
    facts.state == NodeState::Decommissioning || !is_somebody_elses(saved, facts, size) && has_its_resources
}

/// Whether an operator, or a NodeManager with new settings, has set this size.
fn is_somebody_elses(saved: &SavedCapacity, facts: &Facts, size: Size) -> bool {
    // YARN's last resize of a decommissioning node can land after the decommission is cancelled.
    let is_left_by_decommission = facts.used == size && size.memory_mb < saved.full.memory_mb;
    !saved.accounts_for(size) && !is_left_by_decommission
}

fn offered_resources(facts: &Facts) -> Option<CustomResources> {
    (!facts.custom_resources.is_empty()).then(|| CustomResources {
        names: facts.custom_resources.clone(),
        node_manager_started: facts.node_manager.as_ref().and_then(|local| local.started),
    })
}

fn lacks_resources(saved: &SavedCapacity, facts: &Facts) -> bool {
    let Some(custom) = &saved.custom else { return false };
    let started = facts.node_manager.as_ref().and_then(|local| local.started);
    let has_restarted = started
        .zip(custom.node_manager_started)
        .is_some_and(|(now, then)| now != then);
    facts.custom_resources.is_empty() && !has_restarted
}
