//! What callers asked and were told, and whether the tables keep the promises.

use std::collections::BTreeMap;

use yarn_sysfs_client::Member;
use yarn_sysfs_client::wire::members::UnreadyCause;
use yarn_sysfs_node::table::{Change, Holder, NewAddress, Outcome, RefusalKind, Row, Table};

use super::Verdict;
use crate::replica::{Evicted, Reply};

#[derive(Clone, Debug, Hash)]
pub enum Operation {
    Join(usize),
    SetReady(usize, bool),
    Set { name: String, write: usize },
    Remove(String),
}

#[derive(Clone, Debug, Default, Hash)]
pub struct Worker {
    pub node: usize,
    /// As it was told.
    pub index: Option<u32>,
    pub has_died: bool,
    /// YARN has lost its node, so it may lose its index.
    pub was_given_up: bool,
    /// `None` while a call that changes it has not been answered.
    is_ready: Option<bool>,
    unanswered: u32,
}

#[derive(Clone, Debug, Hash)]
struct Write {
    began: u64,
    acknowledged: Option<u64>,
    is_refused: bool,
}

#[derive(Clone, Debug, Default, Hash)]
struct Name {
    writes: Vec<Write>,
    may_be_removed: bool,
    is_removed: bool,
}

#[derive(Clone, Debug, Default, Hash)]
pub struct Ledger {
    pub workers: Vec<Worker>,
    names: BTreeMap<String, Name>,
    time: u64,
}

pub fn holder(worker: usize) -> Holder {
    Holder {
        pid: worker as u32,
        started: 0,
        boot: String::new(),
    }
}

impl Ledger {
    pub fn join(&mut self, node: usize, is_lost: bool) -> (Operation, Change) {
        let worker = self.workers.len();
        self.workers.push(Worker {
            node,
            was_given_up: is_lost,
            is_ready: Some(true),
            ..Worker::default()
        });
        let row = Row {
            key: worker.to_string().into(),
            holder: Some(holder(worker)),
            member: Some(Member {
                component: "w".into(),
                ..Member::default()
            }),
            ..Row::default()
        };
        (
            Operation::Join(worker),
            Change::Join {
                row: row.into(),
                keep_readiness: false,
            },
        )
    }

    pub fn set_ready(&mut self, worker: usize, is_ready: bool) -> (Operation, Change) {
        self.workers[worker].is_ready = None;
        self.workers[worker].unanswered += 1;
        let change = Change::SetUnready {
            key: worker.to_string().into(),
            holder: Some(holder(worker)),
            cause: UnreadyCause::Own,
            detail: (!is_ready).then(String::new),
        };
        (Operation::SetReady(worker, is_ready), change)
    }

    /// Names that start with `contest` are set only if absent.
    pub fn set(&mut self, name: String) -> (Operation, Change) {
        self.time += 1;
        let writes = &mut self.names.entry(name.clone()).or_default().writes;
        let write = writes.len();
        writes.push(Write {
            began: self.time,
            acknowledged: None,
            is_refused: false,
        });
        let new = NewAddress {
            name: name.parse().unwrap(),
            host: "host".into(),
            port: write as u16 + 1,
            attempt: None,
            timestamp: None,
            if_absent: name.starts_with("contest"),
            owner: None,
        };
        (Operation::Set { name, write }, Change::SetAddress(new.into()))
    }

    /// For a name that is set only once.
    pub fn remove(&mut self, name: String) -> (Operation, Change) {
        self.names.entry(name.clone()).or_default().may_be_removed = true;
        (
            Operation::Remove(name.clone()),
            Change::RemoveAddress(name.parse().unwrap()),
        )
    }

    pub fn name_count(&self) -> usize {
        self.names.len()
    }

    /// The caller got no answer. A worker that could not join ends.
    pub fn give_up(&mut self, operation: &Operation) {
        if let Operation::Join(worker) = operation {
            self.workers[*worker].has_died = true;
        }
    }

    pub fn answer(&mut self, operation: Operation, reply: Reply) -> Verdict {
        match (operation, reply) {
            (operation, Err(refusal)) if refusal.kind == RefusalKind::Unavailable => self.give_up(&operation),
            (Operation::Join(worker), Ok(Outcome::Joined(member))) => {
                let holds = |it: &Worker| it.index == member.index && !it.has_died && !it.was_given_up;
                if !self.workers[worker].was_given_up && self.workers.iter().any(holds) {
                    return Err(format!("index {:?} has two live holders", member.index));
                }
                self.workers[worker].index = member.index;
            }
            (Operation::SetReady(worker, is_ready), Ok(_)) => {
                let worker = &mut self.workers[worker];
                worker.unanswered -= 1;
                worker.is_ready = (worker.unanswered == 0).then_some(is_ready);
            }
            (Operation::Set { name, write }, reply) => {
                self.time += 1;
                let writes = &mut self.names.get_mut(&name).unwrap().writes;
                let has_winner = writes.iter().any(|write| write.acknowledged.is_some());
                if name.starts_with("contest") && has_winner && reply.is_ok() {
                    return Err(format!("{name} has two winners"));
                }
                if !name.starts_with("contest") && reply.is_err() {
                    return Err(format!("a later set was refused: {reply:?}"));
                }
                writes[write].acknowledged = reply.is_ok().then_some(self.time);
                writes[write].is_refused = reply.is_err();
            }
            (Operation::Remove(name), reply) => {
                self.names.get_mut(&name).unwrap().is_removed |= reply.is_ok()
            }
            (operation, reply) => return Err(format!("{operation:?} got {reply:?}")),
        }
        Ok(())
    }

    /// For when faults have ended. `evicted` has each node's evicted members, or `None` if it may not know them.
    pub fn check(&self, table: &Table, evicted: &[Option<&[Evicted]>]) -> Verdict {
        let rows: BTreeMap<_, _> = table
            .rows()
            .map(|(_, row)| (row.key.parse::<usize>().unwrap(), row))
            .collect();
        for (number, worker) in self.workers.iter().enumerate() {
            let member = rows.get(&number).and_then(|row| row.member.as_ref());
            let is_told = |all: &[Evicted]| all.iter().any(|it| it.row.holder == Some(holder(number)));
            let is_right = match member {
                _ if worker.has_died => member.is_none(),
                Some(member) if worker.was_given_up => member.index == worker.index,
                Some(member) => member.index == worker.index && worker.is_ready != Some(!member.is_ready()),
                None => worker.was_given_up && evicted[worker.node].is_none_or(is_told),
            };
            if !is_right {
                return Err(format!("worker {number}, {worker:?}, is listed as {member:?}"));
            }
        }
        for (
            name,
            Name {
                writes,
                may_be_removed,
                is_removed,
            },
        ) in &self.names
        {
            let shown = table
                .address(&name.parse().unwrap())
                .map(|it| &writes[usize::from(it.address.port) - 1]);
            let mut acknowledged = writes.iter().filter(|write| write.acknowledged.is_some());
            let fault = match shown {
                Some(_) if *is_removed => "was removed, and is back",
                Some(write) if write.is_refused => "shows a refused write",
                Some(Write {
                    acknowledged: None, ..
                }) if name.starts_with("contest") && acknowledged.next().is_some() => {
                    "does not show its winner"
                }
                Some(Write {
                    acknowledged: Some(at),
                    ..
                }) if acknowledged.any(|later| later.began > *at) => "has lost a later write",
                None if !may_be_removed && acknowledged.next().is_some() => "was acknowledged, and is lost",
                _ => continue,
            };
            return Err(format!("{name} {fault}"));
        }
        Ok(())
    }
}
