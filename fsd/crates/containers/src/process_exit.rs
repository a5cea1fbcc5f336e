//! Waits for the end of any process, by pidfd.

use std::time::Duration;

use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::readable;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_executor::Process;

/// Returns once `process` is known to have ended. It must be of this boot.
pub async fn wait(process: Process) {
    let watch = || async {
        if let Some(pidfd) = off_thread(move || process.open()).await? {
            drop(readable::watch(pidfd)?.readable().await?);
        }
        std::io::Result::Ok(())
    };
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(1));
    // Out of descriptors, most likely. That is no reason to take it for dead.
    while let Err(error) = watch().await {
        if backoff.failures == 0 {
            tracing::warn!(pid = process.pid, %error, "cannot watch a container's process");
        }
        backoff.sleep().await;
    }
}
