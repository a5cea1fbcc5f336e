//! Seeded histories of work and faults. `HISTORIES` says how many to run, and `FIRST_SEED` from where.
//! With `TRACE` set, each step is printed.
//!
//! A history has a few episodes. Each has any number of faults, of which one may be the loss of a node
//! or of its disk. Then the faults end, and the promises are checked.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fastrand::Rng;

use super::Verdict;
use super::world::World;
use crate::replica::Replica;
use crate::replica::safeguard::{Safeguard, TAKEN_OUT};

#[derive(Clone, Copy, Debug)]
enum Step {
    Deliver,
    DeliverLate,
    Repeat,
    Drop,
    Retry,
    BreakLink,
    Learn,
    LearnStale,
    Census,
    Start,
    Join,
    Kill,
    SetReady,
    Set,
    Remove,
    TimeOut,
    Cut,
    Heal,
    Crash,
    Move,
    Skew,
    LoseDisk,
    LoseNode,
}

/// Each with its usual weight, and whether every episode has it. Leaving steps out finds more than using all.
const STEPS: [(Step, usize, bool); 23] = [
    (Step::Deliver, 60, true),
    (Step::DeliverLate, 10, false),
    (Step::Repeat, 3, false),
    (Step::Drop, 3, false),
    (Step::Retry, 8, true),
    (Step::BreakLink, 1, false),
    (Step::Learn, 6, true),
    (Step::LearnStale, 4, false),
    (Step::Census, 6, true),
    (Step::Start, 8, true),
    (Step::Join, 6, true),
    (Step::Kill, 1, false),
    (Step::SetReady, 2, false),
    (Step::Set, 4, false),
    (Step::Remove, 2, false),
    (Step::TimeOut, 1, false),
    (Step::Cut, 2, false),
    (Step::Heal, 1, false),
    (Step::Crash, 1, false),
    (Step::Move, 1, false),
    (Step::Skew, 1, false),
    (Step::LoseDisk, 1, false),
    (Step::LoseNode, 1, false),
];

static IS_TRACED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("TRACE").is_some());

struct Episode<'a> {
    world: &'a mut World,
    dice: &'a mut Rng,
    /// One way: from, and to. What is sent across a cut waits, as it does in TCP.
    cuts: BTreeSet<(usize, usize)>,
    /// Nodes that YARN lost in an earlier episode, and that stay out of this one.
    away: BTreeSet<usize>,
    /// Nodes that came lately, which the ResourceManager's list lacks.
    unlisted: BTreeSet<usize>,
    may_lose_one: bool,
    first_attempt: u32,
}

fn history(seed: u64) -> Verdict {
    let dice = &mut Rng::with_seed(seed);
    let count = dice.usize(3..=5);
    let world = &mut World::new(count, dice.usize(2..=count));
    for _ in 0..dice.usize(1..=2) {
        let with_copy = world
            .nodes
            .iter()
            .filter(|node| node.has_app && !node.is_lost)
            .count();
        let mut away = BTreeSet::new();
        for node in 0..count {
            if world.nodes[node].is_lost && dice.bool() {
                away.insert(node);
            } else {
                world.node(node).is_lost = false;
            }
        }
        let is_list_stale = dice.bool();
        let unlisted = (0..count)
            .filter(|node| is_list_stale && !world.nodes[*node].has_app)
            .collect();
        Episode {
            first_attempt: world.attempt(),
            world,
            dice,
            cuts: BTreeSet::new(),
            away,
            unlisted,
            may_lose_one: with_copy >= 2,
        }
        .run()?;
        world.settle()?;
    }
    Ok(())
}

impl Episode<'_> {
    fn run(&mut self) -> Verdict {
        let mut steps = Vec::new();
        for (step, weight, is_always) in STEPS {
            let factor = self.dice.usize(usize::from(is_always)..=2);
            steps.extend(std::iter::repeat_n(step, weight * factor));
        }
        for _ in 0..self.dice.usize(50..250) {
            let step = steps[self.dice.usize(..steps.len())];
            let node = self.choose_node();
            if !self.away.contains(&node) {
                self.take(step, node)?;
                if *IS_TRACED {
                    println!("{step:?} {node}: {}", self.world);
                }
            }
        }
        Ok(())
    }

    /// Masters' nodes, present and past, matter most.
    fn choose_node(&mut self) -> usize {
        match self
            .dice
            .choice(&self.world.masters)
            .filter(|_| self.dice.u8(..3) == 0)
        {
            Some(master) => *master,
            None => self.dice.usize(..self.world.nodes.len()),
        }
    }

    fn take(&mut self, step: Step, node: usize) -> Verdict {
        let (world, dice) = (&mut *self.world, &mut *self.dice);
        let is_open = |from, to| {
            !self.cuts.contains(&(from, to)) && !self.away.contains(&from) && !self.away.contains(&to)
        };
        let mut open =
            (0..world.network.len()).filter(|at| is_open(world.network[*at].from, world.network[*at].to));
        let is_member = |at: &usize| {
            let worker = &world.ledger.workers[*at];
            worker.node == node && worker.index.is_some() && !worker.has_died
        };
        match step {
            Step::Deliver | Step::DeliverLate | Step::Repeat | Step::Drop => {
                let chosen = match step {
                    Step::Deliver => open.next(),
                    _ => dice.choice(open.collect::<Vec<_>>()),
                };
                let Some(at) = chosen else { return Ok(()) };
                let packet = world.network.remove(at);
                if matches!(step, Step::Repeat) {
                    world.network.push(packet.clone());
                }
                if !matches!(step, Step::Drop) {
                    world.deliver(&packet)?;
                }
            }
            Step::Retry => world.turn(node, Replica::retry)?,
            Step::BreakLink => world.turn(node, Replica::lose_touch)?,
            Step::Learn => world.learn(node, world.attempt())?,
            Step::LearnStale => world.learn(node, dice.u32(1..=world.attempt()))?,
            Step::Census => world.take_census(node, &self.unlisted)?,
            Step::Start => world.start(node)?,
            Step::Join => {
                let call = world.ledger.join(node, world.nodes[node].is_lost);
                world.call(node, call)?;
            }
            Step::Kill | Step::SetReady => {
                let members: Vec<_> = (0..world.ledger.workers.len()).filter(is_member).collect();
                let Some(worker) = dice.choice(members) else {
                    return Ok(());
                };
                if matches!(step, Step::Kill) {
                    return world.kill(worker);
                }
                let call = world.ledger.set_ready(worker, dice.bool());
                world.call(node, call)?;
            }
            Step::Set => {
                let count = world.ledger.name_count();
                let names = [
                    format!("once-{count}"),
                    format!("contest-{}", count / 4),
                    "shared".into(),
                ];
                let call = world.ledger.set(dice.choice(names).unwrap());
                world.call(node, call)?;
            }
            Step::Remove => {
                let table = world.nodes[node]
                    .replica
                    .as_ref()
                    .map(|replica| replica.table().clone());
                let names = table
                    .iter()
                    .flat_map(|table| table.addresses())
                    .map(|it| it.address.name.to_string());
                if let Some(name) = dice.choice(names.filter(|it| it.starts_with("once")).collect::<Vec<_>>())
                {
                    let call = world.ledger.remove(name);
                    world.call(node, call)?;
                }
            }
            Step::TimeOut => world.time_out(node),
            Step::Cut => {
                let (is_outward, is_inward) = [(true, true), (true, false), (false, true)][dice.usize(..3)];
                let is_total = dice.bool();
                for other in (0..world.nodes.len()).filter(|_| is_total || dice.bool()) {
                    self.cuts.extend(is_outward.then_some((node, other)));
                    self.cuts.extend(is_inward.then_some((other, node)));
                }
            }
            Step::Heal => self.cuts.retain(|(from, to)| *from != node && *to != node),
            Step::Crash => world.crash(node),
            Step::Move if !world.nodes[node].is_lost => world.move_master(node)?,
            Step::Skew => world.node(node).clock = dice.u64(..1_000_000),
            // While a lost node is back and does not know of the new master, its loss has not been repaired.
            Step::LoseDisk
                if world
                    .nodes
                    .iter()
                    .any(|it| !it.is_lost && it.knows_only_before(self.first_attempt)) => {}
            Step::LoseDisk | Step::LoseNode if self.may_lose_one && world.nodes[node].has_app => {
                self.may_lose_one = false;
                match step {
                    Step::LoseDisk => world.lose_disk(node),
                    _ => world.lose_node(node),
                }
            }
            Step::Move | Step::LoseDisk | Step::LoseNode => {}
        }
        Ok(())
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn every_history_keeps_the_promises() {
    let first = setting("FIRST_SEED", 0);
    for seed in first..first + setting("HISTORIES", 2000) {
        assert_eq!(history(seed), Ok(()), "seed {seed}");
    }
}

/// Each search starts at a seed that is known to need the rule. It goes on if a change has moved the seeds.
#[test]
fn each_safeguard_is_needed() {
    for (safeguard, first) in [
        (Safeguard::SecondCopy, 0),
        (Safeguard::KnownFollower, 998),
        (Safeguard::ApplyOnce, 326),
        (Safeguard::RefuseOlderTerms, 9204),
        (Safeguard::LatestCopy, 0),
        (Safeguard::WaitForEveryNode, 0),
        (Safeguard::LastAttempt, 15648),
        (Safeguard::NeverLed, 0),
        (Safeguard::Rejoin, 0),
        (Safeguard::SecondPromise, 77483),
    ] {
        TAKEN_OUT.set(Some(safeguard));
        let found = (first..first + 1_000_000).find_map(|seed| Some((seed, history(seed).err()?)));
        let (seed, fault) = found.unwrap_or_else(|| panic!("no history needs {safeguard:?}"));
        println!("without {safeguard:?}, seed {seed}: {fault}");
        TAKEN_OUT.set(None);
        assert_eq!(history(seed), Ok(()));
    }
}
