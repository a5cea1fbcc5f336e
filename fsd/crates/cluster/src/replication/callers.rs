//! The callers on this node that wait for the leader.

use std::collections::BTreeMap;

use bytes::Bytes;
use tokio::sync::oneshot;
use tokio::time::Instant;
use yarn_sysfs_node::table::{Change, Outcome, RefusalKind};
use yarn_sysfs_node::{NodeError, Precondition};
use yarn_sysfs_store::StoreError;

use crate::replica::{Replica, Reply, Standing};

type Sender = oneshot::Sender<Result<Outcome, NodeError>>;

pub struct Call {
    pub wanted: Wanted,
    pub patience: Patience,
    pub reply: Sender,
}

pub enum Wanted {
    Change(Change),
    Publish(Precondition, Bytes),
}

#[derive(Clone, Copy)]
pub enum Patience {
    /// The call fails if the leader has not answered by then.
    Until(Instant),
    /// For a fact, such as a death. The call succeeds at this time at the latest, and the leader is told later.
    AtMost(Instant),
}

impl Patience {
    pub fn deadline(self) -> Instant {
        let (Self::Until(deadline) | Self::AtMost(deadline)) = self;
        deadline
    }
}

/// By the number of each one's request.
#[derive(Default)]
pub(super) struct Callers(BTreeMap<u64, Waiter>);

struct Waiter {
    patience: Patience,
    is_of_address: bool,
    reply: Sender,
}

impl Callers {
    pub fn add(&mut self, number: u64, patience: Patience, is_of_address: bool, reply: Sender) {
        self.0.insert(
            number,
            Waiter {
                patience,
                is_of_address,
                reply,
            },
        );
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.0.values().map(|waiter| waiter.patience.deadline()).min()
    }

    /// `disk_error` says why this node has not stored the change. A member's change succeeds in spite of it.
    pub fn answer(&mut self, number: u64, reply: Reply, disk_error: Option<&StoreError>) {
        let Some(waiter) = self.0.remove(&number) else {
            return;
        };
        let reply = match (reply, disk_error) {
            (Ok(_), Some(error)) if waiter.is_of_address => Err(NodeError::NotDurable(error.clone())),
            (reply, _) => reply.map_err(Into::into),
        };
        waiter.reply.send(reply).ok();
    }

    pub fn drop_departed(&mut self, replica: &mut Replica) {
        for (number, _) in self.0.extract_if(.., |_, waiter| waiter.reply.is_closed()) {
            replica.abandon(number);
        }
    }

    /// Answers those whose time is up. `is_shown` says whether the view has every fact so far.
    pub fn expire(&mut self, replica: &mut Replica, is_shown: bool, explain: impl Fn(&Standing) -> String) {
        let now = Instant::now();
        for (number, waiter) in self
            .0
            .extract_if(.., |_, waiter| waiter.patience.deadline() <= now)
        {
            let may_take_effect = replica.abandon(number);
            let result = match waiter.patience {
                Patience::AtMost(_) if is_shown => Ok(Outcome::Done),
                _ => {
                    let fate = if may_take_effect {
                        "It may still take effect"
                    } else {
                        "Nothing has changed"
                    };
                    let message = format!("{}. {fate}", explain(&replica.standing()));
                    Err(RefusalKind::Unavailable.because(message).into())
                }
            };
            waiter.reply.send(result).ok();
        }
    }
}
