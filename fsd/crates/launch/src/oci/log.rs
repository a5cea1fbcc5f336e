//! Reports where an engine's user or operator will look. Engines do not show a runtime's standard error.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// The facility `daemon` and the level `warning`, as syslog numbers them.
const SYSLOG_WARNING: i32 = libc::LOG_DAEMON | libc::LOG_WARNING;

/// The runtime's log, from its `--log` and `--log-format`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Log {
    pub file: Option<PathBuf>,
    pub is_json: bool,
}

/// Nothing is left to report a failure to log to, so those are dropped.
impl Log {
    /// containerd keeps the log in the container's bundle, which few commands name otherwise.
    pub fn bundle(&self) -> Option<&Path> {
        self.file.as_ref()?.parent()
    }

    /// An engine shows its user the last error in this log.
    pub fn error(&self, error: &anyhow::Error) {
        let _ = self.append("error", &format!("yarn-sysfs: {error:#}"));
    }

    /// Nobody reads the runtime's log of a container that started, so this goes to the system log too.
    pub fn warn(&self, error: &anyhow::Error) {
        let message = format!("yarn-sysfs: {error:#}");
        let _ = self.append("warning", &message);
        let _ = UnixDatagram::unbound().and_then(|socket| {
            socket.set_nonblocking(true)?;
            socket.send_to(format!("<{SYSLOG_WARNING}>{message}").as_bytes(), "/dev/log")
        });
    }

    fn append(&self, level: &str, message: &str) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let line = if self.is_json {
            serde_json::json!({"level": level, "msg": message, "time": time}).to_string()
        } else {
            format!("time={time:?} level={level} msg={message:?}")
        };
        File::options()
            .append(true)
            .create(true)
            .open(file)?
            .write_all((line + "\n").as_bytes())
    }
}
