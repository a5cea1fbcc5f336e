//! Follows each holder by pidfd, and takes its registrations away when it ends.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::quota::{Party, Share, Shares};
use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_base::{lock, time};
use yarn_sysfs_client::AppId;
use yarn_sysfs_containers::process_exit;
use yarn_sysfs_executor::Process;
use yarn_sysfs_node::{Holder, Listed, Node, NodeError, Registry, Writer};

use super::error::MemberError;

/// A holder takes one descriptor, so holders take at most a sixteenth of them.
const DESCRIPTORS_PER_HOLDER: u64 = 16;
const RETRY: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));

pub(crate) struct Holders {
    node: Node,
    tasks: Tasks,
    boot: String,
    capacity: usize,
    shares: Shares,
    followed: Mutex<HashSet<(AppId, Holder)>>,
}

impl Holders {
    pub fn new(node: Node, tasks: Tasks) -> anyhow::Result<Self> {
        let capacity = (getrlimit(Resource::Nofile).current.unwrap_or(u32::MAX.into())
            / DESCRIPTORS_PER_HOLDER) as usize;
        let (limits, boot) = (node.limits(), time::boot_id()?);
        let share = |percent: u8| (capacity * usize::from(percent)).div_ceil(100);
        let shares = Shares::new(
            capacity,
            share(limits.user_percent),
            share(limits.all_users_percent),
        );
        Ok(Self {
            node,
            tasks,
            boot,
            capacity,
            shares,
            followed: Mutex::default(),
        })
    }

    pub fn holder(&self, Process { pid, started }: Process) -> Holder {
        Holder {
            pid,
            started,
            boot: self.boot.clone(),
        }
    }

    /// Room to follow one more. `None` if `holder` is followed already.
    pub fn reserve(&self, party: Party, app: &AppId, holder: &Holder) -> Result<Option<Share>, MemberError> {
        let followed = lock(&self.followed);
        if followed.contains(&(app.clone(), holder.clone())) {
            return Ok(None);
        }
        let share = self
            .shares
            .try_acquire(party, 1)
            .filter(|_| followed.len() < self.capacity);
        share.map(Some).ok_or(MemberError::TooMany(self.capacity))
    }

    /// Call it after the registration is made, so that an end which comes first is not missed.
    pub fn follow(self: &Arc<Self>, app: AppId, holder: Holder, share: Option<Share>) {
        if !lock(&self.followed).insert((app.clone(), holder.clone())) {
            return;
        }
        let this = self.clone();
        self.tasks.spawn_finite("follow a member", async move {
            if holder.boot == this.boot {
                process_exit::wait(Process {
                    pid: holder.pid,
                    started: holder.started,
                })
                .await;
            }
            // First, so that a registration which is made meanwhile gets a task of its own.
            lock(&this.followed).remove(&(app.clone(), holder.clone()));
            drop(share);
            this.release(&app, holder).await;
        });
    }

    async fn release(&self, app: &AppId, holder: Holder) {
        let mut backoff = RETRY;
        loop {
            let holder = Some(holder.clone());
            let release = move |registry: &mut Registry, _: Listed<'_>| {
                registry.registrations.retain(|each| each.holder != holder);
                Ok(())
            };
            match self.node.change_registry(Writer::Admin, app, release).await {
                Ok(_) | Err(NodeError::NoSuchApp(_)) => return,
                Err(error) if backoff.failures == 0 => {
                    tracing::warn!(%app, %error, "a member has not left yet")
                }
                Err(_) => {}
            }
            backoff.sleep().await;
        }
    }
}
