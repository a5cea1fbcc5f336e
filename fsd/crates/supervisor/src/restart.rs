//! Decides how long to wait before a child is replaced.

use std::time::Duration;

use yarn_sysfs_base::backoff::Backoff;

/// A child that served this long was not failing in a loop.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);
const FIRST_DELAY: Duration = Duration::from_millis(10);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

/// How a child's life ended.
#[derive(Clone, Copy)]
pub struct Ending {
    /// `None` if it never became ready.
    pub served_for: Option<Duration>,
    /// Somebody else killed it: neither the supervisor, nor the kernel for lack of memory.
    pub was_killed_by_others: bool,
}

pub struct RestartPolicy {
    backoff: Backoff,
    is_failing: bool,
}

impl Default for RestartPolicy {
    fn default() -> Self {
        Self {
            backoff: Backoff::new(FIRST_DELAY, LONGEST_DELAY),
            is_failing: false,
        }
    }
}

impl RestartPolicy {
    pub fn delay_after(&mut self, ending: Ending) -> Duration {
        match ending.served_for {
            Some(served) if served >= HEALTHY_AFTER => *self = Self::default(),
            // Such a kill says nothing about whether the next child will fail.
            Some(_) if ending.was_killed_by_others => self.backoff.reset(),
            _ => {}
        }
        let was_failing = std::mem::replace(&mut self.is_failing, true);
        if was_failing {
            self.backoff.next_delay()
        } else {
            Duration::ZERO
        }
    }
}

/// How many processes the kernel has killed for lack of memory, if it can be read.
///
/// To its parent such a kill looks like any other, so a rise in this count is the only sign.
pub fn oom_kills() -> Option<u64> {
    let counters = std::fs::read_to_string("/proc/vmstat").ok()?;
    counters
        .lines()
        .find_map(|line| line.strip_prefix("oom_kill "))?
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BRIEFLY: Option<Duration> = Some(Duration::from_secs(1));

    fn last_of_twenty(policy: &mut RestartPolicy, ending: Ending) -> Duration {
        (0..20).map(|_| policy.delay_after(ending)).max().unwrap()
    }

    #[test]
    fn every_kind_of_crash_loop_backs_off_and_a_healthy_run_ends_that() {
        for (served_for, was_killed_by_others) in [(None, false), (None, true), (BRIEFLY, false)] {
            let mut policy = RestartPolicy::default();
            let ending = Ending {
                served_for,
                was_killed_by_others,
            };
            assert_eq!(policy.delay_after(ending), Duration::ZERO);
            assert!((LONGEST_DELAY / 2..=LONGEST_DELAY).contains(&last_of_twenty(&mut policy, ending)));
            let healthy = Ending {
                served_for: Some(HEALTHY_AFTER),
                ..ending
            };
            assert_eq!(policy.delay_after(healthy), Duration::ZERO);
            assert!(policy.delay_after(ending) <= FIRST_DELAY);
        }
    }

    #[test]
    fn kills_of_a_working_child_do_not_back_off() {
        let killed = Ending {
            served_for: BRIEFLY,
            was_killed_by_others: true,
        };
        assert!(last_of_twenty(&mut RestartPolicy::default(), killed) <= FIRST_DELAY);
    }
}
