//! Waits for its peers, and then follows them as the service grows and shrinks.
//!
//! Usage, in a container: `peers COMPONENT COUNT`

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use yarn_sysfs_client::{AsyncView, ViewError};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [component, count] = &args[..] else {
        bail!("usage: peers COMPONENT COUNT")
    };
    let view = AsyncView::find()?;
    view.wait_ready(component, count.parse()?, None).await?;

    // Watching begins before the first read, so no change falls between the two.
    let mut watcher = view.watch()?;
    let mut known = BTreeSet::new();
    loop {
        let now: BTreeSet<String> = view.ready(component)?.into_iter().collect();
        now.difference(&known).for_each(|host| println!("joined {host}"));
        known.difference(&now).for_each(|host| println!("left {host}"));
        known = now;
        match watcher.wait(None).await {
            Err(ViewError::Gone { .. }) => return Ok(()),
            changes => changes?,
        };
    }
}
