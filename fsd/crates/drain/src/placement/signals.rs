//! Ends the containers that YARN did not preempt at a deadline.
//!
//! It leaves them under lazy preemption, under the FifoScheduler, and if they are opportunistic.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use yarn_sysfs_client::ContainerId;
use yarn_sysfs_hadoop::resource_manager::ResourceManager;
use yarn_sysfs_hadoop::scheduler::Signal;

use super::control::SignalOrder;

/// Requests are spaced, so this keeps one round of them to about two seconds.
const MAX_PER_ROUND: usize = 20;

#[derive(Default)]
pub(super) struct Signals {
    /// The round in which each container was last signalled.
    sent: BTreeMap<ContainerId, u64>,
    round: u64,
}

impl Signals {
    /// TERM goes to each container once. KILL is repeated, since a queued container cannot take one yet.
    pub async fn send(
        &mut self,
        resource_manager: &ResourceManager,
        order: &SignalOrder,
        containers: &[ContainerId],
    ) -> Result<()> {
        self.round += 1;
        self.sent.retain(|container, _| containers.contains(container));
        let mut due: Vec<_> = containers
            .iter()
            .filter(|container| !order.except.contains(container))
            .collect();
        due.retain(|container| order.signal == Signal::Kill || !self.sent.contains_key(container));
        due.sort_by_key(|container| self.sent.get(container).copied());
        let mut outcome = Ok(());
        for &container in due.into_iter().take(MAX_PER_ROUND) {
            self.sent.insert(container, self.round);
            let sent = resource_manager.signal(container, order.signal).await;
            outcome = outcome.and(sent.with_context(|| format!("cannot signal {container}")));
        }
        outcome
    }
}
