//! The `/etc/hosts` that a container would have had. The daemon puts the members after it, so no name is lost.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use yarn_sysfs_client::wire::containers::OwnHosts;
use yarn_sysfs_client::{ByteSize, Client, Method};
use yarn_sysfs_executor::Process;

pub(crate) const HOSTS: &str = "/etc/hosts";
const MEMBERS_FOLLOW: &str = "# The application's members, which yarn-sysfs keeps current\n";
/// Leaves room for JSON's escapes in a request of 1 MiB.
const MOST: ByteSize = ByteSize(768 << 10);
/// Docker 28 and later fill the file only after the hooks, so the first looks are frequent.
const FIRST_INTERVAL: Duration = Duration::from_millis(5);
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OriginalHosts {
    container: String,
    /// No link in it is followed. The container may be able to plant one, and would then read what it leads to.
    path: PathBuf,
    #[serde(skip)]
    sent: Option<String>,
}

impl OriginalHosts {
    pub fn new(container: &str, path: PathBuf) -> Self {
        Self {
            container: container.into(),
            path,
            sent: None,
        }
    }

    /// Once this has worked, the view has `containers/ID/etc-hosts`.
    pub fn send_if_changed(&mut self, client: &Client) -> Result<()> {
        let original = read(&self.path).with_context(|| format!("cannot read {}", self.path.display()))?;
        // In a container, the file may end with the members already.
        let own = original
            .split(MEMBERS_FOLLOW)
            .next()
            .unwrap_or_default()
            .trim_end();
        let own = if own.is_empty() {
            "127.0.0.1 localhost\n::1 localhost"
        } else {
            own
        };
        let text = format!("{own}\n{MEMBERS_FOLLOW}");
        if self.sent.as_ref() != Some(&text) {
            let hosts = OwnHosts { text };
            let route = format!("/v1/containers/{}/hosts", self.container);
            client
                .call::<()>(Method::Put, &route, &hosts)
                .context("cannot set up /etc/hosts")?;
            self.sent = Some(hosts.text);
        }
        Ok(())
    }

    /// Passes changes on until `container` has ended.
    pub fn follow(mut self, container: Process, client: &Client) {
        let began = Instant::now();
        loop {
            let interval = INTERVAL.min(FIRST_INTERVAL + began.elapsed() / 10);
            match container.ends_within(interval) {
                Ok(true) => return,
                // A daemon that is away has the last text, and is told of this one at a later look.
                Ok(false) => drop(self.send_if_changed(client)),
                Err(_) => std::thread::sleep(INTERVAL),
            }
        }
    }
}

/// Empty unless a plain file is there.
fn read(path: &Path) -> Result<String> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let found = match openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(String::new()),
        found => File::from(found?),
    };
    let mut bytes = Vec::new();
    if found.metadata()?.is_file() {
        let file = File::open(format!("/proc/self/fd/{}", found.as_raw_fd()))?;
        file.take(MOST.0 + 1).read_to_end(&mut bytes)?;
    }
    let text = String::from_utf8_lossy(&bytes).into_owned();
    ensure!(
        bytes.len() as u64 <= MOST.0 || text.contains(MEMBERS_FOLLOW),
        "it is larger than {MOST}"
    );
    Ok(text)
}
