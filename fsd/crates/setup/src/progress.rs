//! Telling the operator of each step, and waiting for one to take effect.

use std::fmt::Display;
use std::time::{Duration, Instant};

use anyhow::Result;
use yarn_sysfs_base::output::print;
use yarn_sysfs_base::table::plain;

/// A closed terminal must not stop the command half way.
pub fn say(line: impl Display) {
    let _ = print(plain(line) + "\n");
}

/// Tries until `check` passes, and after `timeout` gives its last error.
pub fn wait_for(timeout: Duration, mut check: impl FnMut() -> Result<()>) -> Result<()> {
    let deadline = Instant::now() + timeout;
    loop {
        match check() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(100)),
            outcome => return outcome,
        }
    }
}
