//! The flags that set limits, shared by `run` and `container update`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use yarn_sysfs_client::ByteSize;
use yarn_sysfs_client::wire::containers::Limits;
use yarn_sysfs_containers::resources::disk_of;

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitFlags {
    /// A strict CPU quota, such as 0.25 or 2
    #[arg(long, value_name = "X", value_parser = cpus)]
    cpus: Option<f64>,
    /// The share of busy CPUs, from 1 to 10000; others have 100
    #[arg(long, value_name = "N")]
    cpu_weight: Option<u32>,
    /// YARN's virtual cores: a weight, and in strict mode a quota
    #[arg(long, value_name = "N")]
    vcores: Option<u32>,
    /// YARN's execution type: the least CPU weight, and the first to lose memory
    #[arg(long)]
    opportunistic: bool,
    /// The opposite of --opportunistic
    #[arg(long, conflicts_with = "opportunistic")]
    guaranteed: bool,
    /// The hard memory limit, such as 512m, 512MiB or "2 GB"
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// The memory that it keeps when the node runs short [default: 90% of --memory]
    #[arg(long, value_name = "SIZE")]
    memory_soft: Option<ByteSize>,
    /// The swap that it may use on top of --memory
    #[arg(long, value_name = "SIZE")]
    swap: Option<ByteSize>,
    /// The most processes and threads
    #[arg(long, value_name = "N")]
    pids: Option<u32>,
    /// The share of a busy disk, from 1 to 1000
    #[arg(long, value_name = "N")]
    disk_weight: Option<u32>,
    /// Bytes read a second, on each disk
    #[arg(long, value_name = "SIZE", value_parser = bytes_per_second)]
    disk_read_bps: Option<ByteSize>,
    /// Bytes written a second, on each disk
    #[arg(long, value_name = "SIZE", value_parser = bytes_per_second)]
    disk_write_bps: Option<ByteSize>,
    /// Reads a second, on each disk
    #[arg(long, value_name = "N")]
    disk_read_iops: Option<u32>,
    /// Writes a second, on each disk
    #[arg(long, value_name = "N")]
    disk_write_iops: Option<u32>,
    /// A disk to cap: its device, or a path on it; may be repeated [default: every disk]
    #[arg(long, value_name = "PATH")]
    disk_device: Vec<PathBuf>,
    /// Bits sent a second, such as 20mbit or "1 Gbit/s"
    #[arg(long, value_name = "RATE", value_parser = bits_per_second)]
    egress: Option<u64>,
    /// A limit for a handler that was added to the daemon; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = named)]
    limit: Vec<(String, String)>,
}

impl LimitFlags {
    pub fn into_limits(self) -> Result<Limits> {
        let resolve =
            |path: &PathBuf| disk_of(path).with_context(|| format!("--disk-device {}", path.display()));
        Ok(Limits {
            cpus: self.cpus,
            cpu_weight: self.cpu_weight,
            vcores: self.vcores,
            opportunistic: (self.opportunistic || self.guaranteed).then_some(self.opportunistic),
            memory_bytes: self.memory,
            memory_soft_bytes: self.memory_soft,
            swap_bytes: self.swap,
            pids: self.pids,
            disk_weight: self.disk_weight,
            disk_read_bps: self.disk_read_bps,
            disk_write_bps: self.disk_write_bps,
            disk_read_iops: self.disk_read_iops,
            disk_write_iops: self.disk_write_iops,
            disk_devices: self.disk_device.iter().map(resolve).collect::<Result<_>>()?,
            egress_bits_per_second: self.egress,
            custom: self.limit.into_iter().collect(),
            ..Limits::default()
        })
    }
}

fn cpus(text: &str) -> Result<f64, &'static str> {
    // JSON would carry "nan" and "inf" as null, which means no limit.
    text.trim()
        .parse()
        .ok()
        .filter(|cpus: &f64| cpus.is_finite())
        .ok_or("expected a number of CPUs, such as 0.25 or 2")
}

fn bytes_per_second(text: &str) -> Result<ByteSize, yarn_sysfs_client::ParseError> {
    text.trim().trim_end_matches("/s").parse()
}

/// Units are powers of 1000, as for networks. `20MB` is refused: it could mean bits or bytes.
fn bits_per_second(text: &str) -> Result<u64, &'static str> {
    let wanted = "expected bits a second, such as 20mbit, \"20 Mbit/s\" or 1gbit";
    let text = text.trim();
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let unit = unit.trim_start().replace("bps", "bit").to_ascii_lowercase();
    let scale = match unit
        .trim_end_matches("/s")
        .trim_end_matches("bits")
        .trim_end_matches("bit")
    {
        "" => 1.0,
        "k" => 1e3,
        "m" => 1e6,
        "g" => 1e9,
        _ => return Err(wanted),
    };
    number
        .parse::<f64>()
        .map(|number| (number * scale).round() as u64)
        .map_err(|_| wanted)
}

fn named(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("expected NAME=VALUE")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn rates_read_as_people_type_them() {
        for text in [
            "20mbit",
            "20 Mbit/s",
            "20Mbps",
            "20m",
            "0.02gbit",
            "20000 kbit",
            "20000000",
        ] {
            assert_eq!(bits_per_second(text), Ok(20_000_000), "{text}");
        }
        for text in ["20MB", "20 MBps", "20MiB/s", "", "-1", "fast"] {
            assert!(bits_per_second(text).is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn any_text_is_a_rate_or_an_error(noise in "\\PC{0,8}", kilobits: u32) {
            let _ = bits_per_second(&noise);
            prop_assert_eq!(bits_per_second(&format!("{kilobits}kbit")), Ok(u64::from(kilobits) * 1000));
        }
    }
}
