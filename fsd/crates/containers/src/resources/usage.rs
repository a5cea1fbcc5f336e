//! Reads a container's counters. Nothing here runs unless somebody asks.

use std::fs;
use std::path::PathBuf;

use cgroups_rs::fs::cpu::CpuController;
use cgroups_rs::fs::pid::PidController;
use yarn_sysfs_client::wire::containers::Usage;

use super::{Cgroup, Group};

impl Group {
    /// A figure that cannot be read is `None`.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage {
            sampled_at: yarn_sysfs_base::time::now_ms(),
            oom_kills: self.oom_kills(),
            ..Usage::default()
        };
        usage.cpu_usec = match self.find("cpuacct") {
            Some(cgroup) => number(cgroup, "cpuacct.usage").map(|nanoseconds| nanoseconds / 1000),
            None => self
                .unified()
                .and_then(|cgroup| keyed(&cpu_stat(cgroup), "usage_usec")),
        };
        if let Some(stat) = self.find("cpu").map(cpu_stat) {
            usage.cpu_throttled_periods = keyed(&stat, "nr_throttled");
            usage.cpu_throttled_usec =
                keyed(&stat, "throttled_usec").or(keyed(&stat, "throttled_time").map(|ns| ns / 1000));
        }
        if let Some(cgroup) = self.find("memory") {
            usage.memory_bytes = number(
                cgroup,
                if cgroup.v2 {
                    "memory.current"
                } else {
                    "memory.usage_in_bytes"
                },
            );
            usage.memory_peak_bytes = number(
                cgroup,
                if cgroup.v2 {
                    "memory.peak"
                } else {
                    "memory.max_usage_in_bytes"
                },
            );
        }
        if let Some(cgroup) = self.find("pids") {
            let pids = PidController::new(cgroup.dir.clone(), PathBuf::new(), cgroup.v2);
            (usage.pids, usage.forks_refused) = (pids.get_pid_current().ok(), pids.get_pid_events().ok());
        }
        if let Some(cgroup) = self.find("io") {
            [
                usage.io_read_bytes,
                usage.io_write_bytes,
                usage.io_reads,
                usage.io_writes,
            ] = io_totals(cgroup);
        }
        usage
    }

    /// The memory that the kernel could not take back without swap: a hard limit below it would kill.
    pub(crate) fn unreclaimable_bytes(&self) -> Option<u64> {
        let cgroup = self.find("memory")?;
        let stat = read(cgroup, "memory.stat")?;
        let [anonymous, shared] = if cgroup.v2 {
            ["anon", "shmem"]
        } else {
            ["total_rss", "total_shmem"]
        };
        Some(keyed(&stat, anonymous)? + keyed(&stat, shared)?)
    }

    pub(crate) fn oom_kills(&self) -> Option<u64> {
        let cgroup = self.find("memory")?;
        keyed(
            &read(
                cgroup,
                if cgroup.v2 {
                    "memory.events"
                } else {
                    "memory.oom_control"
                },
            )?,
            "oom_kill",
        )
    }
}

/// The content of `usage.json`, from a [`Group`] in JSON. Runs in the FUSE server.
pub fn sample_usage(recipe: &[u8]) -> bytes::Bytes {
    yarn_sysfs_base::json(
        &serde_json::from_slice::<Group>(recipe)
            .unwrap_or_default()
            .usage(),
    )
}

fn cpu_stat(cgroup: &Cgroup) -> String {
    CpuController::new(cgroup.dir.clone(), PathBuf::new(), cgroup.v2)
        .cpu()
        .stat
}

/// The memory and I/O readers of cgroups-rs give 0 for what they cannot read, so those files are read here.
fn io_totals(cgroup: &Cgroup) -> [Option<u64>; 4] {
    if cgroup.v2 {
        let stat = read(cgroup, "io.stat").map(|stat| stat.replace('=', " "));
        return ["rbytes", "wbytes", "rios", "wios"].map(|key| Some(sum_after(stat.as_ref()?, key)));
    }
    let bytes = read(cgroup, "blkio.throttle.io_service_bytes_recursive");
    let requests = read(cgroup, "blkio.throttle.io_serviced_recursive");
    [
        (&bytes, "Read"),
        (&bytes, "Write"),
        (&requests, "Read"),
        (&requests, "Write"),
    ]
    .map(|(stat, key)| Some(sum_after(stat.as_ref()?, key)))
}

fn read(cgroup: &Cgroup, file: &str) -> Option<String> {
    fs::read_to_string(cgroup.dir.join(file)).ok()
}

fn number(cgroup: &Cgroup, file: &str) -> Option<u64> {
    read(cgroup, file)?.trim().parse().ok()
}

fn keyed(text: &str, key: &str) -> Option<u64> {
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

/// Adds up the numbers that follow the word `key`: there is one for each disk.
fn sum_after(text: &str, key: &str) -> u64 {
    let words = || text.split_whitespace();
    let numbers = words().zip(words().skip(1)).filter(|(word, _)| *word == key);
    numbers
        .filter_map(|(_, number)| number.parse().ok())
        .fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_match_whole_words() {
        assert_eq!(
            keyed("oom_kill_disable 0\nunder_oom 0\noom_kill 3\n", "oom_kill"),
            Some(3)
        );
        assert_eq!(
            sum_after("8:0 Read 5\n8:0 Write 7\n8:16 Read 6\nTotal 18\n", "Read"),
            11
        );
    }
}
