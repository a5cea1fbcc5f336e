//! Spaces out attempts at something that keeps failing.

use std::time::Duration;

use tokio::time::Instant;

/// The delay doubles with each failure, up to a cap. Up to a quarter is taken off at random, so
/// that nodes which failed together do not retry together.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    pub failures: u32,
    /// When the next attempt is due. `None` if it may come at once.
    pub next: Option<Instant>,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(250), Duration::from_secs(30))
    }
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self {
            first,
            longest,
            failures: 0,
            next: None,
        }
    }

    /// Counts a failure, and returns how long to wait. It needs no runtime.
    pub fn next_delay(&mut self) -> Duration {
        let full = self
            .first
            .saturating_mul(2_u32.saturating_pow(self.failures))
            .min(self.longest);
        self.failures = self.failures.saturating_add(1);
        full.mul_f64(1.0 - fastrand::f64() / 4.0)
    }

    /// Counts a failure, and waits.
    pub async fn sleep(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    /// Counts a failure, and returns when the next attempt is due.
    pub fn fail(&mut self) -> Instant {
        let due = Instant::now() + self.next_delay();
        *self.next.insert(due)
    }

    /// Whether to make an attempt now.
    pub fn is_due(&mut self) -> bool {
        self.next.take_if(|next| *next <= Instant::now());
        self.next.is_none()
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.first, self.longest);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_delay_doubles_up_to_a_cap_with_jitter() {
        for (failures, milliseconds) in [(0, 250), (3, 2_000), (7, 30_000), (u32::MAX, 30_000)] {
            let full = Duration::from_millis(milliseconds);
            let delay = |_| {
                Backoff {
                    failures,
                    ..Backoff::default()
                }
                .next_delay()
            };
            let delays: BTreeSet<_> = (0..20).map(delay).collect();
            assert!(
                delays.iter().all(|delay| (full * 3 / 4..=full).contains(delay)),
                "{failures}"
            );
            assert!(delays.len() > 1, "{failures}");
        }
    }
}
