//! Notices an OOM kill on cgroup v1, where the kernel kills one process and leaves the rest running.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_base::time::until_next_tick;

use super::{Cgroup, Group};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

impl Group {
    /// Resolves once a process has been killed for lack of memory. On v2 it never does, because
    /// `memory.oom.group` has the kernel end the whole container.
    pub(crate) async fn oom_killed(&self) {
        let Some(cgroup) = self.find("memory").filter(|cgroup| !cgroup.v2) else {
            return std::future::pending().await;
        };
        // Recent kernels keep the event from a daemon that is not root.
        if let Err(error) = self.await_event(cgroup).await {
            tracing::debug!(cgroup = ?cgroup.dir, %error, "polling for OOM kills");
            while !self.has_oom_kill().await {
                until_next_tick(POLL_INTERVAL).await;
            }
        }
    }

    async fn await_event(&self, cgroup: &Cgroup) -> io::Result<()> {
        // The launcher makes the cgroup, a moment after the daemon has planned it.
        let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(10));
        let events = loop {
            backoff.sleep().await;
            let cgroup = cgroup.clone();
            match off_thread(move || subscribe(&cgroup)).await {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                subscribed => break subscribed?,
            }
        };
        loop {
            // The event comes before the kill, and also when the victim is in another cgroup.
            for pause in [0, 10, 100, 1000] {
                tokio::time::sleep(Duration::from_millis(pause)).await;
                if self.has_oom_kill().await {
                    return Ok(());
                }
            }
            events
                .async_io(Interest::READABLE, |fd| Ok(rustix::io::read(fd, &mut [0; 8])?))
                .await?;
        }
    }

    /// False if the count cannot be read: that is no reason to kill anything.
    async fn has_oom_kill(&self) -> bool {
        let group = self.clone();
        off_thread(move || group.oom_kills() > Some(0)).await
    }
}

fn subscribe(cgroup: &Cgroup) -> io::Result<AsyncFd<OwnedFd>> {
    let events = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
    let control = File::open(cgroup.dir.join("memory.oom_control"))?;
    fs::write(
        cgroup.dir.join("cgroup.event_control"),
        format!("{} {}", events.as_raw_fd(), control.as_raw_fd()),
    )?;
    yarn_sysfs_base::readable::watch(events)
}
