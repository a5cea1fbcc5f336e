//! Disk weight, and caps on bytes and requests a second.

use std::collections::BTreeSet;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use yarn_sysfs_client::wire::containers::Limits;

use crate::resources::{Allocation, Cgroup, Config, Op, ResourceHandler, files};

/// What Hadoop gives every container.
const HADOOP_WEIGHT: u32 = 500;

/// Each cap's name in `limits.json`, its v1 file and its key in v2's `io.max`.
const CAPS: [(&str, &str, &str); 4] = [
    ("disk_read_bps", "blkio.throttle.read_bps_device", "rbps"),
    ("disk_write_bps", "blkio.throttle.write_bps_device", "wbps"),
    ("disk_read_iops", "blkio.throttle.read_iops_device", "riops"),
    ("disk_write_iops", "blkio.throttle.write_iops_device", "wiops"),
];

pub struct Disk {
    default_weight: bool,
    default_devices: Vec<String>,
}

impl Disk {
    pub fn new(config: &Config) -> Self {
        Self {
            default_weight: config.default_disk_weight == Some(true),
            default_devices: config.disk_devices.clone(),
        }
    }

    fn weigh(&self, container: &mut Allocation) -> Result<Option<Op>> {
        let (weight, op) = match container.limits.disk_weight {
            Some(weight) => {
                ensure!(
                    (1..=1000).contains(&weight),
                    "disk_weight must be from 1 to 1000, and is {weight}"
                );
                let op = set_weight(container.group.require("io")?, weight)?.context(
                    "the io controller has no weights here: they need a disk with the BFQ scheduler, or io.cost on v2",
                )?;
                (weight, Some(op))
            }
            None => {
                let cgroup = container.group.find("io").filter(|_| self.default_weight);
                (
                    HADOOP_WEIGHT,
                    cgroup.map_or(Ok(None), |cgroup| set_weight(cgroup, HADOOP_WEIGHT))?,
                )
            }
        };
        Ok(op.inspect(|_| container.report("disk_weight", weight)))
    }

    fn disks(&self, limits: &Limits) -> Result<BTreeSet<String>> {
        // A caller gives numbers, so that it cannot have the daemon look at paths that are closed to it.
        if !limits.disk_devices.is_empty() {
            let find = |number: &str| whole_disk(number)?.context("there is no such block device");
            let numbers = limits.disk_devices.iter();
            return numbers
                .map(|number| find(number).with_context(|| format!("disk {number:?}")))
                .collect();
        }
        if !self.default_devices.is_empty() {
            return self
                .default_devices
                .iter()
                .map(|path| disk_of(path.as_ref()).with_context(|| format!("disk {path:?}")))
                .collect();
        }
        // Virtual devices pass their requests on to real ones, where they would count twice.
        let mut disks = BTreeSet::new();
        for dir in block_devices()? {
            if dir.join("device").try_exists()? && !holds(&dir.join("hidden"), "1")? {
                disks.extend(number_of(&dir)?);
            }
        }
        ensure!(
            !disks.is_empty(),
            "the io controller has no disk to cap; name one with --disk-device"
        );
        Ok(disks)
    }
}

impl ResourceHandler for Disk {
    fn name(&self) -> &'static str {
        "disk"
    }

    fn controllers(&self) -> &[&'static str] {
        &["io"]
    }

    fn pre_start(&self, container: &mut Allocation) -> Result<Vec<Op>> {
        let mut ops = Vec::from_iter(self.weigh(container)?);
        let caps = caps(&container.limits);
        if caps == [None; 4] {
            return Ok(ops);
        }
        let (cgroup, disks) = (
            container.group.require("io")?.clone(),
            self.disks(&container.limits)?,
        );
        for ((name, file, key), cap) in CAPS.into_iter().zip(caps) {
            let Some(cap) = cap else { continue };
            // v1 would read 0 as no cap at all, and v2 refuses 1.
            ensure!(cap >= 2, "{name} must be at least 2, and is {cap}");
            container.report(name, cap);
            ops.extend(disks.iter().map(|disk| match cgroup.v2 {
                true => cgroup.set("io.max", format!("{disk} {key}={cap}")),
                false => cgroup.set(file, format!("{disk} {cap}")),
            }));
        }
        container.report("disk_devices", Vec::from_iter(disks));
        Ok(ops)
    }

    fn update(&self, container: &mut Allocation, before: &Limits) -> Result<Vec<Op>> {
        let same_disks = before.disk_devices == container.limits.disk_devices;
        ensure!(
            same_disks || caps(before) == [None; 4],
            "the disks of a capped container cannot be changed"
        );
        let ops = self.pre_start(container)?;
        let change = &container.update.change;
        Ok(if change.disk_weight.is_some() || caps(change) != [None; 4] {
            ops
        } else {
            Vec::new()
        })
    }
}

fn caps(limits: &Limits) -> [Option<u64>; 4] {
    let [read_bytes, write_bytes] =
        [limits.disk_read_bps, limits.disk_write_bps].map(|cap| cap.map(|size| size.0));
    [
        read_bytes,
        write_bytes,
        limits.disk_read_iops.map(u64::from),
        limits.disk_write_iops.map(u64::from),
    ]
}

/// The weight files exist whenever the kernel has the code, but do nothing until a disk uses it.
fn set_weight(cgroup: &Cgroup, weight: u32) -> io::Result<Option<Op>> {
    for dir in block_devices()? {
        if holds(&dir.join("queue/scheduler"), "[bfq]")? {
            return Ok(Some(cgroup.set(
                if cgroup.v2 {
                    "io.bfq.weight"
                } else {
                    "blkio.bfq.weight"
                },
                weight,
            )));
        }
    }
    Ok(holds(&cgroup.mount.join("io.cost.qos"), "enable=1")?.then(|| cgroup.set("io.weight", weight)))
}

fn block_devices() -> io::Result<Vec<PathBuf>> {
    Ok(files::entries("/sys/block".as_ref())?
        .iter()
        .map(fs::DirEntry::path)
        .collect())
}

fn holds(file: &Path, word: &str) -> io::Result<bool> {
    Ok(files::words(file)?.iter().any(|has| has == word))
}

fn number_of(sysfs_dir: &Path) -> io::Result<Option<String>> {
    Ok(files::words(&sysfs_dir.join("dev"))?.pop())
}

/// `MAJOR:MINOR` of the whole disk that `path` is, or is on.
pub fn disk_of(path: &Path) -> Result<String> {
    let status = fs::metadata(path)?;
    let device = if status.file_type().is_block_device() {
        status.rdev()
    } else {
        status.dev()
    };
    let number = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
    whole_disk(&number)?.context("it is neither a block device nor on one")
}

/// The kernel caps no partitions.
fn whole_disk(number: &str) -> Result<Option<String>> {
    let parse = |(major, minor): (&str, &str)| major.parse::<u32>().ok().zip(minor.parse::<u32>().ok());
    let (major, minor) = number
        .trim()
        .split_once(':')
        .and_then(parse)
        .context("expected MAJOR:MINOR, such as 8:0")?;
    let dir = PathBuf::from(format!("/sys/dev/block/{major}:{minor}"));
    let whole = if dir.join("partition").try_exists()? {
        dir.join("..")
    } else {
        dir
    };
    Ok(number_of(&whole)?)
}
