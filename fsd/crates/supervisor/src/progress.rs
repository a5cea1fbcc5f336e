//! Tells a start that is slow from one that is blocked.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::time::ClockId;

/// Answering a ping takes less than this.
const LEAST_CPU_TIME: Duration = Duration::from_millis(1);

/// Follows the work of every thread but the one that calls it.
pub struct Progress {
    cpu_time: Duration,
    /// Not every kernel counts I/O.
    io_counters: Option<File>,
    reads: u64,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            cpu_time: Duration::ZERO,
            io_counters: File::open("/proc/self/io").ok(),
            reads: 0,
        }
    }

    /// Whether the process has computed, or read from a disk however slow, since the last call.
    pub fn has_advanced(&mut self) -> bool {
        let cpu_time = others_cpu_time();
        let has_computed = cpu_time >= std::mem::replace(&mut self.cpu_time, cpu_time) + LEAST_CPU_TIME;
        let reads = self.count_reads().unwrap_or(self.reads);
        // Counting them is itself a read.
        let has_read = reads > std::mem::replace(&mut self.reads, reads) + 1;
        has_computed || has_read
    }

    fn count_reads(&self) -> Option<u64> {
        let mut text = [0; 512];
        let length = self.io_counters.as_ref()?.read_at(&mut text, 0).ok()?;
        str::from_utf8(&text[..length])
            .ok()?
            .lines()
            .find_map(|line| line.strip_prefix("syscr: "))?
            .parse()
            .ok()
    }
}

fn others_cpu_time() -> Duration {
    let read = |clock: ClockId| Duration::from(clock.now().expect("Linux has both CPU clocks"));
    let own = read(ClockId::CLOCK_THREAD_CPUTIME_ID);
    read(ClockId::CLOCK_PROCESS_CPUTIME_ID).saturating_sub(own)
}
