//! Follows each process that a table names on this node, and reports its end.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use yarn_sysfs_base::backoff::Backoff;
use yarn_sysfs_base::quota::{Party, Share, Shares};
use yarn_sysfs_base::task::Tasks;
use yarn_sysfs_base::{lock, time};
use yarn_sysfs_client::AppId;
use yarn_sysfs_containers::process_exit;
use yarn_sysfs_executor::Process;
use yarn_sysfs_node::table::{Change, Holder, Table};
use yarn_sysfs_node::{App, Node, NodeError, NodeEvent, Writer};

use super::error::MemberError;
use crate::tables::Tables;

/// A holder takes one descriptor, so holders take at most a sixteenth of them.
const DESCRIPTORS_PER_HOLDER: u64 = 16;
const RETRY: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));

pub(super) struct Holders {
    node: Node,
    tables: Tables,
    tasks: Tasks,
    boot: String,
    capacity: usize,
    shares: Shares,
    followed: Mutex<HashMap<(AppId, Holder), Option<Share>>>,
    /// Those whose end is not reported yet. An application has an entry while a task reports them.
    ended: Mutex<HashMap<AppId, Vec<Holder>>>,
}

impl Holders {
    pub fn new(node: Node, tables: Tables, tasks: Tasks) -> anyhow::Result<Self> {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u32::MAX.into());
        let capacity = (descriptors / DESCRIPTORS_PER_HOLDER) as usize;
        let (limits, boot) = (node.limits(), time::boot_id()?);
        let share = |percent: u8| (capacity * usize::from(percent)).div_ceil(100);
        let shares = Shares::new(
            capacity,
            share(limits.user_percent),
            share(limits.all_users_percent),
        );
        Ok(Self {
            node,
            tables,
            tasks,
            boot,
            capacity,
            shares,
            followed: Mutex::default(),
            ended: Mutex::default(),
        })
    }

    pub fn holder(&self, Process { pid, started }: Process) -> Holder {
        Holder {
            pid,
            started,
            boot: self.boot.clone(),
        }
    }

    /// Takes over an earlier agent's members, and any that a table gains later: by a join whose caller
    /// has left, or from the leader after this node has lost its disk.
    pub fn start(self: &Arc<Self>) {
        let events = self.node.subscribe();
        self.follow_all();
        self.tasks
            .spawn("follow tables' processes", self.clone().keep_following(events));
    }

    async fn keep_following(self: Arc<Self>, mut events: Receiver<NodeEvent>) {
        let mut seen = HashMap::<AppId, Arc<Table>>::new();
        loop {
            match events.recv().await {
                Ok(NodeEvent::Table(id)) => {
                    if let Some(app) = self.node.app(&id) {
                        let before = seen.insert(id, app.table.clone());
                        self.follow_rows(&app, &before.unwrap_or_default());
                    }
                }
                Ok(NodeEvent::AppRemoved(id)) => drop(seen.remove(&id)),
                Ok(_) => {}
                Err(RecvError::Lagged(_)) => {
                    seen.clear();
                    self.follow_all();
                }
                Err(RecvError::Closed) => return,
            }
        }
    }

    fn follow_all(self: &Arc<Self>) {
        for app in self.node.apps() {
            self.follow_rows(&app, &Table::default());
        }
    }

    /// Follows the holders of the rows that `before` did not have.
    fn follow_rows(self: &Arc<Self>, app: &App, before: &Table) {
        let (id, table) = (&app.id, &app.table);
        let evicted = self.tables.evicted(id);
        let rows = table
            .rows_changed_since(before)
            .filter(|change| change.id.node == *table.here())
            .filter_map(|change| change.after.map(|row| &**row))
            .chain(evicted.iter().map(|it| &it.row));
        for holder in rows.filter_map(|row| row.holder.clone()) {
            // What was accepted is followed, even past a share.
            if let Some(share) = self.reserve(Party::of(app.owner.uid), id, &holder).transpose() {
                self.follow(id.clone(), holder, share.ok());
            }
        }
    }

    /// Room to follow one more. `None` if `holder` is followed already.
    pub fn reserve(&self, party: Party, app: &AppId, holder: &Holder) -> Result<Option<Share>, MemberError> {
        let followed = lock(&self.followed);
        if followed.contains_key(&(app.clone(), holder.clone())) {
            return Ok(None);
        }
        let share = self
            .shares
            .try_acquire(party, 1)
            .filter(|_| followed.len() < self.capacity);
        share.map(Some).ok_or(MemberError::TooMany(self.capacity))
    }

    pub fn follow(self: &Arc<Self>, app: AppId, holder: Holder, share: Option<Share>) {
        match lock(&self.followed).entry((app.clone(), holder.clone())) {
            Entry::Vacant(unknown) => drop(unknown.insert(share)),
            // The caller's share takes the place of the owner's.
            Entry::Occupied(mut known) if share.is_some() => return drop(known.insert(share)),
            Entry::Occupied(_) => return,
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
            let is_first = {
                let mut ended = lock(&this.ended);
                let is_first = !ended.contains_key(&app);
                ended.entry(app.clone()).or_default().push(holder);
                is_first
            };
            if is_first {
                this.report_ends(&app).await;
            }
        });
    }

    /// All that end while one report is made go into the next.
    async fn report_ends(self: &Arc<Self>, app: &AppId) {
        while let Some(holders) = self.take_ended(app) {
            let mut backoff = RETRY;
            loop {
                match self
                    .tables
                    .report(Writer::Admin, app, Change::End(holders.clone()), Duration::ZERO)
                    .await
                {
                    Ok(()) | Err(NodeError::NoSuchApp(_)) => break,
                    Err(error) if backoff.failures == 0 => {
                        tracing::warn!(%app, %error, "a member has not left yet")
                    }
                    Err(_) => {}
                }
                backoff.sleep().await;
            }
            for holder in &holders {
                lock(&self.followed).remove(&(app.clone(), holder.clone()));
            }
            if let Some(app) = self.node.app(app) {
                // One of these holders may have had a join in flight, which added a row after the report.
                let table = &app.table;
                let has_landed = !table
                    .edits_of_fact(table.here(), &Change::End(holders))
                    .is_empty();
                let before = if has_landed { &Table::default() } else { &**table };
                self.follow_rows(&app, before);
            }
        }
    }

    fn take_ended(&self, app: &AppId) -> Option<Vec<Holder>> {
        let mut ended = lock(&self.ended);
        let holders = ended.remove(app).filter(|holders| !holders.is_empty())?;
        ended.insert(app.clone(), Vec::new());
        Some(holders)
    }
}
