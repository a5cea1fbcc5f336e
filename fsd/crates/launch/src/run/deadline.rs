//! The time that a start may take, so that a daemon which hangs cannot hold `run` for ever.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use yarn_sysfs_base::dirs::Dirs;
use yarn_sysfs_client::Client;

#[derive(Clone, Copy)]
pub struct Deadline {
    began: Instant,
    allowed: Duration,
}

impl Deadline {
    pub const USUAL: Duration = Duration::from_secs(60);

    pub fn after(allowed: Duration) -> Self {
        Self {
            began: Instant::now(),
            allowed,
        }
    }

    /// Never zero, which as a socket's timeout would mean "for ever".
    pub fn left(self) -> Duration {
        let left = self.allowed.saturating_sub(self.began.elapsed());
        left.max(Duration::from_millis(1))
    }

    pub fn has_passed(self) -> bool {
        self.began.elapsed() >= self.allowed
    }

    /// For the next call.
    pub fn client(self, dirs: &Dirs) -> Client {
        dirs.client().with_timeout(self.left())
    }

    /// Names the deadline as the cause of `error`, if it has passed.
    pub fn explain(self, error: anyhow::Error) -> anyhow::Error {
        if !self.has_passed() {
            return error;
        }
        let seconds = self.allowed.as_secs();
        anyhow!("the daemon did not start the container within {seconds} s: {error:#}")
    }
}
