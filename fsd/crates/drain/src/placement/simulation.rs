//! For tests: one node of a ResourceManager, as Hadoop 3.3 to 3.5 treat it, and an agent that drains it.

use yarn_sysfs_client::ContainerId;
use yarn_sysfs_hadoop::scheduler::Excess;
use yarn_sysfs_hadoop::scheduler_replies::Size;

use super::decider::{Decider, Findings};
use super::facts::{Facts, NodeManagerFacts, NodeState};
use super::model::{Goal, Outcome, Shortfall, Step};

pub(super) const FULL: Size = Size {
    memory_mb: 8192,
    vcores: 8,
};
pub(super) const MINIMUM: Size = Size {
    memory_mb: 1024,
    vcores: 1,
};
pub(super) const LABEL: &str = "drain";
const LONGEST_TIMER_DAYS: u32 = 24;

#[derive(Debug, Default)]
pub(super) struct Simulation {
    pub decider: Decider,
    pub goal: Goal,
    pub state: NodeState,
    pub size: Size,
    pub label: Option<String>,
    pub has_drain_label: bool,
    pub has_gpu: bool,
    pub keeps_opportunistic: bool,
    pub shortfall: Option<Shortfall>,
    /// With the megabytes of each.
    pub containers: Vec<(ContainerId, u64)>,
    pub killed: usize,
    /// How often ApplicationMasters were told that their containers no longer fit.
    pub notices: usize,
    /// What YARN gives back when a decommission is cancelled.
    pub size_before_decommission: Size,
    /// The days until the scheduler kills what does not fit.
    timer: Option<u32>,
    node_manager_size: Size,
    node_manager_starts: u64,
    granted: u32,
}

impl Simulation {
    pub(super) fn new(containers: &[u64]) -> Self {
        let mut new = Self {
            size: FULL,
            node_manager_size: FULL,
            ..Self::default()
        };
        assert!(containers.iter().all(|megabytes| new.request(*megabytes)));
        new
    }

    pub(super) fn used_mb(&self) -> u64 {
        self.containers.iter().map(|(_, megabytes)| megabytes).sum()
    }

    pub(super) fn used(&self) -> Size {
        Size {
            memory_mb: self.used_mb(),
            vcores: self.containers.len() as u64,
        }
    }

    /// Returns whether the container was placed here.
    pub(super) fn request(&mut self, megabytes: u64) -> bool {
        let fits = self.used_mb() + megabytes <= self.size.memory_mb;
        let is_placed = fits && self.state != NodeState::Absent && self.label.as_deref() != Some(LABEL);
        if is_placed {
            self.granted += 1;
            self.containers.push((
                format!("container_1_0001_01_{:06}", self.granted)
                    .parse()
                    .unwrap(),
                megabytes,
            ));
        }
        is_placed
    }

    pub(super) fn resize(&mut self, size: Size, timeout: Option<u32>) {
        if size != self.size {
            self.size = size;
            self.timer = timeout.or(self.timer);
            self.kill_excess();
            self.notices += usize::from(self.timer.is_some() && self.used_mb() > size.memory_mb);
        }
    }

    fn kill_excess(&mut self) {
        while self.timer == Some(0) && self.used_mb() > self.size.memory_mb {
            self.containers.pop();
            self.killed += 1;
        }
    }

    pub(super) fn heartbeat(&mut self) {
        if self.state == NodeState::Decommissioning {
            self.resize(self.used(), Some(0));
        }
        self.kill_excess();
        self.node_manager_size = self.size;
    }

    /// The agent renews the timer more often than that.
    pub(super) fn pass_a_day(&mut self) {
        self.timer = self.timer.map(|days| days.saturating_sub(1));
        self.decider.timer_is_safe = false;
        self.heartbeat();
    }

    pub(super) fn decommission(&mut self) {
        self.state = NodeState::Decommissioning;
        self.size_before_decommission = self.size;
        self.heartbeat();
    }

    pub(super) fn recommission(&mut self) {
        self.state = NodeState::Active;
        self.resize(self.size_before_decommission, Some(0));
    }

    pub(super) fn fail_over(&mut self) {
        self.timer = None;
        self.size = self.node_manager_size;
        if self.size.memory_mb < MINIMUM.memory_mb {
            self.state = NodeState::Absent;
            self.killed += std::mem::take(&mut self.containers).len();
        }
    }

    pub(super) fn restart_node_manager(&mut self) {
        self.state = NodeState::Active;
        self.node_manager_starts += 1;
        self.node_manager_size = FULL;
        self.resize(FULL, None);
    }

    pub(super) fn restart_agent(&mut self) {
        self.decider = Decider::new(self.decider.capacity.take(), self.decider.label.take());
    }

    pub(super) fn facts(&self) -> Facts {
        Facts {
            state: self.state,
            size: Some(self.size),
            scheduler_lags: false,
            custom_resources: self.has_gpu.then(|| "yarn.io/gpu".into()).into_iter().collect(),
            label: self.label.clone(),
            used: self.used(),
            containers: self.containers.len() as u32,
            node_manager: Some(NodeManagerFacts {
                started: Some(self.node_manager_starts),
                memory_mb: Some(self.node_manager_size.memory_mb),
                containers: self.containers.iter().map(|(id, _)| *id).collect(),
                applications: Vec::new(),
            }),
        }
    }

    /// Has the agent take one step.
    pub(super) fn step(&mut self) -> Option<Outcome> {
        match self.decider.next(self.goal, &self.facts()) {
            Step::FindLabel => self.decider.findings.label = Some(self.has_drain_label.then(|| LABEL.into())),
            Step::FindMinimum => self.decider.findings.minimum = Some(MINIMUM),
            Step::FindOpportunistic => {
                self.decider.findings.keeps_opportunistic = Some(self.keeps_opportunistic)
            }
            Step::FindShortfall(_) => self.decider.findings.shortfall = Some(self.shortfall.clone()),
            Step::SaveCapacity(record) => self.decider.capacity = record,
            Step::SaveLabel(record) => self.decider.label = record,
            Step::SetLabel(label) => self.label = label,
            Step::Resize(size, excess) => {
                self.has_gpu = false;
                self.resize(
                    size,
                    Some(if excess == Excess::Kill {
                        0
                    } else {
                        LONGEST_TIMER_DAYS
                    }),
                );
                self.decider.resized(size, excess);
            }
            Step::ReadAgain => {}
            Step::Done(outcome) => return Some(outcome),
        }
        None
    }

    /// Has the agent work towards a goal, with a heartbeat after each attempt.
    pub(super) fn reach(&mut self, goal: Goal) -> Outcome {
        self.goal = goal;
        let mut attempt = || {
            self.decider.findings = Findings::default();
            let outcome = (0..30)
                .find_map(|_| self.step())
                .unwrap_or_else(|| panic!("no end of steps: {self:#?}"));
            self.heartbeat();
            outcome
        };
        attempt();
        attempt()
    }
}
