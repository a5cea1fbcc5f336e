//! Every order of events on three nodes, within a budget of work and faults.
//!
//! Each link keeps its order, as TCP does, and may stall for any time or for ever. What a node has sent
//! may be lost with it. Beside the promises to callers, each state must keep this: a leader
//! whose term nobody has passed has every acknowledged join.

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Verdict;
use super::ledger::holder;
use super::world::World;
use crate::replica::safeguard::{Safeguard, TAKEN_OUT};
use crate::replica::{Message, Replica};

const NODES: usize = 3;

/// How many of each may still happen.
#[derive(Clone, Copy, Debug, Default, Hash)]
struct Budget {
    joins: u8,
    moves: u8,
    /// Of a node or of its disk.
    losses: u8,
    crashes: u8,
    retries: u8,
    censuses: u8,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn fingerprint(world: &World, budget: Budget) -> u64 {
    let mut network: Vec<_> = world.network.iter().collect();
    network.sort_by_key(|packet| (packet.from, packet.to));
    hash((&world.nodes, network, &world.masters, &world.ledger, budget))
}

fn successors(world: &World, budget: Budget) -> Verdict<Vec<(World, Budget)>> {
    let mut all = Vec::new();
    let mut add = |spend: &dyn Fn(&mut Budget) -> Option<&mut u8>, step: &dyn Fn(&mut World) -> Verdict| {
        let mut budget = budget;
        match spend(&mut budget) {
            Some(0) => return Ok(()),
            Some(left) => *left -= 1,
            None => {}
        }
        let mut world = world.clone();
        step(&mut world)?;
        // These only make their receiver try again sooner.
        world
            .network
            .retain(|packet| !matches!(packet.message, Message::Refuse { promised } if promised.run == 0));
        all.push((world, budget));
        Verdict::Ok(())
    };
    let mut links = HashSet::new();
    for (at, _) in world
        .network
        .iter()
        .enumerate()
        .filter(|(_, it)| links.insert((it.from, it.to)))
    {
        add(&|_| None, &|world| {
            let packet = world.network.remove(at);
            world.deliver(&packet)
        })?;
    }
    for node in 0..NODES {
        let known = world.nodes[node].replica.as_ref().map_or(0, Replica::attempt);
        for attempt in known + 1..=world.attempt() {
            add(&|_| None, &|world| world.learn(node, attempt))?;
        }
        if world.masters.contains(&node) {
            add(&|budget| Some(&mut budget.censuses), &|world| {
                world.take_census(node, &BTreeSet::new())
            })?;
        }
        add(&|budget| Some(&mut budget.joins), &|world| {
            let call = world.ledger.join(node, world.nodes[node].is_lost);
            world.call(node, call)
        })?;
        // The two followers are alike at the start.
        if !world.nodes[node].is_lost && (node < 2 || world.attempt() > 1) {
            add(&|budget| Some(&mut budget.moves), &|world| {
                world.move_master(node)
            })?;
        }
        add(&|budget| Some(&mut budget.retries), &|world| {
            world.turn(node, Replica::retry)
        })?;
        for loses_messages in [false, true] {
            let restart = |world: &mut World| {
                world
                    .network
                    .retain(|packet| !loses_messages || packet.from != node && packet.to != node);
                world.start(node)
            };
            add(&|budget| Some(&mut budget.crashes), &|world| {
                world.crash(node);
                restart(world)
            })?;
            add(&|budget| Some(&mut budget.losses), &|world| {
                world.lose_disk(node);
                restart(world)
            })?;
        }
        add(&|budget| Some(&mut budget.losses), &|world| {
            world.lose_node(node);
            Ok(())
        })?;
    }
    Ok(all)
}

fn check_latest_leader(world: &World) -> Verdict {
    let replicas = || world.nodes.iter().filter_map(|node| node.replica.as_ref());
    let latest = replicas().max_by_key(|replica| (replica.saved().promised, replica.is_leader()));
    let Some(leader) = latest.filter(|replica| replica.is_leader()) else {
        return Ok(());
    };
    for (number, worker) in world.ledger.workers.iter().enumerate() {
        let is_listed = leader
            .table()
            .rows()
            .any(|(_, row)| row.holder == Some(holder(number)));
        if worker.index.is_some() && !worker.was_given_up && !is_listed {
            return Err(format!("the leader lacks an acknowledged join: {world}"));
        }
    }
    Ok(())
}

/// Returns how many states there are, and in how many every worker has an index.
fn explore(budget: Budget) -> Verdict<(usize, usize)> {
    let (mut seen, mut all_joined) = (HashSet::new(), 0);
    let mut stack = vec![(World::new(NODES, NODES), budget)];
    while let Some((world, budget)) = stack.pop() {
        check_latest_leader(&world)?;
        let workers = &world.ledger.workers;
        all_joined += usize::from(budget.joins == 0 && workers.iter().all(|worker| worker.index.is_some()));
        // Nothing is promised about such a worker.
        if !workers
            .iter()
            .any(|worker| worker.has_died || worker.was_given_up)
        {
            let next = successors(&world, budget)?.into_iter();
            stack.extend(next.filter(|(world, budget)| seen.insert(fingerprint(world, *budget))));
        }
    }
    Ok((seen.len(), all_joined))
}

fn check(budget: Budget) {
    let (states, all_joined) = explore(budget).unwrap();
    println!("{budget:?}: {states} states");
    assert!(all_joined > 0);
}

const ONE_JOIN: Budget = Budget {
    joins: 1,
    moves: 0,
    losses: 0,
    crashes: 0,
    retries: 0,
    censuses: 1,
};

#[test]
fn a_loss() {
    check(Budget {
        losses: 1,
        ..ONE_JOIN
    });
}

#[test]
fn a_move() {
    check(Budget { moves: 1, ..ONE_JOIN });
}

#[test]
fn it_finds_a_change_that_had_one_copy() {
    TAKEN_OUT.set(Some(Safeguard::SecondCopy));
    assert!(
        explore(Budget {
            losses: 1,
            ..ONE_JOIN
        })
        .is_err()
    );
}

#[test]
#[ignore = "takes minutes with --release"]
fn two_faults_or_two_joins() {
    check(Budget {
        joins: 2,
        losses: 1,
        ..ONE_JOIN
    });
    check(Budget {
        crashes: 1,
        losses: 1,
        retries: 1,
        ..ONE_JOIN
    });
    check(Budget {
        moves: 1,
        crashes: 1,
        ..ONE_JOIN
    });
    check(Budget {
        moves: 1,
        losses: 1,
        ..ONE_JOIN
    });
    check(Budget {
        joins: 2,
        moves: 1,
        ..ONE_JOIN
    });
}
