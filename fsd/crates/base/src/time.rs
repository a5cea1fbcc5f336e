//! The wall clock, as the API and the tree state it, and a clock that nobody can set.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use nix::time::{ClockId, clock_gettime};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// Milliseconds since the epoch.
pub fn now_ms() -> u64 {
    now_ns() / 1_000_000
}

/// Nanoseconds since the epoch.
pub fn now_ns() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |elapsed| elapsed.as_nanos() as u64)
}

/// Milliseconds since the boot, time spent suspended included.
pub fn since_boot_ms() -> u64 {
    let since_boot = clock_gettime(ClockId::CLOCK_BOOTTIME).expect("every Linux has this clock");
    Duration::from(since_boot).as_millis() as u64
}

/// Tells this boot from every other.
pub fn boot_id() -> Result<String> {
    Ok(std::fs::read_to_string(BOOT_ID)
        .with_context(|| format!("cannot read {BOOT_ID}"))?
        .trim()
        .into())
}

/// Sleeps until the next multiple of `period`, so that all who poll at that period wake together.
pub async fn until_next_tick(period: Duration) {
    let period_ms = period.as_millis() as u64;
    tokio::time::sleep(Duration::from_millis(period_ms - since_boot_ms() % period_ms)).await;
}
