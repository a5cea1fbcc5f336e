//! Waits for descriptors.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

/// After a call that failed for lack of memory or descriptors.
pub const RETRY_DELAY: Duration = Duration::from_millis(500);

/// Whether any becomes readable in time. It never returns false early, even if `poll` fails.
pub fn is_readable(descriptors: &[BorrowedFd<'_>], timeout: Duration) -> bool {
    let mut polled: Vec<_> = descriptors
        .iter()
        .map(|fd| PollFd::new(fd, PollFlags::IN))
        .collect();
    let deadline = Instant::now() + timeout;
    let left = || deadline.saturating_duration_since(Instant::now());
    loop {
        match retry_on_intr(|| poll(&mut polled, Timespec::try_from(left()).ok().as_ref())) {
            Ok(ready) => return ready > 0,
            Err(_) if left().is_zero() => return false,
            Err(error) => {
                tracing::warn!(%error, "cannot wait for the daemon's processes; trying again");
                std::thread::sleep(left().min(RETRY_DELAY));
            }
        }
    }
}
