//! Every order of events on three nodes, within a budget of work and faults.
//!
//! Any message may be delivered at any time, or never. Two workers join, so an acknowledged change that
//! is lost shows as an index with two holders.

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Verdict;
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
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn fingerprint(world: &World, budget: Budget) -> u64 {
    let network: BTreeSet<_> = world.network.iter().map(hash).collect();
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
    for at in 0..world.network.len() {
        add(&|_| None, &|world| {
            let packet = world.network.remove(at);
            world.deliver(&packet)
        })?;
    }
    for node in 0..NODES {
        for attempt in 1..=world.attempt() {
            add(&|_| None, &|world| world.learn(node, attempt))?;
        }
        if world.masters.contains(&node) {
            add(&|_| None, &|world| world.take_census(node, &BTreeSet::new()))?;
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
        add(&|budget| Some(&mut budget.crashes), &|world| {
            world.crash(node);
            world.start(node)
        })?;
        add(&|budget| Some(&mut budget.losses), &|world| {
            world.lose_disk(node);
            world.start(node)
        })?;
        add(&|budget| Some(&mut budget.losses), &|world| {
            world.lose_node(node);
            Ok(())
        })?;
    }
    Ok(all)
}

/// Returns how many states there are, and in how many both workers have an index.
fn explore(budget: Budget) -> Verdict<(usize, usize)> {
    let (mut seen, mut both_joined) = (HashSet::new(), 0);
    let mut stack = vec![(World::new(NODES, NODES), budget)];
    while let Some((world, budget)) = stack.pop() {
        let workers = &world.ledger.workers;
        if budget.joins == 0 && workers.iter().all(|worker| worker.index.is_some()) {
            both_joined += 1;
        } else if !workers
            .iter()
            .any(|worker| worker.has_died || worker.was_given_up)
        {
            let next = successors(&world, budget)?.into_iter();
            stack.extend(next.filter(|(world, budget)| seen.insert(fingerprint(world, *budget))));
        }
    }
    Ok((seen.len(), both_joined))
}

fn check(budget: Budget) {
    let (states, both_joined) = explore(budget).unwrap();
    println!("{budget:?}: {states} states");
    assert!(both_joined > 0);
}

const TWO_JOINS: Budget = Budget {
    joins: 2,
    moves: 0,
    losses: 0,
    crashes: 0,
    retries: 0,
};

#[test]
#[ignore = "takes minutes"]
fn one_loss() {
    check(Budget {
        losses: 1,
        ..TWO_JOINS
    });
}

#[test]
#[ignore = "takes minutes"]
fn one_move() {
    check(Budget {
        moves: 1,
        ..TWO_JOINS
    });
}

#[test]
#[ignore = "takes minutes"]
fn it_finds_a_change_that_had_one_copy() {
    TAKEN_OUT.set(Some(Safeguard::SecondCopy));
    assert!(
        explore(Budget {
            losses: 1,
            ..TWO_JOINS
        })
        .is_err()
    );
}

#[test]
#[ignore = "takes minutes"]
fn a_move_and_a_loss() {
    check(Budget {
        moves: 1,
        losses: 1,
        ..TWO_JOINS
    });
}
