//! Counts what applications cost, and decides whether a change still fits. Pure.
//!
//! The node's totals bind everybody. Ordinary users get a share of them, so that root, the daemon's
//! user and YARN's applications always have room.

use std::collections::HashMap;

use yarn_sysfs_base::quota::Party;
use yarn_sysfs_client::ByteSize;

use crate::caller::Writer;
use crate::error::NodeError;
use crate::limits::NodeLimits;
use crate::record::AppRecord;
use crate::table::{Change, Table};
use yarn_sysfs_client::AddressName;

/// What a file costs beside its content: its inode, its name and its journal entry.
pub const FILE_BYTES: u64 = 512;
/// What a registration and one of its ports take in the agent and on disk, at most.
const REGISTRATION_BYTES: u64 = 2048;
const PORT_BYTES: u64 = 256;
/// The most of each total that jobs may take. The rest is always left for root.
const ALL_JOBS_PERCENT: u8 = 90;

/// Applications, document bytes and derived bytes, in the order of [`RESOURCES`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost([u64; 3]);

struct Resource {
    subject: &'static str,
    key: &'static str,
    total: fn(&NodeLimits) -> u64,
    is_size: bool,
}

const RESOURCES: [Resource; 3] = [
    Resource {
        subject: "another application",
        key: "applications",
        total: |limits| limits.applications as u64,
        is_size: false,
    },
    Resource {
        subject: "the size of all documents",
        key: "total_document_size",
        total: |limits| limits.total_document_size.0,
        is_size: true,
    },
    Resource {
        subject: "the cost of all derived files",
        key: "total_derived_size",
        total: |limits| limits.total_derived_size.0,
        is_size: true,
    },
];

impl Cost {
    /// `derived_bytes` is the cost of the files that the document gives.
    pub fn of(record: &AppRecord, document_bytes: u64, derived_bytes: u64) -> Self {
        let table = &record.table;
        let addresses = table
            .addresses()
            .map(|it| address_bytes(&it.address.name, &it.address.host));
        let table_bytes = addresses.sum::<u64>() + rows_bytes(table.rows().len(), table.port_count());
        Self([1, document_bytes, derived_bytes + table_bytes])
    }

    /// By how much this exceeds `other`, in each resource.
    pub fn beyond(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| {
            self.0[index].saturating_sub(other.0[index])
        }))
    }
}

/// Whose share an application counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Account {
    Admin,
    /// This user's YARN applications.
    Yarn(u32),
    /// This user's other applications.
    User(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Pool {
    Node,
    /// Everything but the admins' own.
    AllJobs,
    AllUsers,
    Own(Account),
}

impl Account {
    pub fn of(record: &AppRecord) -> Self {
        match Party::of(record.uid) {
            Party::Admin(_) => Self::Admin,
            Party::User(uid) if record.id.yarn().is_some() && !record.unverified => Self::Yarn(uid),
            Party::User(uid) => Self::User(uid),
        }
    }

    fn pools(self) -> Vec<Pool> {
        match self {
            Self::Admin => vec![Pool::Node],
            Self::Yarn(_) => vec![Pool::Node, Pool::Own(self), Pool::AllJobs],
            Self::User(_) => vec![Pool::Node, Pool::Own(self), Pool::AllUsers, Pool::AllJobs],
        }
    }
}

/// An address is in the agent's memory, in its own file and in `addresses.json`.
fn address_bytes(name: &AddressName, host: &str) -> u64 {
    2 * FILE_BYTES + 3 * (name.as_str().len() + host.len()) as u64
}

fn rows_bytes(rows: usize, ports: usize) -> u64 {
    REGISTRATION_BYTES * rows as u64 + PORT_BYTES * ports as u64
}

/// The most that `change` adds to the cost of this node's copy of a table.
pub fn growth_by(table: &Table, change: &Change) -> u64 {
    match change {
        Change::Join { row, .. } if table.own_row(&row.key).is_none() => rows_bytes(1, row.port_count()),
        Change::SetAddress(new) if table.address(&new.name).is_none() => address_bytes(&new.name, &new.host),
        _ => 0,
    }
}

#[derive(Default)]
pub struct Budget {
    used: HashMap<Pool, Cost>,
}

impl Budget {
    /// Refuses only what grows, so an application can always shrink, even past a limit that was lowered.
    pub fn check(
        &self,
        writer: Writer,
        account: Account,
        growth: Cost,
        limits: &NodeLimits,
    ) -> Result<(), NodeError> {
        for pool in account.pools() {
            // What an admin gives to a user counts against that user, but is never refused for that.
            if pool != Pool::Node && writer == Writer::Admin && matches!(account, Account::User(_)) {
                continue;
            }
            let used = self.used.get(&pool).copied().unwrap_or_default();
            for (index, resource) in RESOURCES.iter().enumerate() {
                // YARN decides how many of its applications run here.
                let is_exempt =
                    !resource.is_size && pool != Pool::Node && matches!(account, Account::Yarn(_));
                if growth.0[index] > 0 && !is_exempt {
                    resource.check(pool, used.0[index] + growth.0[index], limits)?;
                }
            }
        }
        Ok(())
    }

    pub fn charge(&mut self, account: Account, cost: Cost) {
        for pool in account.pools() {
            let used = self.used.entry(pool).or_default();
            *used = Cost(std::array::from_fn(|index| used.0[index] + cost.0[index]));
        }
    }

    pub fn release(&mut self, account: Account, cost: Cost) {
        for pool in account.pools() {
            let used = self.used.entry(pool).or_default();
            *used = used.beyond(cost);
            if *used == Cost::default() {
                self.used.remove(&pool);
            }
        }
    }
}

impl Resource {
    fn check(&self, pool: Pool, wanted: u64, limits: &NodeLimits) -> Result<(), NodeError> {
        let total = (self.total)(limits);
        let Self { subject, key, .. } = *self;
        let limit = || {
            if self.is_size {
                ByteSize(total).to_string()
            } else {
                total.to_string()
            }
        };
        let (whose, percent, percent_key) = match pool {
            Pool::Node if wanted > total => return Err(limits.exceeded(subject, limit(), key)),
            Pool::Node => return Ok(()),
            Pool::Own(_) => ("one user's share", limits.user_percent, "user_percent"),
            Pool::AllUsers => ("all users' share", limits.all_users_percent, "all_users_percent"),
            Pool::AllJobs => (
                "all jobs' share",
                limits.all_users_percent.max(ALL_JOBS_PERCENT),
                "all_users_percent",
            ),
        };
        if u128::from(wanted) > (u128::from(total) * u128::from(percent)).div_ceil(100) {
            return Err(NodeError::Share {
                subject,
                whose,
                percent,
                percent_key,
                key,
                limit: limit(),
            });
        }
        Ok(())
    }
}
