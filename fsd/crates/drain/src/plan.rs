//! A drain's settings and timer, as kept in the node's drain record. It does no I/O.
//!
//! The deadline runs on the boot clock, so a step of the wall clock neither hastens nor delays it.
//! The wall-clock deadline is what programs see, and what counts after a reboot.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use yarn_sysfs_node::Drain;
use yarn_sysfs_store::Extra;

use crate::clock::Now;
use crate::placement::Goal;

/// The wall-clock deadline is corrected once it is this far out.
const MAX_DRIFT_MS: u64 = 1000;

/// All of the record but its deadline, which is the one part that the node itself reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Plan {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timer: Option<Timer>,
    #[serde(flatten)]
    extra: Extra,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Timer {
    /// Equals the record's own deadline, unless an earlier release has since moved that.
    deadline: u64,
    boot_id: String,
    /// The deadline on the boot clock. It is negative if it passed before the boot.
    due_ms: i64,
    /// When the containers that were left began to be stopped, on the boot clock.
    stopping_since_ms: Option<u64>,
    #[serde(flatten)]
    extra: Extra,
}

impl Timer {
    fn new(deadline: u64, now: &Now) -> Self {
        let due_ms = (deadline as i64)
            .saturating_sub(now.wall_ms as i64)
            .saturating_add(now.boot_ms as i64);
        Self {
            deadline,
            boot_id: now.boot_id.to_string(),
            due_ms,
            stopping_since_ms: None,
            extra: Extra::new(),
        }
    }

    /// Negative once the deadline has passed.
    fn left_ms(&self, now: &Now) -> i64 {
        self.due_ms.saturating_sub(now.boot_ms as i64)
    }
}

impl Plan {
    /// The record, brought up to date with the clocks.
    pub fn read(Drain { deadline, extra }: Drain, now: &Now) -> Self {
        // If the rest is damaged, the wall clock is all there is to go by.
        let mut plan: Self = serde_json::from_value(extra.into()).unwrap_or_default();
        let stored = plan.timer.take();
        plan.timer = deadline.map(|deadline| {
            let valid = stored.filter(|timer| timer.deadline == deadline && *timer.boot_id == *now.boot_id);
            let mut timer = valid.unwrap_or_else(|| Timer::new(deadline, now));
            let true_deadline = now.wall_ms.saturating_add_signed(timer.left_ms(now));
            if true_deadline.abs_diff(deadline) > MAX_DRIFT_MS {
                timer.deadline = true_deadline;
            }
            timer
        });
        plan
    }

    pub fn into_record(self) -> Drain {
        let deadline = self.timer.as_ref().map(|timer| timer.deadline);
        let Value::Object(extra) = serde_json::json!(self) else {
            unreachable!("a struct becomes an object");
        };
        Drain { deadline, extra }
    }

    pub fn set_timeout(&mut self, seconds: u64, now: &Now) {
        // A repeated `--timeout 0` must not start the grace again.
        if seconds == 0 && self.time_stopping(now).is_some() {
            return;
        }
        // Kept within what a JSON reader's numbers can hold.
        self.timer = Some(Timer::new(now.wall_ms + seconds.min(u32::MAX.into()) * 1000, now));
    }

    /// `None` with no deadline, and zero once it has passed.
    pub fn time_left(&self, now: &Now) -> Option<Duration> {
        self.timer
            .as_ref()
            .map(|timer| Duration::from_millis(timer.left_ms(now).max(0).unsigned_abs()))
    }

    /// Does nothing unless the deadline has passed.
    pub fn begin_stopping(&mut self, now: &Now) {
        if let Some(timer) = self.timer.as_mut().filter(|timer| timer.left_ms(now) <= 0) {
            timer.stopping_since_ms.get_or_insert(now.boot_ms);
        }
    }

    /// How much of the containers' grace has gone. `None` until it has begun.
    pub fn time_stopping(&self, now: &Now) -> Option<Duration> {
        let since = self.timer.as_ref()?.stopping_since_ms?;
        Some(Duration::from_millis(now.boot_ms.saturating_sub(since)))
    }

    pub fn goal(&self) -> Goal {
        match &self.timer {
            Some(Timer {
                stopping_since_ms: Some(_),
                ..
            }) => Goal::Evicted,
            _ => Goal::Closed { force: self.force },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1_700_000_000;

    fn at(wall_seconds: u64, boot_seconds: u64, boot_id: &str) -> Now {
        Now {
            wall_ms: wall_seconds * 1000,
            boot_ms: boot_seconds * 1000,
            boot_id: boot_id.into(),
        }
    }

    fn minute_from_start() -> Drain {
        let mut plan = Plan::default();
        plan.set_timeout(60, &at(START, 500, "a"));
        plan.into_record()
    }

    #[test]
    fn the_boot_clock_counts_until_a_reboot() {
        for (case, now, left, deadline) in [
            ("no step", at(START + 10, 510, "a"), 50, START + 60),
            ("a step forward", at(START + 3610, 510, "a"), 50, START + 3660),
            ("a step back", at(START - 3590, 510, "a"), 50, START - 3540),
            (
                "a step back past the deadline",
                at(START - 3500, 600, "a"),
                0,
                START - 3540,
            ),
            ("a reboot", at(START + 40, 5, "b"), 20, START + 60),
            (
                "a reboot after the deadline",
                at(START + 900, 5, "b"),
                0,
                START + 60,
            ),
        ] {
            let plan = Plan::read(minute_from_start(), &now);
            assert_eq!(plan.time_left(&now), Some(Duration::from_secs(left)), "{case}");
            let record = plan.clone().into_record();
            assert_eq!(record.deadline, Some(deadline * 1000), "{case}");
            assert_eq!(Plan::read(record, &now), plan, "{case}");
        }
    }

    #[test]
    fn a_deadline_that_another_release_moved_wins_over_the_timer() {
        let now = at(START + 100, 600, "a");
        let mut record = Drain {
            deadline: Some((START + 700) * 1000),
            ..minute_from_start()
        };
        record.extra.insert("later".into(), 1.into());
        let plan = Plan::read(record, &now);
        assert_eq!(plan.time_left(&now), Some(Duration::from_secs(600)));
        assert_eq!(plan.into_record().extra["later"], 1);
    }

    #[test]
    fn the_stored_form_stays_the_same() {
        let timer = serde_json::json!({
            "deadline": (START + 60) * 1000, "boot_id": "a", "due_ms": 560_000, "stopping_since_ms": null,
        });
        let stored = serde_json::json!({"deadline": (START + 60) * 1000, "force": true, "timer": timer});
        let plan = Plan::read(
            serde_json::from_value(stored.clone()).unwrap(),
            &at(START, 500, "a"),
        );
        assert_eq!(plan.goal(), Goal::Closed { force: true });
        assert_eq!(serde_json::json!(plan.into_record()), stored);
    }

    #[test]
    fn the_grace_begins_once_and_only_after_the_deadline() {
        let early = at(START + 59, 559, "a");
        let mut plan = Plan::read(minute_from_start(), &early);
        plan.begin_stopping(&early);
        assert_eq!(plan.goal(), Goal::Closed { force: false });

        plan.begin_stopping(&at(START + 70, 570, "a"));
        let later = at(START - 999, 574, "a");
        let mut plan = Plan::read(plan.into_record(), &later);
        plan.set_timeout(0, &later);
        plan.begin_stopping(&later);
        assert_eq!(
            (plan.goal(), plan.time_stopping(&later)),
            (Goal::Evicted, Some(Duration::from_secs(4)))
        );

        plan.set_timeout(5, &later);
        assert_eq!(plan.goal(), Goal::Closed { force: false });
    }
}
