//! Waits for the end of any process, by pidfd.

use std::io::ErrorKind;
use std::time::Duration;

use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::readable;
use yarn_sysfs_base::task::off_thread;
use yarn_sysfs_executor::Process;

/// For a kernel with no `pidfd_open`, which has no event for the end of a process that is not our child.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Returns once `process` is known to have ended. It must be of this boot.
pub async fn wait(process: Process) {
    let watch = || async {
        match off_thread(move || process.open()).await {
            Ok(Some(pidfd)) => drop(readable::watch(pidfd)?.readable().await?),
            Ok(None) => {}
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                while !off_thread(move || process.has_ended()).await? {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
            }
            Err(error) => return Err(error),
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
