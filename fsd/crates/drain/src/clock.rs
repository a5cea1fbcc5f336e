//! The wall clock, read together with one that nobody can set.

use std::sync::Arc;

use anyhow::Result;
use yarn_sysfs_base::time::{boot_id, now_ms, since_boot_ms};

#[derive(Clone)]
pub(crate) struct Clock {
    boot_id: Arc<str>,
}

#[derive(Clone, Debug)]
pub(crate) struct Now {
    /// Since the epoch.
    pub wall_ms: u64,
    /// Since the boot, time spent suspended included.
    pub boot_ms: u64,
    pub boot_id: Arc<str>,
}

impl Clock {
    pub fn new() -> Result<Self> {
        Ok(Self {
            boot_id: boot_id()?.into(),
        })
    }

    pub fn now(&self) -> Now {
        Now {
            wall_ms: now_ms(),
            boot_ms: since_boot_ms(),
            boot_id: self.boot_id.clone(),
        }
    }
}
