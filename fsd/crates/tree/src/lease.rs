//! How long the kernel may serve a view without hearing from the daemon.
//!
//! The kernel checks a directory's permissions on every path through it, and asks the server again
//! when the cached attributes are older than the lease. So a view whose daemon was killed fails once
//! its leases run out. The next daemon waits that long before it accepts a change.

use std::time::Duration;

pub const DURATION: Duration = Duration::from_secs(2);

/// The kernel counts in ticks, and from when the reader takes the reply in.
const MARGIN: Duration = Duration::from_millis(100);

/// Blocks until every lease that was given before the call has run out.
pub fn wait_for_expiry() {
    std::thread::sleep(DURATION + MARGIN);
}
