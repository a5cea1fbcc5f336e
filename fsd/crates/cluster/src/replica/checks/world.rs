//! Nodes with disks, a network between them, and YARN. Each method is one thing that can happen.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use yarn_sysfs_client::AppId;
use yarn_sysfs_node::table::{Change, Listed, NodeName, Rules, Table};

use super::Verdict;
use super::ledger::{Ledger, Operation, holder};
use crate::replica::{Census, Master, Message, Replica, Request, Saved, Standing};

static APP: LazyLock<AppId> = LazyLock::new(|| "application_1_0001".parse().unwrap());
static NAMES: LazyLock<[NodeName; 5]> = LazyLock::new(|| ["a", "b", "c", "d", "e"].map(Into::into));

#[derive(Clone, Debug, Hash)]
pub struct Node {
    /// Whether the application has come to it.
    pub has_app: bool,
    /// `None` while its daemon is down.
    pub replica: Option<Replica>,
    disk: (Arc<Table>, Saved),
    pub calls: BTreeMap<u64, Operation>,
    /// The attempt whose master this agent has seen come.
    saw_come: Option<u32>,
    census: Census,
    pub clock: u64,
    pub is_lost: bool,
    has_lost_disk: bool,
    runs: u64,
}

#[derive(Clone, Debug, Hash)]
pub struct Packet {
    pub from: usize,
    pub to: usize,
    pub message: Message,
}

#[derive(Clone, Debug)]
pub struct World {
    pub nodes: Vec<Arc<Node>>,
    pub network: Vec<Arc<Packet>>,
    /// The master's node in each attempt.
    pub masters: Vec<usize>,
    pub ledger: Ledger,
}

/// The masters, and each node's role, promise, position and sessions.
impl std::fmt::Display for World {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.masters)?;
        for node in self.nodes.iter().filter(|node| node.has_app) {
            let role = match node.replica.as_ref().map(Replica::standing) {
                None => "down",
                Some(Standing::Follows(_)) => "follows",
                Some(Standing::TakesOver { .. }) => "takes over",
                Some(Standing::Leads(_)) => "leads",
            };
            let Saved {
                promised,
                position,
                sessions,
                ..
            } = &node.disk.1;
            let (name, lost, term) = (
                node.disk.0.here(),
                if node.is_lost { " (lost)" } else { "" },
                position.term,
            );
            let nodes: String = sessions.keys().map(|node| &**node).collect();
            write!(
                f,
                " | {name}{lost} {role}, {}.{}",
                promised.attempt, promised.round
            )?;
            write!(
                f,
                " at {}.{}.{} {nodes}",
                term.attempt, term.round, position.sequence
            )?;
        }
        Ok(())
    }
}

fn blank_disk(node: usize) -> (Arc<Table>, Saved) {
    (Table::new(NAMES[node].clone()).into(), Saved::default())
}

impl Node {
    pub fn knows_only_before(&self, attempt: u32) -> bool {
        self.disk
            .1
            .master
            .as_ref()
            .is_some_and(|master| master.attempt < attempt)
    }
}

impl World {
    /// The application runs on the first `with_app` of `count` nodes, and all is quiet.
    pub fn new(count: usize, with_app: usize) -> Self {
        let node = |number| Node {
            has_app: false,
            replica: None,
            disk: blank_disk(number),
            calls: BTreeMap::new(),
            saw_come: None,
            census: Census::default(),
            clock: 0,
            is_lost: false,
            has_lost_disk: false,
            runs: 0,
        };
        let nodes = (0..count).map(node).map(Arc::new).collect();
        let mut world = Self {
            nodes,
            network: Vec::new(),
            masters: Vec::new(),
            ledger: Ledger::default(),
        };
        (0..with_app).for_each(|node| world.start(node).unwrap());
        world.move_master(0).unwrap();
        world.settle().unwrap();
        world
    }

    pub fn node(&mut self, node: usize) -> &mut Node {
        Arc::make_mut(&mut self.nodes[node])
    }

    pub fn attempt(&self) -> u32 {
        self.masters.len() as u32
    }

    /// Also brings the application to a node that does not have it.
    pub fn start(&mut self, number: usize) -> Verdict {
        let node = self.node(number);
        if node.replica.is_none() {
            (node.has_app, node.runs) = (true, node.runs + 1);
            // Runs are random, so a later one may be the lower.
            let run = node.runs.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 8;
            node.replica = Some(Replica::restore(run, node.disk.0.clone(), node.disk.1.clone()));
        }
        self.turn(number, |_| {})
    }

    pub fn crash(&mut self, number: usize) {
        let node = self.node(number);
        (node.replica, node.saw_come, node.census) = (None, None, Census::default());
        for operation in std::mem::take(&mut node.calls).values() {
            self.ledger.give_up(operation);
        }
    }

    pub fn lose_disk(&mut self, number: usize) {
        self.crash(number);
        let node = self.node(number);
        (node.disk, node.has_lost_disk) = (blank_disk(number), true);
    }

    /// YARN gives the node up. It may well go on running.
    pub fn lose_node(&mut self, number: usize) {
        self.node(number).is_lost = true;
        let workers = self
            .ledger
            .workers
            .iter_mut()
            .filter(|worker| worker.node == number);
        workers.for_each(|worker| worker.was_given_up = true);
    }

    pub fn move_master(&mut self, to: usize) -> Verdict {
        if !self.nodes[to].has_app {
            self.start(to)?;
        }
        self.masters.push(to);
        self.node(to).saw_come = self.nodes[to].replica.as_ref().map(|_| self.attempt());
        Ok(())
    }

    /// The node hears from a ResourceManager that is at `attempt`, which may not be the latest.
    pub fn learn(&mut self, node: usize, attempt: u32) -> Verdict {
        let master = Master {
            attempt,
            node: NAMES[self.masters[attempt as usize - 1]].clone(),
        };
        if self.nodes[node]
            .replica
            .as_ref()
            .is_some_and(|replica| replica.attempt() < attempt)
        {
            self.node(node).census = Census::default();
        }
        self.turn(node, |replica| replica.set_master(master))
    }

    /// As `Feed::lost_among` does, YARN names lost nodes only to the latest attempt.
    ///
    /// The node asks YARN for the application's nodes, and which are lost. The list lacks `unlisted`.
    pub fn take_census(&mut self, number: usize, unlisted: &BTreeSet<usize>) -> Verdict {
        let names = |is_wanted: &dyn Fn(usize, &Node) -> bool| -> BTreeSet<_> {
            let wanted = self
                .nodes
                .iter()
                .enumerate()
                .filter(|(at, node)| is_wanted(*at, node));
            wanted.map(|(at, _)| NAMES[at].clone()).collect()
        };
        let is_current = self.nodes[number]
            .replica
            .as_ref()
            .is_some_and(|it| it.attempt() == self.attempt());
        let lost = names(&|_, node| node.is_lost && is_current);
        let nodes = Some(names(&|at, node| node.has_app && !unlisted.contains(&at)));
        self.node(number).census = Census {
            never_led: false,
            nodes,
            lost: lost.clone(),
            others: Some([].into()),
        };
        self.turn(number, |replica| lost.iter().for_each(|node| replica.lose(node)))
    }

    pub fn call(&mut self, number: usize, (operation, change): (Operation, Change)) -> Verdict {
        let node = self.node(number);
        match &mut node.replica {
            Some(replica) => drop(
                node.calls
                    .insert(replica.request(Request::Change(change)), operation),
            ),
            None => self.ledger.give_up(&operation),
        }
        self.turn(number, |_| {})
    }

    /// The node's oldest caller stops waiting.
    pub fn time_out(&mut self, number: usize) {
        let node = self.node(number);
        if let Some(((call, operation), replica)) = node.calls.pop_first().zip(node.replica.as_mut()) {
            replica.abandon(call);
            self.ledger.give_up(&operation);
        }
    }

    pub fn kill(&mut self, worker: usize) -> Verdict {
        self.ledger.workers[worker].has_died = true;
        let end = Request::Change(Change::End(vec![holder(worker)]));
        self.turn(self.ledger.workers[worker].node, |replica| {
            _ = replica.request(end)
        })
    }

    pub fn deliver(&mut self, packet: &Packet) -> Verdict {
        let Packet { from, to, message } = packet;
        if !self.nodes[*to].has_app {
            let reply = message.blank_reply().map(|message| {
                Packet {
                    from: *to,
                    to: *from,
                    message,
                }
                .into()
            });
            self.network.extend(reply);
        }
        self.turn(*to, |replica| replica.receive(&NAMES[*from], message.clone()))
    }

    /// As an application's task does: takes an input, decides, stores, and then sends and answers.
    pub fn turn(&mut self, number: usize, input: impl FnOnce(&mut Replica)) -> Verdict {
        let node = Arc::make_mut(&mut self.nodes[number]);
        let Some(replica) = &mut node.replica else {
            return Ok(());
        };
        input(replica);
        let never_led = node.saw_come == Some(replica.attempt());
        replica.set_census(Census {
            never_led,
            ..node.census.clone()
        });
        replica.take_over();
        let rules = Rules {
            app: &APP,
            now: node.clock,
            max_members: usize::MAX,
            max_addresses: usize::MAX,
            listed: &Listed::default(),
        };
        replica.decide(&rules);
        // The daemon follows each process that its table names.
        let holders = replica.table().own_rows().filter_map(|row| row.holder.clone());
        let ended: Vec<_> = holders
            .filter(|it| self.ledger.workers[it.pid as usize].has_died)
            .collect();
        if !ended.is_empty() {
            replica.request(Request::Change(Change::End(ended)));
            replica.decide(&rules);
        }

        let effects = replica.flush();
        node.disk = (replica.table().clone(), replica.saved());
        for (to, message) in effects.messages {
            let to = NAMES.iter().position(|name| *name == to).unwrap();
            self.network.push(
                Packet {
                    from: number,
                    to,
                    message,
                }
                .into(),
            );
        }
        for (call, reply) in effects.replies {
            if let Some(operation) = node.calls.remove(&call) {
                self.ledger.answer(operation, reply)?;
            }
        }
        Ok(())
    }

    /// Ends every fault, and checks the result. A node that is lost stays away.
    pub fn settle(&mut self) -> Verdict {
        let live: Vec<_> = (0..self.nodes.len())
            .filter(|at| self.nodes[*at].has_app && !self.nodes[*at].is_lost)
            .collect();
        if !live.contains(self.masters.last().unwrap()) {
            self.move_master(live[0])?;
        }
        let mut fault = Ok(());
        for round in 0..8 {
            for node in &live {
                self.start(*node)?;
                self.learn(*node, self.attempt())?;
                self.take_census(*node, &BTreeSet::new())?;
                self.turn(*node, Replica::retry)?;
            }
            for _ in 0..1000 {
                for packet in std::mem::take(&mut self.network) {
                    if !self.nodes[packet.from].is_lost && !self.nodes[packet.to].is_lost {
                        self.deliver(&packet)?;
                    }
                }
                if self.network.is_empty() {
                    break;
                }
            }
            fault = self.check_agreement(&live);
            if fault.is_ok() && round > 0 {
                break;
            }
        }
        fault?;
        self.check_ledger(&live)
    }

    fn check_agreement(&self, live: &[usize]) -> Verdict {
        let leader = self.nodes[*self.masters.last().unwrap()]
            .replica
            .as_ref()
            .unwrap();
        let all_count =
            |followers: &[(NodeName, bool)]| followers.iter().filter(|it| it.1).count() == live.len() - 1;
        if !matches!(leader.standing(), Standing::Leads(followers) if all_count(&followers)) {
            return Err(format!("the master's node is stuck: {:?}", leader.standing()));
        }
        for node in live.iter().map(|node| &self.nodes[*node]) {
            if !node.calls.is_empty() || !node.disk.1.unsent.is_empty() {
                return Err(format!(
                    "requests are not answered: {:?} {:?}",
                    node.calls, node.disk.1.unsent
                ));
            }
            if !node.disk.0.rows().eq(leader.table().rows())
                || !node.disk.0.addresses().eq(leader.table().addresses())
            {
                return Err(format!("the table of {} is not the leader's", node.disk.0.here()));
            }
        }
        Ok(())
    }

    fn check_ledger(&self, live: &[usize]) -> Verdict {
        let evicted = self.nodes.iter().map(|node| {
            let knows_its_members = !node.is_lost && !node.has_lost_disk;
            knows_its_members.then_some(node.disk.1.evicted.as_slice())
        });
        let mut ledger = self.ledger.clone();
        for worker in ledger
            .workers
            .iter_mut()
            .filter(|worker| self.nodes[worker.node].is_lost)
        {
            worker.has_died = true;
        }
        ledger.check(&self.nodes[live[0]].disk.0, &evicted.collect::<Vec<_>>())
    }
}
